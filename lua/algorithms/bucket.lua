-- State: kind, expiresAt, used, lifeMs (expiresAt - at), credit, total, busyMs. A first small charge, where
-- credit and busyMs are 0 and total is used, keeps just lifeMs * 256 + used in the place of used.
-- `drain` and `refillMs` of the twin are each one mulDiv, written out here to save the call.
local LONG, REST = '>BI6I5I6I5I5I6', '>I6I5I5I6'
local MAX_REFILL_MS = 36525 * 86400000
local WRAP = 2 ^ 40

local function decode(state, count)
  if #state > 12 then return count, unpack(REST, state, 13) end
  local used = count % 256
  return used, (count - used) / 256, 0, used, 0
end

local function encode(at, used, credit, total, busyMs, rate, windowMs)
  local lifeMs = mulDiv(used, windowMs, rate - 1 - credit, rate)
  if lifeMs > MAX_REFILL_MS then lifeMs = MAX_REFILL_MS end
  if busyMs == 0 and credit == 0 and total == used and used < 256 and lifeMs < 2 ^ 32 then
    return pack(HEAD, STATE, at + lifeMs, lifeMs * 256 + used), at + lifeMs
  end
  return pack(LONG, STATE, at + lifeMs, used, lifeMs, credit, total, busyMs), at + lifeMs
end

local function take(state, expiresAt, used, terms, cost, mode)
  local rate, burst, windowMs, queues = terms.limit, terms.burst, terms.windowMs, terms.queues
  if rate == 0 then rate = 1 end
  local at, lifeMs, credit, total, busyMs, drained = now
  if state then
    used, lifeMs, credit, total, busyMs = decode(state, used)
    local storedAt = expiresAt - lifeMs
    if storedAt > now then at = storedAt end
    drained, credit = mulDiv(at - storedAt, rate, credit, windowMs)
    used, busyMs = used - drained, busyMs + at - storedAt
  end
  if not state or used <= 0 then expiresAt, used, credit, total, busyMs = now, 0, 0, 0, 0 end

  local excess, waitMs, delayMs, room = used + cost - burst, 0, 0, burst
  if queues or excess > 0 or mode == LOOK then
    local emptyAt = at + mulDiv(used, windowMs, rate - 1 - credit, rate)
    if emptyAt < expiresAt then expiresAt = emptyAt end
    if queues then
      -- Usually `maxDelay` outlasts a full queue.
      local inTime = terms.maxDelayMs >= windowMs and rate >= burst and burst
        or mulDiv(terms.maxDelayMs, rate, credit, windowMs)
      excess, delayMs, room = excess - 1, expiresAt - now, (inTime < burst and inTime or burst) + 1
    end
    if excess > 0 then waitMs = min(expiresAt, at + mulDiv(excess, windowMs, rate - 1 - credit, rate)) - now end
    if delayMs - terms.maxDelayMs > waitMs then waitMs = delayMs - terms.maxDelayMs end
    if waitMs > mode then return waitMs, min(burst, room - used), expiresAt - now, nil, nil, 0, delayMs end
  end

  used, total = used + cost > MAX_COUNT and MAX_COUNT or used + cost, (total + cost) % WRAP
  state, expiresAt = encode(at, used, credit, total, busyMs, rate, windowMs)
  return 0, room - used, expiresAt - now, state, expiresAt, total, delayMs
end

local function give(state, expiresAt, used, terms, amount)
  local rate, windowMs = max(1, terms.limit), terms.windowMs
  local lifeMs, credit, total, busyMs, drained
  used, lifeMs, credit, total, busyMs = decode(state, used)
  local storedAt = expiresAt - lifeMs
  if terms.at < storedAt - busyMs then return end
  local at = max(now, storedAt)
  drained, credit = mulDiv(at - storedAt, rate, credit, windowMs)
  used = used - drained
  local behind = (total - terms.mark) % WRAP
  if used <= 0 or (terms.queues and behind > 0) then return end

  local levelUsed, levelCredit = used - amount, credit
  if levelUsed <= behind then
    drained, levelCredit = mulDiv(max(0, at - terms.at), rate, windowMs - 1 - credit, windowMs)
    levelUsed, levelCredit = levelUsed + drained, windowMs - 1 - levelCredit
    if levelUsed > behind then levelUsed, levelCredit = behind, 0 end
    if levelUsed > used or (levelUsed == used and levelCredit <= credit) then return end
  end
  if behind == 0 then total = (total - amount) % WRAP end
  if levelUsed <= 0 then return state, 0 end
  return encode(at, levelUsed, levelCredit, total, busyMs + at - storedAt, rate, windowMs)
end

return take, give

-- State: generation, expiresAt, used, lifeMs (expiresAt - at), credit, total, busyMs. A first small charge, where
-- credit and busyMs are 0 and total is used, keeps just lifeMs * 256 + used in the place of used.
-- `drain` and `refillMs` of the twin are each one mulDiv, written out here.
local WRAP = MAX_COUNT + 1

--@inline
local function decode(state, count)
  if #state > HEAD_SIZE then return count, field1, field2, field3, field4 end
  local used = count % 256
  return used, (count - used) / 256, 0, used, 0
end

--@inline
local function encode(at, used, credit, total, busyMs)
  local lifeMs = mulDiv(used, windowMs, rate - 1 - credit, rate)
  if lifeMs > MAX_REFILL_MS then lifeMs = MAX_REFILL_MS end
  local expiresAt = at + lifeMs
  if busyMs == 0 and credit == 0 and total == used and used < 256 and lifeMs < 2 ^ 32 then
    return pack(HEAD, generation, expiresAt, lifeMs * 256 + used), expiresAt
  end
  return pack(BUCKET_STATE, generation, expiresAt, used, lifeMs, credit, total, busyMs), expiresAt
end

--@inline --@if not MIXED
function take(state, expiresAt, count, amount, patienceMs)
  local at, used = now, 0
  local lifeMs, credit, total, busyMs, drained, emptyMs
  if state then
    used, lifeMs, credit, total, busyMs = decode(state, count)
    local elapsedMs = now - expiresAt + lifeMs
    if elapsedMs < 0 then at, elapsedMs = now - elapsedMs, 0 end
    drained, credit = mulDiv(elapsedMs, rate, credit, windowMs)
    used = used - drained
    busyMs = busyMs + elapsedMs
  end
  if used <= 0 then expiresAt, used, credit, total, busyMs = now, 0, 0, 0, 0 end

  local filled = used + amount
  local excess, delayMs, room = filled - capacity, 0, capacity
  if queues or excess > 0 or patienceMs == LOOK then
    emptyMs = mulDiv(used, windowMs, rate - 1 - credit, rate)
    if at + emptyMs < expiresAt then expiresAt = at + emptyMs end
    local waitMs = 0
    --@if LEAKY_BUCKET
    if queues then
      -- Usually `maxDelay` outlasts a full queue.
      if maxDelayMs < windowMs or rate < burst then
        local inTime = mulDiv(maxDelayMs, rate, credit, windowMs)
        if inTime < burst then room = inTime + 1 end
      end
      delayMs = expiresAt - now
      if delayMs > maxDelayMs then waitMs = delayMs - maxDelayMs end
    end
    --@end
    if excess > 0 then
      local refillMs = mulDiv(excess, windowMs, rate - 1 - credit, rate)
      waitMs = math.max(waitMs, math.min(expiresAt, at + refillMs) - now)
    end
    if waitMs > patienceMs then return waitMs, used, math.min(burst, room - used), expiresAt - now, nil, nil, nil, delayMs end
  end

  if filled > MAX_COUNT then filled = MAX_COUNT end --@if WIDE_TERMS
  total = (total + amount) % WRAP
  local changed, changedUntil = encode(at, filled, credit, total, busyMs)
  return delayMs, filled, room - filled, changedUntil - now, changed, changedUntil, total
end

--@if ADJUSTS
function give(state, expiresAt, count, amount)
  local used, lifeMs, credit, total, busyMs = decode(state, count)
  local storedAt = expiresAt - lifeMs
  if chargedAt < storedAt - busyMs then return end
  local at = math.max(now, storedAt)
  local drained
  drained, credit = mulDiv(at - storedAt, rate, credit, windowMs)
  used = used - drained
  local behind = (total - chargeId) % WRAP
  if used <= 0 or (queues and behind > 0) then return end

  local levelUsed, levelCredit = used - amount, credit
  if levelUsed <= behind then
    drained, levelCredit = mulDiv(math.max(0, at - chargedAt), rate, windowMs - 1 - credit, windowMs)
    levelUsed, levelCredit = levelUsed + drained, windowMs - 1 - levelCredit
    if levelUsed > behind then levelUsed, levelCredit = behind, 0 end
    if levelUsed > used or (levelUsed == used and levelCredit <= credit) then return end
  end
  if behind == 0 then total = (total - amount) % WRAP end
  if levelUsed <= 0 then return '', 0 end
  state, expiresAt = encode(at, levelUsed, levelCredit, total, busyMs + at - storedAt)
  return state, expiresAt
end
--@end

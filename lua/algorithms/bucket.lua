-- State: format, expiresAt, expiresAt - at, used, credit, total, busyMs. A first small charge, where
-- credit and busyMs are 0 and total is used, takes the short form.
local SHORT, LONG = '>BI6I4B', '>BI6I6I5I5I5I6'
local MAX_REFILL_MS = 36525 * 86400000
local WRAP = MAX_COUNT + 1

local function decode(state)
  local _, expiresAt, lifeMs, used, credit, total, busyMs = unpack(#state == 12 and SHORT or LONG, state)
  if #state == 12 then credit, total, busyMs = 0, used, 0 end
  return expiresAt, expiresAt - lifeMs, used, credit, total, busyMs
end

local function drain(used, credit, elapsedMs, terms)
  local windowMs = terms.windowMs
  local whole, rest = mulDiv(elapsedMs, terms.limit, windowMs)
  local carry = credit + rest >= windowMs and 1 or 0
  return used - whole - carry, credit + rest - carry * windowMs
end

local function refillMs(units, credit, terms)
  local limit = terms.limit
  if limit == 0 then return MAX_REFILL_MS end
  local whole, rest = mulDiv(units, terms.windowMs, limit)
  local ms = whole + ((credit - rest) % limit + rest - credit) / limit
  return ms < MAX_REFILL_MS and ms or MAX_REFILL_MS
end

local function places(used, credit, terms)
  return min(terms.burst, terms.burst + 1 - used, 1 - drain(used, credit, terms.maxDelayMs, terms))
end

local function encode(at, used, credit, total, busyMs, terms)
  local lifeMs = refillMs(used, credit, terms)
  local short = busyMs == 0 and credit == 0 and total == used and used < 256 and lifeMs < 2 ^ 32
  return pack(short and SHORT or LONG, STATE, at + lifeMs, lifeMs, used, credit, total, busyMs), at + lifeMs
end

local function take(state, terms, cost, mode)
  local queues = terms.algorithm == LEAKY_BUCKET
  local at, emptyAt, used, credit, total, busyMs = now, now, 0, 0, 0, 0
  if state then
    local storedAt
    emptyAt, storedAt, used, credit, total, busyMs = decode(state)
    if storedAt > now then at = storedAt end
    busyMs = busyMs + at - storedAt
    used, credit = drain(used, credit, at - storedAt, terms)
    if used > 0 then
      emptyAt = min(emptyAt, at + refillMs(used, credit, terms))
    else
      emptyAt, used, credit, total, busyMs = now, 0, 0, 0, 0
    end
  end

  local excess = used + cost - (queues and terms.burst + 1 or terms.burst)
  local waitMs = excess > 0 and min(emptyAt, at + refillMs(excess, credit, terms)) - now or 0
  local delayMs = queues and emptyAt - now or 0
  if delayMs - terms.maxDelayMs > waitMs then waitMs = delayMs - terms.maxDelayMs end
  if not charges(mode, cost, waitMs) then
    local remaining = queues and places(used, credit, terms) or terms.burst - used
    return waitMs, remaining, emptyAt - now, nil, 0, delayMs
  end

  used, total = used + cost > MAX_COUNT and MAX_COUNT or used + cost, (total + cost) % WRAP
  local charged, expiresAt = encode(at, used, credit, total, busyMs, terms)
  local remaining = queues and places(used, credit, terms) or terms.burst - used
  return 0, remaining, expiresAt - now, charged, total, delayMs
end

local function give(state, terms, amount)
  local _, storedAt, used, credit, total, busyMs = decode(state)
  if terms.at < storedAt - busyMs then return end
  local at = max(now, storedAt)
  used, credit = drain(used, credit, at - storedAt, terms)
  local behind = (total - terms.mark) % WRAP
  if used <= 0 or (terms.algorithm == LEAKY_BUCKET and behind > 0) then return end

  local levelUsed, levelCredit = used - amount, credit
  if levelUsed <= behind then
    local whole, rest = mulDiv(max(0, at - terms.at), terms.limit, terms.windowMs)
    local borrow = rest > credit and 1 or 0
    levelUsed, levelCredit = levelUsed + whole + borrow, credit - rest + borrow * terms.windowMs
    if levelUsed > behind then levelUsed, levelCredit = behind, 0 end
    if levelUsed > used or (levelUsed == used and levelCredit <= credit) then return end
  end
  if behind == 0 then total = (total - amount) % WRAP end
  if levelUsed <= 0 then return GONE end
  return (encode(at, levelUsed, levelCredit, total, busyMs + at - storedAt, terms))
end

return take, give

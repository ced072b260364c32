-- State: format, expiresAt (the newest entry's time + window), used. With more than one entry there follow
-- the newest entry's count and the others as (time, count), oldest first.
local SHORT, LONG, ENTRY = '>BI6I5', '>BI6I5I5', '>I6I5'
local FIRST_ENTRY, ENTRY_SIZE = 18, 11
local SLICES = 60

local function decode(state)
  local _, expiresAt, used, newest = unpack(#state == 12 and SHORT or LONG, state)
  return expiresAt, used, #state == 12 and used or newest
end

local function encode(expiresAt, used, newest, older)
  if older == '' then return pack(SHORT, STATE, expiresAt, used) end
  return pack(LONG, STATE, expiresAt, used, newest) .. older
end

local function merges(at, otherAt, size, windowMs)
  if at == otherAt then return true end
  return size > SLICES and floor(at * SLICES / windowMs) == floor(otherAt * SLICES / windowMs)
end

local function take(state, terms, cost, mode)
  local limit, windowMs = terms.limit, terms.windowMs
  local newestAt, used, newest, size = now, 0, 0, 0
  if state then
    newestAt, used, newest = decode(state)
    newestAt, size = newestAt - windowMs, #state
  end
  local first, oldestAt = FIRST_ENTRY, nil
  while first <= size do
    local at, count = unpack(ENTRY, state, first)
    if at + windowMs > now then
      oldestAt = at
      break
    end
    used, first = used - count, first + ENTRY_SIZE
  end

  local waitMs, excess, entry = 0, used + cost - limit, first
  while excess > 0 do
    local at, count = newestAt, excess
    if entry <= size then at, count, entry = unpack(ENTRY, state, entry) end
    waitMs, excess = at + windowMs - now, excess - count
  end
  if not charges(mode, cost, waitMs) then
    return waitMs, limit - used, used > 0 and (oldestAt or newestAt) + windowMs - now or 0
  end

  local at = now > newestAt and now or newestAt
  local added = used + cost > MAX_COUNT and MAX_COUNT - used or cost
  local older = oldestAt and sub(state, first) or ''
  if newest > 0 and not merges(at, newestAt, limit > used and limit or used, windowMs) then
    older, oldestAt, newest = older .. pack(ENTRY, newestAt, newest), oldestAt or newestAt, 0
  end
  used = used + added
  return 0, limit - used, (oldestAt or at) + windowMs - now, encode(at + windowMs, used, newest + added, older), at
end

local function give(state, terms, amount)
  local mark, windowMs = terms.mark, terms.windowMs
  if mark + windowMs <= now then return end
  local expiresAt, used, newest = decode(state)
  local entry = FIRST_ENTRY
  while entry <= #state and unpack(ENTRY, state, entry) < mark do entry = entry + ENTRY_SIZE end
  local at, count = expiresAt - windowMs, newest
  if entry <= #state then at, count = unpack(ENTRY, state, entry) end
  local given = min(amount, count)
  if given == 0 or at < mark or not merges(at, mark, max(terms.limit, used), windowMs) then return end

  if entry > #state then return encode(expiresAt, used - given, newest - given, sub(state, FIRST_ENTRY)) end
  local kept = given < count and pack(ENTRY, at, count - given) or ''
  local older = sub(state, FIRST_ENTRY, entry - 1) .. kept .. sub(state, entry + ENTRY_SIZE)
  return encode(expiresAt, used - given, newest, older)
end

return take, give

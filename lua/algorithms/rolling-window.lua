-- State: kind, expiresAt (the newest entry's time + window), used. With more than one entry there follow
-- the newest entry's count and the others as (time, count), oldest first.
local LONG, ENTRY = '>BI6I5I5', '>I6I5'
local NEWEST, FIRST_ENTRY, ENTRY_SIZE = 13, 18, 11
local SLICES = 60

local function merges(at, otherAt, size, windowMs)
  local scaled, otherScaled = at * SLICES, otherAt * SLICES
  return at == otherAt or (size > SLICES and scaled - scaled % windowMs == otherScaled - otherScaled % windowMs)
end

local function take(state, expiresAt, used, terms, cost, mode)
  local limit, windowMs = terms.limit, terms.windowMs
  local newestAt, newest, size, first, oldestAt = now, 0, 0, FIRST_ENTRY, nil
  if state then newestAt, newest, size = expiresAt - windowMs, used, #state else used = 0 end
  if size >= NEWEST then
    local count
    newest, oldestAt, count = unpack('>I5I6I5', state, NEWEST)
    while oldestAt and oldestAt + windowMs <= now do
      used, first, oldestAt = used - count, first + ENTRY_SIZE, nil
      if first <= size then oldestAt, count = unpack(ENTRY, state, first) end
    end
    if newest > used or (oldestAt or 0) > newestAt + terms.grainMs then error('damaged') end
  end

  local waitMs, excess, entry = 0, used + cost - limit, first
  while excess > 0 do
    local at, count = newestAt, excess
    if entry <= size then at, count, entry = unpack(ENTRY, state, entry) end
    waitMs, excess = min(at, newestAt) + windowMs - now, excess - count
  end
  if waitMs > mode then return waitMs, limit - used, used > 0 and (oldestAt or newestAt) + windowMs - now or 0 end

  local at = now > newestAt and now or newestAt
  local added = used + cost > MAX_COUNT and MAX_COUNT - used or cost
  local older = oldestAt and sub(state, first)
  if newest > 0 and not merges(at, newestAt, limit > used and limit or used, windowMs) then
    older, oldestAt, newest = (older or '') .. pack(ENTRY, newestAt, newest), oldestAt or newestAt, 0
  end
  expiresAt, used = at + windowMs, used + added
  local charged = older and pack(LONG, STATE, expiresAt, used, newest + added) .. older or pack(HEAD, STATE, expiresAt, used)
  return 0, limit - used, (oldestAt or at) + windowMs - now, charged, expiresAt, at
end

local function give(state, expiresAt, used, terms, amount)
  local mark, windowMs = terms.mark, terms.windowMs
  if mark + windowMs <= now then return end
  local newest = #state >= NEWEST and unpack('>I5', state, NEWEST) or used
  local entry = FIRST_ENTRY
  while entry <= #state and unpack(ENTRY, state, entry) < mark do entry = entry + ENTRY_SIZE end
  local at, count = expiresAt - windowMs, newest
  if entry <= #state then at, count = unpack(ENTRY, state, entry) end
  local given = min(amount, count)
  if given == 0 or at < mark or not merges(at, mark, max(terms.limit, used), windowMs) then return end

  local kept = ''
  if entry > #state then
    newest = newest - given
  elseif given < count then
    kept = pack(ENTRY, at, count - given)
  end
  local older = sub(state, FIRST_ENTRY, entry - 1) .. kept .. sub(state, entry + ENTRY_SIZE)
  return pack(older == '' and HEAD or LONG, STATE, expiresAt, used - given, newest) .. older, expiresAt
end

return take, give

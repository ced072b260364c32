-- State: generation, expiresAt (the newest entry's time + window), used. With more than one entry there follow
-- the newest entry's count; how long before it the oldest and the last of the others are; their layout; and the
-- others themselves, oldest first: see rolling-entries.lua.
local LONG, REST, FIRST_ENTRY = '>BI6I5I5I5I5B', '>I5I5I5B', 29

--@include algorithms/rolling-entries.lua

--@inline --@if not MIXED
function take(state, expiresAt, count, amount, patienceMs)
  local newestAt, used, first = state and expiresAt - windowMs or now, state and count or 0, FIRST_ENTRY
  local newest, oldestAt, lastAt, layout = used, nil, nil, nil
  if state and #state > HEAD_SIZE then
    newest, oldestAt, lastAt, layout = unpack(REST, state, HEAD_SIZE + 1)
    oldestAt = newestAt - oldestAt
    lastAt = newestAt - lastAt
    while oldestAt + windowMs <= now do
      local _, gone, following = readEntry(state, first, 0, layout)
      used, first = used - gone, following
      if first > #state then
        oldestAt = nil
        break
      end
      oldestAt = readEntry(state, first, oldestAt, layout)
    end
    if newest > used then error('damaged') end
  end

  local filled = used + amount
  if filled > limit or patienceMs == LOOK then
    local waitMs, excess, entryAt, from = 0, filled - limit, oldestAt, first
    while excess > 0 do
      if oldestAt and from <= #state then
        local nextAt, freed, following = readEntry(state, from, entryAt, layout)
        entryAt, from, excess = from > first and nextAt or entryAt, following, excess - freed
      else
        entryAt, excess = newestAt, 0
      end
      waitMs = (entryAt < newestAt and entryAt or newestAt) + windowMs - now
    end
    if waitMs > patienceMs then
      return waitMs, used, limit - used, used > 0 and (oldestAt or newestAt) + windowMs - now or 0, 0
    end
  end

  if filled > MAX_COUNT then filled = MAX_COUNT end
  local at, older = now > newestAt and now or newestAt, nil
  local sliced = limit > SLICES or used > SLICES
  -- The newest entry closes, unless this charge is in its millisecond or its slice.
  if newest > 0 and at ~= newestAt and not (sliced and (at - newestAt) * SLICES <= at * SLICES % windowMs) then
    older = oldestAt and state:sub(first)
    local wanted = layoutFor(sliced)
    local closedAt = newestAt
    if older and sliced then
      local newestSlice = sliceOf(newestAt)
      closedAt = endOfSlice(newestSlice)
    end
    if older and layout ~= wanted then
      older = repack(older, oldestAt, layout, wanted, nil)
    end
    local entry = packEntry(closedAt, newest, older and lastAt, wanted)
    older, oldestAt, lastAt, newest, layout = (older or '') .. entry, oldestAt or closedAt, closedAt, 0, wanted
  elseif oldestAt then
    if first > FIRST_ENTRY then older = state:sub(first) else keepsRest = true end
  end

  local changedUntil = at + windowMs
  if not oldestAt then
    return 0, filled, limit - filled, changedUntil - now, 0, pack(HEAD, generation, changedUntil, filled), changedUntil, at
  end
  local changed = pack(LONG, generation, changedUntil, filled, newest + filled - used, at - oldestAt, at - lastAt, layout)
  if older then changed = changed .. older end
  return 0, filled, limit - filled, oldestAt + windowMs - now, 0, changed, changedUntil, at
end

--@if ADJUSTS
function give(state, expiresAt, used, amount)
  if chargeId + windowMs <= now then return end
  local newestAt, newest, older, oldestAt, lastAt, layout = expiresAt - windowMs, used, '', nil, nil, nil
  if #state > HEAD_SIZE then
    newest, oldestAt, lastAt, layout = unpack(REST, state, HEAD_SIZE + 1)
    older, oldestAt, lastAt = state:sub(FIRST_ENTRY), newestAt - oldestAt, newestAt - lastAt
  end

  -- The charge is in the first entry that is not before it, if it is in any.
  local sliced, given = limit > SLICES or used > SLICES, nil
  local chargedSlice = sliceOf(chargeId)
  local function lessRefund(at, count)
    if given or at < chargeId then return count end
    local slice = sliceOf(at)
    given = (at == chargeId or (sliced and slice == chargedSlice)) and math.min(amount, count) or 0
    return count - given
  end
  if lastAt and lastAt >= chargeId then
    older, oldestAt, lastAt = repack(older, oldestAt, layout, layout, lessRefund)
  end
  newest = lessRefund(newestAt, newest)
  if not given or given == 0 then return end

  if older == '' then return pack(HEAD, generation, expiresAt, used - given), expiresAt end
  return pack(LONG, generation, expiresAt, used - given, newest, newestAt - oldestAt, newestAt - lastAt, layout) .. older, expiresAt
end
--@end

-- State: generation, expiresAt (the newest entry's time + window), used. With more than one entry there follow
-- the newest entry's count; how long before it the oldest and the last of the others are; their layout; and the
-- others themselves, oldest first: see rolling-entries.lua.
local FIRST_ENTRY = ROLLING_STATE_SIZE + 1

--@include algorithms/rolling-entries.lua

--@inline --@if not MIXED
function take(state, expiresAt, count, amount, patienceMs)
  local changed, changedUntil
  local newestAt, used = state and expiresAt - windowMs or now, count
  local newest, oldestAt, lastAt, layout, first = used, nil, nil, nil, nil
  if state and #state > HEAD_SIZE then
    newest = field1
    oldestAt = newestAt - field2
    lastAt = newestAt - field3
    layout = field4
    first = FIRST_ENTRY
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
      return waitMs, used, limit - used, used > 0 and (oldestAt or newestAt) + windowMs - now or 0
    end
  end

  if filled > MAX_COUNT then filled = MAX_COUNT end --@if WIDE_TERMS
  local at, older = now > newestAt and now or newestAt, nil
  local sliced = limit > SLICES or used > SLICES
  -- The newest entry closes, unless this charge is in its millisecond or its slice.
  if not (sliced and (at - newestAt) * SLICES <= at * SLICES % windowMs) and at ~= newestAt and newest > 0 then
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

  changedUntil = at + windowMs
  if not oldestAt then
    return 0, filled, limit - filled, changedUntil - now, pack(HEAD, generation, changedUntil, filled), changedUntil, at
  end
  changed = pack(ROLLING_STATE, generation, changedUntil, filled, newest + filled - used, at - oldestAt, at - lastAt, layout)
  if older then changed = changed .. older end
  return 0, filled, limit - filled, oldestAt + windowMs - now, changed, changedUntil, at
end

--@if ADJUSTS
function give(state, expiresAt, used, amount)
  if chargeId + windowMs <= now then return end
  local newestAt, newest, older, oldestAt, lastAt, layout = expiresAt - windowMs, used, '', nil, nil, nil
  if #state > HEAD_SIZE then
    newest, oldestAt, lastAt, layout = field1, newestAt - field2, newestAt - field3, field4
    older = state:sub(FIRST_ENTRY)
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
  return pack(ROLLING_STATE, generation, expiresAt, used - given, newest, newestAt - oldestAt, newestAt - lastAt, layout) .. older, expiresAt
end
--@end

-- State: generation, expiresAt (the newest entry's time + window), used. With more than one entry there follow
-- the newest entry's count; how long before it the oldest and the last of the others are; their layout; and the
-- others themselves, oldest first: see rolling-entries.lua.
local LONG, REST, FIRST_ENTRY = '>BI6I5I5I5I5B', '>I5I5I5B', 29

local sliceOf, endOfSlice, readEntry, packEntry, layoutFor, repack

-- Most checks touch only the head of the value, and need not pay for defining these.
local function defineEntries()
  function sliceOf(at)
    return (at * SLICES - at * SLICES % windowMs) / windowMs
  end

  function endOfSlice(slice)
    local scaled = (slice + 1) * windowMs - 1
    return (scaled - scaled % SLICES) / SLICES
  end

  --@include algorithms/rolling-entries.lua
end

function take(state, expiresAt, used, amount, patienceMs)
  local newestAt, newest, first, oldestAt, lastAt, layout = now, 0, FIRST_ENTRY, nil, nil, nil
  if state then newestAt, newest = expiresAt - windowMs, used else used = 0 end
  if state and #state > HEAD_SIZE then
    newest, oldestAt, lastAt, layout = unpack(REST, state, HEAD_SIZE + 1)
    oldestAt, lastAt = newestAt - oldestAt, newestAt - lastAt
    while oldestAt and oldestAt + windowMs <= now do
      if not readEntry then defineEntries() end
      local _, count
      _, count, first = readEntry(state, first, 0, layout)
      used, oldestAt = used - count, first <= #state and readEntry(state, first, oldestAt, layout)
    end
    if newest > used then error('damaged') end
  end

  local waitMs, excess, at, from = 0, used + amount - limit, oldestAt, first
  while excess > 0 do
    local _, count = nil, excess
    if at and not readEntry then defineEntries() end
    if at then _, count, from = readEntry(state, from, 0, layout) end
    waitMs, excess = (at and at < newestAt and at or newestAt) + windowMs - now, excess - count
    at = at and excess > 0 and from <= #state and readEntry(state, from, at, layout)
  end
  if waitMs > patienceMs then
    return waitMs, used, limit - used, used > 0 and (oldestAt or newestAt) + windowMs - now or 0, 0
  end

  at = now > newestAt and now or newestAt
  local added = used + amount > MAX_COUNT and MAX_COUNT - used or amount
  local older = oldestAt and state:sub(first)
  local sliced = limit > SLICES or used > SLICES
  -- `merges` of the twin, written out to save the calls.
  local scaled, newestScaled = at * SLICES, newestAt * SLICES
  if newest > 0 and at ~= newestAt and not (sliced and scaled - scaled % windowMs == newestScaled - newestScaled % windowMs) then
    if not readEntry then defineEntries() end
    local wanted = layoutFor(sliced)
    if not older then
      older, oldestAt, lastAt = packEntry(newestAt, newest, nil, wanted), newestAt, newestAt
    else
      if layout ~= wanted then older = repack(older, 1, oldestAt, layout, wanted) end
      local closedAt = sliced and endOfSlice(sliceOf(newestAt)) or newestAt
      older, lastAt = older .. packEntry(closedAt, newest, lastAt, wanted), closedAt
    end
    newest, layout = 0, wanted
  end
  expiresAt, used = at + windowMs, used + added
  local charged = older and pack(LONG, generation, expiresAt, used, newest + added, at - oldestAt, at - lastAt, layout) .. older
    or pack(HEAD, generation, expiresAt, used)
  return 0, used, limit - used, (oldestAt or at) + windowMs - now, 0, charged, expiresAt, at
end

--@if ADJUSTS
function give(state, expiresAt, used, amount)
  if chargeId + windowMs <= now then return end
  if not readEntry then defineEntries() end
  local newestAt, newest, older, oldestAt, lastAt, layout = expiresAt - windowMs, used, '', nil, nil, nil
  if #state > HEAD_SIZE then
    newest, oldestAt, lastAt, layout = unpack(REST, state, HEAD_SIZE + 1)
    older, oldestAt, lastAt = state:sub(FIRST_ENTRY), newestAt - oldestAt, newestAt - lastAt
  end

  -- The charge is in the first entry that is not before it, if it is in any.
  local sliced, given = limit > SLICES or used > SLICES, nil
  local function change(at, count)
    if given or at < chargeId then return count end
    given = (at == chargeId or (sliced and sliceOf(at) == sliceOf(chargeId))) and math.min(amount, count) or 0
    return count - given
  end
  if lastAt and lastAt >= chargeId then older, oldestAt, lastAt = repack(older, 1, oldestAt, layout, layout, change) end
  newest = change(newestAt, newest)
  if not given or given == 0 then return end

  if older == '' then return pack(HEAD, generation, expiresAt, used - given), expiresAt end
  return pack(LONG, generation, expiresAt, used - given, newest, newestAt - oldestAt, newestAt - lastAt, layout) .. older, expiresAt
end
--@end

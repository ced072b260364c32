-- State: generation, expiresAt (one window after the current one ends), current, and previous unless it is 0.
local LONG = '>BI6I5I5'

local function previousOf(state)
  return #state > HEAD_SIZE and unpack('>I5', state, HEAD_SIZE + 1) or 0
end

local function aheadMs(count, room)
  local ms = mulDiv(room + 1, windowMs, -1, count)
  return ms
end

--@inline --@if not MIXED
function take(state, expiresAt, stored, amount, patienceMs)
  local endsAt, current, previous = now - now % windowMs + windowMs, 0, 0
  if state and now < expiresAt - windowMs then
    endsAt, current, previous = expiresAt - windowMs, stored, previousOf(state)
  elseif state then
    previous = stored
  end
  local resetMs = endsAt - now
  local carried = 0
  if previous > 0 then
    carried = mulDiv(previous, resetMs < windowMs and resetMs or windowMs, 0, windowMs)
  end

  local room, waitMs = limit - current - amount, 0
  if room < 0 then
    waitMs = resetMs + windowMs - aheadMs(current, limit - amount)
  elseif carried > room then
    waitMs = resetMs - aheadMs(previous, room)
  end
  if waitMs > patienceMs then return waitMs, carried + current, limit - carried - current, resetMs end

  expiresAt, current = endsAt + windowMs, current + amount > MAX_COUNT and MAX_COUNT or current + amount
  local charged = pack(previous > 0 and LONG or HEAD, generation, expiresAt, current, previous)
  return 0, carried + current, limit - carried - current, resetMs, charged, expiresAt, expiresAt
end

--@if ADJUSTS
function give(state, expiresAt, current, amount)
  local previous = previousOf(state)
  if chargeId <= now then return end
  if chargeId == expiresAt then
    current = math.max(0, current - amount)
  elseif chargeId == expiresAt - windowMs then
    previous = math.max(0, previous - amount)
  else
    return
  end
  return pack(previous > 0 and LONG or HEAD, generation, expiresAt, current, previous), expiresAt
end
--@end

-- State: kind, expiresAt (one window after the current one ends), current, and previous unless it is 0.
local LONG = '>BI6I5I5'

local function previousOf(state)
  return #state > 12 and unpack('>I5', state, 13) or 0
end

local function aheadMs(count, room, windowMs)
  return (mulDiv(room + 1, windowMs, -1, count))
end

local function take(state, expiresAt, stored, terms, cost, mode)
  local limit, windowMs = terms.limit, terms.windowMs
  local endsAt, current, previous = now - now % windowMs + windowMs, 0, 0
  if state and now < expiresAt - windowMs then
    endsAt, current, previous = expiresAt - windowMs, stored, previousOf(state)
  elseif state then
    previous = stored
  end
  local resetMs = endsAt - now
  local carried = previous > 0 and mulDiv(previous, resetMs < windowMs and resetMs or windowMs, 0, windowMs) or 0

  local room, waitMs = limit - current - cost, 0
  if room < 0 then
    waitMs = resetMs + windowMs - aheadMs(current, limit - cost, windowMs)
  elseif carried > room then
    waitMs = resetMs - aheadMs(previous, room, windowMs)
  end
  if waitMs > mode then return waitMs, limit - carried - current, resetMs end

  expiresAt, current = endsAt + windowMs, current + cost > MAX_COUNT and MAX_COUNT or current + cost
  local charged = pack(previous > 0 and LONG or HEAD, STATE, expiresAt, current, previous)
  return 0, limit - carried - current, resetMs, charged, expiresAt, expiresAt
end

local function give(state, expiresAt, current, terms, amount)
  local mark, previous = terms.mark, previousOf(state)
  if mark <= now then return end
  if mark == expiresAt then
    current = max(0, current - amount)
  elseif mark == expiresAt - terms.windowMs then
    previous = max(0, previous - amount)
  else
    return
  end
  return pack(previous > 0 and LONG or HEAD, STATE, expiresAt, current, previous), expiresAt
end

return take, give

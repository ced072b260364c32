-- State: format, expiresAt (one window after the current one ends), current, and previous unless it is 0.
local SHORT, LONG = '>BI6I5', '>BI6I5I5'

local function decode(state)
  local _, expiresAt, current, previous = unpack(#state == 12 and SHORT or LONG, state)
  return expiresAt, current, #state == 12 and 0 or previous
end

local function encode(expiresAt, current, previous)
  return pack(previous == 0 and SHORT or LONG, STATE, expiresAt, current, previous)
end

local function aheadMs(count, room, windowMs)
  local whole, rest = mulDiv(room + 1, windowMs, count)
  return rest > 0 and whole or whole - 1
end

local function take(state, terms, cost, mode)
  local limit, windowMs = terms.limit, terms.windowMs
  local endsAt, current, previous = now - now % windowMs + windowMs, 0, 0
  if state then
    local expiresAt, storedCurrent, storedPrevious = decode(state)
    if now < expiresAt - windowMs then
      endsAt, current, previous = expiresAt - windowMs, storedCurrent, storedPrevious
    else
      previous = storedCurrent
    end
  end
  local resetMs = endsAt - now
  local carried = previous > 0 and mulDiv(previous, min(resetMs, windowMs), windowMs) or 0

  local room, waitMs = limit - current - cost, 0
  if room < 0 then
    waitMs = resetMs + windowMs - aheadMs(current, limit - cost, windowMs)
  elseif carried > room then
    waitMs = resetMs - aheadMs(previous, room, windowMs)
  end
  if not charges(mode, cost, waitMs) then return waitMs, limit - carried - current, resetMs end

  current = min(current + cost, MAX_COUNT)
  return 0, limit - carried - current, resetMs, encode(endsAt + windowMs, current, previous), endsAt + windowMs
end

local function give(state, terms, amount)
  local mark = terms.mark
  if mark <= now then return end
  local expiresAt, current, previous = decode(state)
  if mark == expiresAt then return encode(expiresAt, max(0, current - amount), previous) end
  if mark == expiresAt - terms.windowMs then return encode(expiresAt, current, max(0, previous - amount)) end
end

return take, give

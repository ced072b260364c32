-- State: format, expiresAt (the end of the window), used.
local WINDOW = '>BI6I5'
local MONTH, DAY_MS = 0, 86400000

local function firstDayOf(year)
  local past = year - 1
  return 365 * (year - 1970) + floor(past / 4) - floor(past / 100) + floor(past / 400) - 477
end

local function endOfWindow(windowMs)
  if windowMs ~= MONTH then return (floor(now / windowMs) + 1) * windowMs end
  local today = floor(now / DAY_MS)
  local year = 1970 + floor(today / 366)
  while firstDayOf(year + 1) <= today do year = year + 1 end
  local day = firstDayOf(year)
  local february = firstDayOf(year + 1) - day - 337
  for _, days in ipairs({ 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
    day = day + days
    if day > today then return day * DAY_MS end
  end
end

local function take(state, terms, cost, mode)
  local _, expiresAt, used
  if state then
    _, expiresAt, used = unpack(WINDOW, state)
  else
    expiresAt, used = endOfWindow(terms.windowMs), 0
  end
  local resetMs = expiresAt - now
  local waitMs = used + cost > terms.limit and resetMs or 0
  if not charges(mode, cost, waitMs) then return waitMs, terms.limit - used, resetMs end

  used = min(used + cost, MAX_COUNT)
  return 0, terms.limit - used, resetMs, pack(WINDOW, STATE, expiresAt, used), expiresAt
end

local function give(state, terms, amount)
  local _, expiresAt, used = unpack(WINDOW, state)
  if terms.mark ~= expiresAt then return end
  return pack(WINDOW, STATE, expiresAt, max(0, used - amount))
end

return take, give

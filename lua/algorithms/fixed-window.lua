-- State: kind, expiresAt (the end of the window), used.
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

local function take(state, expiresAt, used, terms, cost, mode)
  if not state then expiresAt, used = endOfWindow(terms.windowMs), 0 end
  local limit, resetMs = terms.limit, expiresAt - now
  local waitMs = used + cost > limit and resetMs or 0
  if waitMs > mode then return waitMs, limit - used, resetMs end

  used = used + cost > MAX_COUNT and MAX_COUNT or used + cost
  return 0, limit - used, resetMs, pack(HEAD, STATE, expiresAt, used), expiresAt, expiresAt
end

local function give(_, expiresAt, used, terms, amount)
  if terms.mark ~= expiresAt then return end
  return pack(HEAD, STATE, expiresAt, max(0, used - amount)), expiresAt
end

return take, give

-- State: generation, expiresAt (the end of the window), used.

--@inline --@if not MIXED
function take(state, expiresAt, used, amount, patienceMs)
  if not state then
    expiresAt, used = windowMs, 0
    if windowMs < LEAST_PERIOD_END then expiresAt = now - now % windowMs + windowMs end
    if expiresAt <= now then expiresAt = nextPeriodEndsAt end --@if LONG_TERMS
  end
  local resetMs = expiresAt - now
  local waitMs = used + amount > limit and resetMs or 0
  if waitMs > patienceMs then return waitMs, used, limit - used, resetMs end

  used = used + amount > MAX_COUNT and MAX_COUNT or used + amount
  return 0, used, limit - used, resetMs, pack(HEAD, generation, expiresAt, used), expiresAt, expiresAt
end

--@if ADJUSTS
function give(_, expiresAt, used, amount)
  if chargeId ~= expiresAt then return end
  return pack(HEAD, generation, expiresAt, math.max(0, used - amount)), expiresAt
end
--@end

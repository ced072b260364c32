-- Verdicts and lockouts: the twin of `judge` in src/core/judge.ts. Without LOCKS, `lock` is always nil.
--
-- judge(state, expiresAt, count, lock, mode)
--   returns verdict, used, remaining, resetMs, waitMs, the charge's id; the new state and its expiry, if it has
--   changed; and the lock to keep

--@if LOCKS
-- Starts the next lockout.
local function strike(lock, countedUntil)
  local steps = details:byte()
  local strikes = math.min((lock and lock.strikes or 0) + 1, steps + 1)
  local stepMs = numberIn(details, 2 + NUMBER_SIZE * (math.min(strikes, steps) - 1))
  local endsAt = now + stepMs
  local expiresAt = math.max(endsAt + (steps > 1 and STRIKES_KEPT_MS or 0), countedUntil)
  return { expiresAt = expiresAt, endsAt = endsAt, strikes = strikes, full = locksWhenFull }
end
--@end

--@inline --@if not CAREFUL
local function judge(state, expiresAt, count, lock, mode)
  local locked = lock and lock.endsAt > now --@if LOCKS
  local patienceMs = mode >= CHARGES
    and canCharge --@if WIDE_TERMS
    and not locked --@if LOCKS
    and TAKE or LOOK
  --@if WIDE_TERMS
  local waitMs, used, remaining, resetMs, changed, changedUntil, id, delayMs = take(state, expiresAt, count, needed, patienceMs)
  --@else
  local waitMs, used, remaining, resetMs, changed, changedUntil, id, delayMs = take(state, expiresAt, count, cost, patienceMs)
  --@end

  if changed then
    --@if LOCKS
    if locksWhenFull and remaining <= 0 then
      lock = strike(lock, changedUntil)
      resetMs = lock.endsAt - now
    end
    --@end
    return CHARGED, used, remaining, resetMs, waitMs, id, changed, changedUntil, lock
  end

  if never then return NEVER, used, remaining, resetMs, 0, 0, nil, nil, lock end --@if WIDE_TERMS
  if waitMs <= 0
    and not locked --@if LOCKS
  then
    return mode >= CHARGES and CHARGED or FITS, used, remaining, resetMs, delayMs or 0, 0, nil, nil, lock
  end
  --@if LOCKS
  if not locked and mode % CHARGES == LOCKS_OUT and details:byte() > 0 then
    lock, locked = strike(lock, expiresAt), true
  end
  if locked then
    local retryMs = math.max(lock.endsAt - now, lock.full and 0 or waitMs)
    return BLOCKED, used, 0, retryMs, retryMs, 0, nil, nil, lock
  end
  --@end
  return LIMITED, used, remaining, resetMs, waitMs, 0, nil, nil, lock
end

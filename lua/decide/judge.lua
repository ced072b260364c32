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
  local never = limit == 0 or (cost > burst and (cost > burst + 1 or not queues))
  local locked = lock and lock.endsAt > now
  local patienceMs = mode >= CHARGES and cost > 0 and not locked and not never and TAKE or LOOK
  local amount = never and 0 or flags >= NEEDS_ROOM and 1 or cost
  local waitMs, used, remaining, resetMs, delayMs, charged, chargedUntil, id = take(state, expiresAt, count, amount, patienceMs)

  if not (never or locked or waitMs > 0) then
    --@if LOCKS
    if charged and locksWhenFull and remaining <= 0 then
      lock = strike(lock, chargedUntil)
      resetMs = lock.endsAt - now
    end
    --@end
    return mode >= CHARGES and CHARGED or FITS, used, remaining, resetMs, delayMs, id or 0, charged, chargedUntil, lock
  end

  if never then return NEVER, used, remaining, resetMs, 0, 0, nil, nil, lock end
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

-- Resets, blocks, refunds, debts and renewals: the twin of `adjust` in src/core/judge.ts.
-- It takes and returns what `judge` does. `cost` is the amount or the duration, and the verdict is CHARGED if
-- anything has changed, else FITS.

--@if LOCKS
-- What is left of a state after a reset: its next generation, for as long as its charges could be refunded.
local function emptied(expiresAt)
  return pack(HEAD, GENERATIONS + (generation + 1) % GENERATIONS, expiresAt, 0)
end
--@end

--@if ADJUSTS
local function adjust(state, expiresAt, count, lock, kind)
  --@if LOCKS
  if kind == RESET then
    if set and state then call('UNLINK', set) end --@if SETS
    return (state or lock) and CHARGED or FITS, 0, 0, 0, 0, 0, state and emptied(expiresAt), expiresAt, nil
  elseif kind == BLOCK then
    local endsAt = math.max(lock and lock.endsAt or 0, now + cost)
    local keptUntil = math.max(lock and lock.expiresAt or 0, endsAt)
    return CHARGED, 0, 0, 0, 0, 0, nil, nil, { expiresAt = keptUntil, endsAt = endsAt, strikes = lock and lock.strikes or 0 }
  end
  --@end

  -- Debt is a new charge. The others speak of an old one, which a reset has forgotten.
  if kind ~= DEBT and expiresAt and generation ~= chargedGeneration then return FITS, 0, 0, 0, 0, 0, nil, nil, lock end
  if kind == REFUND then
    if state then state, expiresAt = give(state, expiresAt, count, cost) end
    if not state then return FITS, 0, 0, 0, 0, 0, nil, nil, lock end
    if lock and lock.full then lock = { expiresAt = lock.expiresAt, endsAt = 0, strikes = lock.strikes - 1 } end
    return CHARGED, 0, 0, 0, 0, 0, state, expiresAt, lock
  end

  local _, used, _, _, charged, chargedUntil = take(state, expiresAt, count, cost, FORCE, kind == RENEW and chargeId)
  -- The lockout's end empties the counter, so it must be remembered for as long as the debt.
  if lock and lock.full then
    lock = { expiresAt = math.max(lock.expiresAt, chargedUntil), endsAt = lock.endsAt, strikes = lock.strikes, full = true }
  end
  return CHARGED, used, 0, 0, 0, 0, charged, chargedUntil, lock
end
--@end

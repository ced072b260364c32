-- Decides the check in hand: the twin of src/stores/memory/memory-store.ts. It reads the state at `slot` and the lock
-- at `lockSlot`, asks `judge` or `adjust` for the `operation`, and saves what has changed. It leaves the outcome in
-- verdict, generation, used, resetMs, id, remaining and waitMs.

-- A head that expired in 1970.
local EXPIRED = '\0\0\0\0\0\0\0\0\0\0\0\0'

-- A value that has expired or makes no sense counts as absent. One that a reset has emptied keeps its expiry.
local state, format = values[slot] or EXPIRED, HEAD
local size = #state
if size ~= HEAD_SIZE then
  if size < HEAD_SIZE then state = EXPIRED elseif size >= longSize then format = longFormat end
end
local expiresAt, count
generation, expiresAt, count, field1, field2, field3, field4 = unpack(format, state) --@declare
if expiresAt <= now or expiresAt > latestExpiry then
  state, expiresAt, count, generation = nil, nil, 0, 0
elseif generation >= GENERATIONS then
  state, count, generation = nil, 0, generation - GENERATIONS
end

--@if LOCKS
local lock = loadLock(values[lockSlot])
if lock and lock.full and lock.endsAt <= now then
  if state then
    save(slot, emptied(expiresAt), expiresAt + -expiresAt % grainMs)
    state, count, generation = nil, 0, (generation + 1) % GENERATIONS
  end
  lock.full = false
  saveLock(lockSlot, lock)
end
--@end

keepsRest = false --@if ROLLING_WINDOW
--@if CAREFUL
local lock --@if not LOCKS
local act = judge
if operation > CONSUME then act = adjust end --@if ADJUSTS
local fine, verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock
fine, verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock =
  pcall(act, state, expiresAt, count, lock, operation)
if not fine then
  -- A damaged state or set starts again from nothing. A command that the ACL refuses is no damage.
  local message = type(verdict) == 'table' and verdict.err or verdict
  if message:find("can't") or message:find('permission') then error(verdict) end
  save(slot, '', 0)
  state, expiresAt = nil, nil
  verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock = act(nil, nil, 0, lock, operation)
end
--@else
local verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock = judge(state, expiresAt, count, lock, operation) --@if LOCKS
local verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil = judge(state, expiresAt, count, nil, operation) --@if not LOCKS
--@end

if changed then
  local dropAt = changedUntil + -changedUntil % grainMs
  -- Overwriting in place takes half the time of a SET, but would not fix a key that has lost its expiry.
  -- So one key in fifteen is looked at, another each time, and those of a small batch with locks are always SET.
  if state and expiresAt <= dropAt and expiresAt > dropAt - grainMs
    and (
      keepsRest or --@if ROLLING_WINDOW
      size == #changed
    )
    and lastState > RECEIPT + 32 --@if LOCKS
    and not drops[slot] --@if REPEATS
    and (slot % TURNS ~= turn or call('PTTL', keys[slot]) > 0)
  then
    dropAt = IN_PLACE
  end
  --@if ROLLING_WINDOW
  if keepsRest
    -- With repeats a later check may read this value, so it must be whole.
    and dropAt ~= IN_PLACE --@if not REPEATS
  then
    changed = changed .. state:sub(#changed + 1)
  end
  --@end
  save(slot, changed, dropAt)
elseif state and verdict >= LIMITED and operation ~= PEEK then
  -- Charges set the expiry, so only a key that denies everything could stay without one.
  if call('PTTL', keys[slot]) == -1 then
    local dropAt = text(expiresAt + -expiresAt % grainMs)
    call('PEXPIREAT', keys[slot], dropAt)
  end
  if set and call('PTTL', set) == -1 then call('PEXPIREAT', set, text(expiresAt)) end --@if SETS
end

if verdict >= LIMITED and batch:byte(firstTerms + termsNumber * TERMS_SIZE + FLAGS_AT) % 2 ~= DRY_RUN then passes = false end --@if SEVERAL
--@if LOCKS
if keptLock ~= lock then saveLock(lockSlot, keptLock) end
if unpack('>I6', lockIndex, 1 + 6 * lockPlace) > now then verdict = verdict + HAS_LOCKS end
--@end

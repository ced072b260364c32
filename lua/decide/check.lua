-- Decides the check in hand: the twin of src/stores/memory/memory-store.ts. It reads the state at `slot` and the lock
-- at `lockSlot`, asks `judge` or `adjust` for the `operation`, and saves what has changed. It leaves the outcome in
-- verdict, generation, used, resetMs, id, remaining and waitMs, and the least `form` of a reply that holds them.

-- A value that has expired or makes no sense counts as absent. One that a reset has emptied keeps its expiry.
local state, expiresAt, count = values[slot], nil, nil
if state and #state >= HEAD_SIZE then generation, expiresAt, count = unpack(HEAD, state) end
if not expiresAt or expiresAt <= now or expiresAt > latestExpiry then
  state, expiresAt, generation = nil, nil, 0
elseif generation >= GENERATIONS then
  state, generation = nil, generation - GENERATIONS
end

local lock
--@if LOCKS
lock = loadLock(values[lockSlot])
if lock and lock.full and lock.endsAt <= now then
  if state then
    save(slot, emptied(expiresAt), expiresAt + -expiresAt % grainMs)
    state, generation = nil, (generation + 1) % GENERATIONS
  end
  lock.full = false
  saveLock(lockSlot, lock)
end
--@end

keepsRest = false --@if ROLLING_WINDOW
--@if CAREFUL
local act = judge
if operation > CONSUME then act = adjust end --@if ADJUSTS
local fine, verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock =
  pcall(act, state, expiresAt, count, lock, operation)
if not fine then
  -- A damaged state or set starts again from nothing. A command that the ACL refuses is no damage.
  local message = type(verdict) == 'table' and verdict.err or verdict
  if message:find("can't") or message:find('permission') then error(verdict) end
  save(slot, '', 0)
  state, expiresAt = nil, nil
  verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock = act(nil, nil, nil, lock, operation)
end
--@else
local verdict, used, remaining, resetMs, waitMs, id, changed, changedUntil, keptLock = judge(state, expiresAt, count, lock, operation)
--@end

if changed then
  local dropAt = changedUntil + -changedUntil % grainMs
  -- Overwriting in place takes half the time of a SET, but would not fix a key that has lost its expiry.
  -- So one key in fifteen is looked at, another each time, and those of a small batch with locks are always SET.
  if state and expiresAt <= dropAt and expiresAt > dropAt - grainMs
    and (
      keepsRest or --@if ROLLING_WINDOW
      #state == #changed
    )
    and lastState > RECEIPT + 32 --@if LOCKS
    and not drops[slot] --@if REPEATS
    and ((slot + serial) % 15 > 0 or call('PTTL', keys[slot]) > 0)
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

if verdict >= LIMITED and flags % 2 ~= DRY_RUN then passes = false end --@if SEVERAL
--@if LOCKS
if keptLock ~= lock then saveLock(lockSlot, keptLock) end
if unpack('>I6', lockIndex, 1 + 6 * lockPlace) > now then verdict = verdict + HAS_LOCKS end
--@end

local form = TINY_FORM
if resetMs < 0 or remaining < 0 or used + remaining + resetMs + waitMs >= 2 ^ 32
  or id >= 2 ^ 48 --@if CONCURRENCY
then
  form = LONG_FORM
elseif waitMs > 0 or used + remaining ~= burst then
  form = WHOLE_FORM
elseif id ~= now then
  form = SHORT_FORM
end

-- Decides the check in hand: the twin of src/stores/memory/memory-store.ts. It reads the state at `slot` and the lock
-- at `lockSlot`, asks `judge` or `adjust` for the `operation`, and saves what has changed. It leaves the outcome in
-- verdict, marks, generation, used, remaining, resetMs, id and waitMs, and tells whether that `isShort`.

-- A value that has expired or makes no sense counts as absent. One that a reset has emptied keeps its expiry.
local state, expiresAt, count = values[slot], nil, nil
generation = 0
if state and #state >= HEAD_SIZE then generation, expiresAt, count = unpack(HEAD, state) end
if not expiresAt or expiresAt <= now or expiresAt > now + MAX_LIFE_MS then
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

keepsRest = false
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
  local inPlace = state and (keepsRest or #state == #changed) and dropAt == expiresAt + -expiresAt % grainMs
    and lastState > RECEIPT + 32 --@if LOCKS
    and not drops[slot] --@if REPEATS
    and ((slot + serial) % 15 > 0 or call('PTTL', keys[slot]) > 0)
  --@if REPEATS
  -- A later check may read this value, so it must be whole.
  if keepsRest then changed = changed .. state:sub(#changed + 1) end
  --@else
  if keepsRest and not inPlace then changed = changed .. state:sub(#changed + 1) end
  --@end
  save(slot, changed, inPlace and IN_PLACE or dropAt)
elseif state and verdict >= LIMITED and operation ~= PEEK then
  -- Charges set the expiry, so only a key that denies everything could stay without one.
  if call('PTTL', keys[slot]) == -1 then
    local dropAt = text(expiresAt + -expiresAt % grainMs)
    call('PEXPIREAT', keys[slot], dropAt)
  end
  if set and call('PTTL', set) == -1 then call('PEXPIREAT', set, text(expiresAt)) end --@if SETS
end

local marks = 0
--@if LOCKS
if keptLock ~= lock then saveLock(lockSlot, keptLock) end
if unpack('>I6', lockIndex, 1 + 6 * lockPlace) > now then marks = HAS_LOCKS end
--@end
local isShort = waitMs == 0 and remaining >= 0 and resetMs >= 0 and used + remaining + resetMs < 2 ^ 32 and id < 2 ^ 48

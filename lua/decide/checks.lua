-- Goes through the checks, and leaves their outcomes in `reply`. For each it reads the key's state and lock, asks
-- `judge` or `adjust`, and saves what has changed: the twin of src/stores/memory/memory-store.ts.

--@if BATCH
local outcomes = { pack(REPLY_HEADER, serial, now), nil, nil, nil }
--@end

-- Overwriting in place takes half the time of a SET, but would not fix a key that has lost its expiry.
-- So every fifteenth key is SET, another each time, and so are those of a small batch with locks.
--@if LOCKS
local overwrites = stateCount > 32 --@if BATCH
local overwrites = false --@if not BATCH
--@else
local overwrites = true
--@end

--@if SEVERAL
-- The checks of a request are charged as they come. If a later one denies, that is undone, and the earlier ones go
-- round again without charging. `last` is the request's last check during such a second round.
local first, last, passes = 1, nil, true
-- A write to a set cannot be undone, so a check with one only looks until its request has passed.
local putOff = false
--@end

--@if BATCH
local index, knownTerms, flags, byte = 1, 0, 0, string.byte
while index <= checkCount do
  local from = HEADER_SIZE - CHECK_SIZE + 1 + index * CHECK_SIZE
  local endsRequest, operation, termsNumber, slot, lockSlot, setSlot = byte(batch, from, from + 5)
  slot = RECEIPT + slot
  lockSlot = lastState + lockSlot --@if LOCKS
  set = setSlot > 0 and keys[lastLock + setSlot] --@if SETS

  if termsNumber ~= knownTerms then
    from = firstTerms + (termsNumber - 1) * termsSize
    local place, algorithm, termsFlags, windowLow, windowHigh, costLow, costHigh, limitLow, limitHigh, burstLow, burstHigh =
      unpack(TERMS, batch, from)
    knownTerms, flags = termsNumber, termsFlags
--@else
  local slot, from = RECEIPT + 1, firstTerms
  local lockSlot, termsNumber = lastLock, 1 --@if LOCKS
  set = keys[lastLock + 1] --@if SETS
  do
--@end
    windowMs, cost, limit, burst = windowLow + 2 * windowHigh, costLow + 2 * costHigh, limitLow + 2 * limitHigh, burstLow + 2 * burstHigh
    queues, needsRoom = algorithm == LEAKY_BUCKET, flags >= NEEDS_ROOM
    -- Redis drops a key at a multiple of this, so that most charges need not move its expiry.
    grainMs = windowMs >= 60 and (windowMs - windowMs % 60) / 60 or 1
    take = takes[algorithm] --@if MIXED
    give = gives[algorithm] --@if MIXED and ADJUSTS
    maxDelayMs = numberIn(batch, from + MAX_DELAY_AT) --@if TOKEN_BUCKET or LEAKY_BUCKET
    --@if FIXED_WINDOW
    if windowMs >= LEAST_PERIOD_END then grainMs = 1 end
    nextPeriodEndsAt = numberIn(batch, from + NEXT_PERIOD_AT) --@if LONG_TERMS
    --@end
    --@if ADJUSTS
    chargedAt = numberIn(batch, from + RECEIPT_AT)
    chargeId = numberIn(batch, from + RECEIPT_AT + NUMBER_SIZE)
    chargedGeneration = batch:byte(from + RECEIPT_AT + 2 * NUMBER_SIZE)
    --@end
    lockPlace, locksWhenFull, details = place, flags % NEEDS_ROOM >= LOCKS_WHEN_FULL, ARGV[1 + termsNumber] --@if LOCKS
  end

  --@if SEVERAL
  undoable = endsRequest == 0 and not last
  --@if SETS
  if set and undoable and passes and operation >= CHARGES then operation, putOff = operation - CHARGES, true end
  --@end
  if not passes and operation >= CHARGES then operation = operation - CHARGES end
  --@end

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
    local inPlace = overwrites and state and (keepsRest or #state == #changed) and (slot + serial) % 15 > 0
      and dropAt == expiresAt + -expiresAt % grainMs
      and not drops[slot] --@if REPEATS
    -- Only a value that no later check reads can do without its rest.
    --@if REPEATS
    if keepsRest then changed = changed .. state:sub(#changed + 1) end
    --@else
    if keepsRest and not inPlace then changed = changed .. state:sub(#changed + 1) end
    --@end
    save(slot, changed, inPlace and IN_PLACE or dropAt)
  elseif state and verdict >= LIMITED and operation ~= PEEK then
    -- Charges set the expiry, so only a key that denies everything could stay without one.
    if call('PTTL', keys[slot]) == -1 then call('PEXPIREAT', keys[slot], text(expiresAt + -expiresAt % grainMs)) end
    if set and call('PTTL', set) == -1 then call('PEXPIREAT', set, text(expiresAt)) end --@if SETS
  end

  local marks = 0
  --@if LOCKS
  if keptLock ~= lock then saveLock(lockSlot, keptLock) end
  if unpack('>I6', lockIndex, 1 + 6 * lockPlace) > now then marks = HAS_LOCKS end
  --@end

--@if not BATCH
  local reply = pack(LONE_REPLY, serial, now, verdict + marks + IS_LONG, generation, used, remaining, resetMs, id, waitMs)
--@else
  if waitMs == 0 and remaining >= 0 and resetMs >= 0 and used + remaining + resetMs < 2 ^ 32 and id < 2 ^ 48 then
    outcomes[index + 1] = pack(SHORT_OUTCOME, verdict + marks, generation, used, remaining, resetMs, id)
  else
    outcomes[index + 1] = pack(LONG_OUTCOME, verdict + marks + IS_LONG, generation, used, remaining, resetMs, id, waitMs)
  end
  index = index + 1

  --@if SEVERAL
  if verdict >= LIMITED and flags % 2 ~= DRY_RUN then passes = false end
  if endsRequest == 1 and first < index - 1 and (putOff or not passes) then
    for i = replacedCount, 3, -3 do values[replaced[i - 2]], drops[replaced[i - 2]] = replaced[i - 1], replaced[i] end
    index, last = first, index - 1
  elseif endsRequest == 1 or index == last then
    if last then index = last + 1 end
    first, last, passes, putOff, replacedCount = index, nil, true, false, 0
  end
  --@end
end
local reply = table.concat(outcomes)
--@end

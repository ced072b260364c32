-- Writing the keys. `save(slot, value, dropAt)` replaces a value, and Redis drops the key at `dropAt`,
-- or when it would have anyway if that is IN_PLACE. docs/storage.md has the layouts.

--@inline
local function write(slot, value, dropAt)
  if dropAt == IN_PLACE then
    call('SETRANGE', keys[slot], '0', value)
  elseif dropAt > now then
    local expiry = text(dropAt)
    call('SET', keys[slot], value, 'PXAT', expiry)
  else
    call('UNLINK', keys[slot])
  end
end

-- Most receipts expire with the last, and so can be written over it, which is quicker.
local receiptUntil = now - now % RECEIPT_MS + 2 * RECEIPT_MS
--@inline
local function saveReceipt(reply)
  write(RECEIPT, reply, receiptUntil == receiptExpiresAt and IN_PLACE or receiptUntil)
end

--@if BATCH
-- An empty list that can take `size` items without growing. Growing once costs as much as reading a key.
--@inline
local function withRoomFor(size)
  return { spread({}, 1, size) }
end

-- For each key that has changed, its `dropAt`.
local drops = withRoomFor(lastLock)
--@end

--@inline
local function keep(slot, value, dropAt)
  --@if BATCH
  values[slot] = value
  drops[slot] = dropAt
  --@else
  write(slot, value, dropAt)
  --@end
end

-- What the request in hand has replaced, in case a later check of it denies: slot, value, dropAt, and so on.
local replaced, replacedCount, undoable = { nil, nil, nil, nil, nil, nil }, 0, false --@if SEVERAL and not UNROLLED

--@inline
local function save(slot, value, dropAt)
  --@if SEVERAL and UNROLLED
  valueNTH = value
  dropAtNTH = dropAt
  --@else
  --@if SEVERAL
  if undoable then
    replaced[replacedCount + 1], replaced[replacedCount + 2], replaced[replacedCount + 3] = slot, values[slot], drops[slot]
    replacedCount = replacedCount + 3
  end
  --@end
  keep(slot, value, dropAt)
  --@end
end

--@if LOCKS
-- What has expired or makes no sense counts as absent.
local function loadLock(value)
  if not value or #value < LOCK_SIZE then return end
  local expiresAt, endsAt, strikes, full = unpack(LOCK, value)
  if expiresAt <= now or expiresAt > latestExpiry or endsAt > expiresAt then return end
  return { expiresAt = expiresAt, endsAt = endsAt, strikes = strikes, full = full == 1 }
end

-- The lock index has a time for each of its places, after the latest of them: until then, the rules of that place
-- may have locks. It spares other rules the reading of a lock for each check.
local lockIndex = values[LOCK_INDEX]
if not lockIndex or #lockIndex ~= LOCK_INDEX_SIZE then lockIndex = ('\0'):rep(LOCK_INDEX_SIZE) end

local function saveLock(slot, lock)
  if not lock then
    save(slot, '', 0)
    return
  end
  local shownKey = details:sub(2 + NUMBER_SIZE * details:byte())
  save(slot, pack(LOCK, lock.expiresAt, lock.endsAt, lock.strikes, lock.full and 1 or 0) .. shownKey, lock.expiresAt)

  local from = 1 + 6 * lockPlace
  if unpack('>I6', lockIndex, from) >= lock.expiresAt then return end
  local indexedUntil = lock.expiresAt + -lock.expiresAt % 1000
  local latest = math.min(math.max((unpack('>I6', lockIndex)), indexedUntil), latestExpiry)
  lockIndex = pack('>I6', latest) .. lockIndex:sub(7, from - 1) .. pack('>I6', indexedUntil) .. lockIndex:sub(from + 6)
  -- Not undone with its request: the index may say too much, but never too little.
  --@if BATCH
  values[LOCK_INDEX], drops[LOCK_INDEX] = lockIndex, latest
  --@else
  write(LOCK_INDEX, lockIndex, latest)
  --@end
end
--@end

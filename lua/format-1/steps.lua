-- Runs a list of the steps that moving from format 1 takes. src/stores/redis/format-1/steps.ts is the other end.
-- Any of them may run twice, or on several servers at once, with the same result.
--
-- KEYS     the lock index; then the keys of each step
-- ARGV     the serial, and the time or 0; then for each step its name, how many keys and arguments it has, and
--          the arguments
-- Returns  the serial, and then a list of texts for each step
local MAX_LOG_ENTRIES = 2000
local SET_CHUNK = 1000
local COPY_MEMORY_MS = '60000'

local call, pack, unpack, spread = redis.call, struct.pack, struct.unpack, unpack
local position = 0
local function nextText()
  position = position + 1
  return ARGV[position]
end
local reply, now = { nextText() }, tonumber(nextText())

local function text(number) return ('%.0f'):format(number) end
local function get(key) return call('MGET', key)[1] or '' end
local function isSet(key) return call('TYPE', key).ok == 'zset' end

local steps = {}

function steps.now()
  return { text(now) }
end

-- keys: an old value
function steps.read(keys)
  return { get(keys[1]) }
end

-- keys: any
function steps.isSet(keys)
  return { isSet(keys[1]) and 'yes' or 'no' }
end

-- keys: any
function steps.lifeMs(keys)
  return { text(call('PTTL', keys[1])) }
end

-- keys: an old value, its set. args: whether it is a log. Returns the value, and then members and scores.
function steps.readWithSet(keys, args)
  local value, found = get(keys[1]), {}
  local size = isSet(keys[2]) and call('ZCARD', keys[2]) or 0
  -- A log's members hold running totals. So leaving some out loses no charge: it goes with the next member's.
  local stride = args[1] == 'log' and math.ceil(size / MAX_LOG_ENTRIES) or 1
  if size > 0 and stride == 1 then
    found = call('ZRANGE', keys[2], '0', '-1', 'WITHSCORES')
  elseif size > 0 then
    for rank = (size - 1) % stride, size - 1, stride do
      found[#found + 1], found[#found + 2] = spread(call('ZRANGE', keys[2], text(rank), text(rank), 'WITHSCORES'))
    end
  end
  table.insert(found, 1, value)
  return found
end

-- Whether an old state has been charged since it was `copied`.
local function hasGrown(old, copied)
  local _, oldUntil, oldCount = unpack(HEAD, old)
  local _, copiedUntil, copiedCount = unpack(HEAD, copied)
  return oldUntil > copiedUntil or (oldUntil == copiedUntil and oldCount > copiedCount)
end

-- The state that is to replace the one that format 2 has `held`, and its expiry. Nothing if that one stays.
--   add     the old servers' charges since the last copy are added, if they are in the same window
--   higher  the state with the higher count wins
--   later   the state that is idle later wins
--   once    the old state is taken only if there is no other, and never again
local function merged(held, old, copied, merge)
  local _, oldUntil, oldCount = unpack(HEAD, old)
  local _, copiedUntil, copiedCount = unpack(HEAD, copied)
  local generation, heldUntil, heldCount = 0, 0, 0
  if #held >= HEAD_SIZE then generation, heldUntil, heldCount = unpack(HEAD, held) end
  if generation >= GENERATIONS or heldUntil <= now then heldUntil, heldCount = 0, 0 end
  local rest = old:sub(HEAD_SIZE + 1)
  if merge == 'add' then
    if heldUntil > oldUntil then return end
    if copiedUntil == oldUntil then oldCount = oldCount - copiedCount end
    if heldUntil == oldUntil then
      oldCount = math.min(oldCount + heldCount, MAX_COUNT)
      if #held > HEAD_SIZE then rest = held:sub(HEAD_SIZE + 1) end
    end
  elseif (merge == 'higher' and heldCount >= oldCount)
    or (merge == 'later' and heldUntil >= oldUntil)
    or (merge == 'once' and heldUntil + copiedUntil > 0) then
    return
  end
  return pack(HEAD, generation % GENERATIONS, oldUntil, oldCount) .. rest, oldUntil
end

-- Tells whether the old lock says anything new.
local function copyLock(key, old, copied, place)
  local expiresAt, endsAt, strikes, full = unpack(LOCK, old)
  local copiedUntil, copiedEndsAt = unpack(LOCK, copied)
  if expiresAt <= now or (expiresAt <= copiedUntil and endsAt <= copiedEndsAt) then return false end

  local held = get(key)
  if #held >= LOCK_SIZE then
    local heldUntil, heldEndsAt, heldStrikes, heldFull = unpack(LOCK, held)
    if heldEndsAt > endsAt then endsAt, full = heldEndsAt, heldFull end
    expiresAt, strikes = math.max(expiresAt, heldUntil), math.max(strikes, heldStrikes)
  end
  call('SET', key, pack(LOCK, expiresAt, endsAt, strikes, full) .. old:sub(LOCK_SIZE + 1), 'PXAT', text(expiresAt))

  local index, from = get(KEYS[1]), 1 + 6 * place
  if #index ~= LOCK_INDEX_SIZE then index = ('\0'):rep(LOCK_INDEX_SIZE) end
  local latest = math.max((unpack('>I6', index)), expiresAt)
  local own = math.max((unpack('>I6', index, from)), expiresAt)
  index = pack('>I6', latest) .. index:sub(7, from - 1) .. pack('>I6', own) .. index:sub(from + 6)
  call('SET', KEYS[1], index, 'PXAT', text(latest))
  return true
end

-- keys: the new state, lock and set; the record of what has been copied, which is the old state's head and lock
-- args: the old state and lock in format 2, or ''; how states merge; the place in the lock index; how long after
--       its expiry a state is kept; when the old key goes; the set's scores and members
function steps.copy(keys, args)
  local state, lock, merge, place, grainMs, oldKeyUntil = spread(args, 1, 6)
  local copied = get(keys[4])
  if #copied ~= HEAD_SIZE + LOCK_SIZE then copied = ('\0'):rep(HEAD_SIZE + LOCK_SIZE) end
  local copiedHead, copiedLock = copied:sub(1, HEAD_SIZE), copied:sub(HEAD_SIZE + 1)
  -- At maxmemory Redis checks only a script's first write, so that must be one that it can refuse.
  call('SET', keys[4], copied, 'PXAT', oldKeyUntil)

  if state ~= '' and hasGrown(state, copiedHead) then
    local kept, expiresAt = merged(get(keys[1]), state, copiedHead, merge)
    if kept then call('SET', keys[1], kept, 'PXAT', text(expiresAt + grainMs)) end
    if kept and #args > 6 then
      call('UNLINK', keys[3])
      for from = 7, #args, SET_CHUNK do call('ZADD', keys[3], spread(args, from, math.min(from + SET_CHUNK - 1, #args))) end
      call('PEXPIREAT', keys[3], text(expiresAt))
    end
    copiedHead = state:sub(1, HEAD_SIZE)
  end
  if lock ~= '' and copyLock(keys[2], lock, copiedLock, place) then copiedLock = lock:sub(1, LOCK_SIZE) end
  call('SET', keys[4], copiedHead .. copiedLock, 'PXAT', oldKeyUntil)
  return {}
end

-- keys: an old value, its set. args: the value that was copied, if it must still be that. Returns whether it is gone.
function steps.remove(keys, args)
  if args[1] and get(keys[1]) ~= args[1] then return { 'no' } end
  call('UNLINK', keys[1], keys[2])
  return { 'yes' }
end

-- keys: the record of a copy whose old key is gone. It is kept for a server that has just read that key.
function steps.forget(keys)
  call('PEXPIRE', keys[1], COPY_MEMORY_MS)
  return {}
end

-- keys: an old value, its set, and their new names. Of two values, the one that lasts longer is kept.
function steps.rename(keys)
  local isOutlasted = call('PTTL', keys[3]) > math.max(0, call('PTTL', keys[1]))
  for i = 1, 2 do
    if isOutlasted then call('UNLINK', keys[i]) end
    if call('EXISTS', keys[i]) == 1 then call('RENAME', keys[i], keys[i + 2]) end
  end
  return {}
end

local keysUsed = 1
while position < #ARGV do
  local step, keyCount, argCount = steps[nextText()], tonumber(nextText()), tonumber(nextText())
  local args = {}
  for i = 1, argCount do args[i] = nextText() end
  reply[#reply + 1] = step({ spread(KEYS, keysUsed + 1, keysUsed + keyCount) }, args)
  keysUsed = keysUsed + keyCount
end
return reply

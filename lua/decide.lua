-- Decides a batch of requests, each a list of checks that pass or fail together.
-- The twin of src/store/memory/memory-store.ts; src/store/redis/wire.ts speaks the other end.
--
-- KEYS     one per check, then this batch's receipt, then a sorted set for each check that needs one
-- ARGV[1]  packed: the header, the checks, then the counters that they refer to
-- Returns  packed: the serial and the time, then an outcome per check; no outcomes if the batch came too late
local HEADER, CHECK, COUNTER, OUTCOME = '<ddBB', '<BBBBddd', '<BBBdd', '<Bdddd'
local FIRST_CHECK, CHECK_SIZE = 19, 44
local CONSUME, PEEK, CHARGE, REFUND, BLOCK, RESET = 0, 1, 2, 3, 4, 5
local CHARGED, FITS, LIMITED, BLOCKED, NEVER = 1, 2, 3, 4, 5
local LOOK, TAKE, FORCE = 0, 1, 2
local LEAKY_BUCKET = 6
local MAX_COUNT = 2 ^ 40 - 1

-- A stored value starts with its format and its expiry: see docs/storage.md.
local STATE, LOCKED = 1, 2
local LOCK, LOCK_SIZE = '>BI6I6I6BB', 21
local GONE = '\1\0\0\0\0\0\0\0\0\0\0\0'
local RECEIPT_MS, MAX_LIFE_MS, DAY_MS = 60000, 37500 * 86400000, 86400000

local call, pack, unpack, spread = redis.call, struct.pack, struct.unpack, unpack
local floor, min, max, sub, pcall = math.floor, math.min, math.max, string.sub, pcall
local keys, batch = KEYS, ARGV[1]

local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)
local serial, deadline, checkCount, counterCount = unpack(HEADER, batch)
local stored = call('MGET', spread(keys, 1, checkCount + 1))

-- A client resends a batch whose reply it lost, and may do so long after the caller has stopped waiting.
local receiptKey, receipt = keys[checkCount + 1], stored[checkCount + 1]
if receipt and #receipt >= 16 and unpack('<d', receipt) == serial then return receipt end
local reply = { pack('<dd', serial, now) }
if now > deadline then return reply[1] end

-- Redis may pass a Lua number in exponent form, and formats it slowly. A batch needs few distinct ones.
local texts = {}
local function text(number)
  local known = texts[number]
  if known then return known end
  texts[number] = string.format('%.0f', number)
  return texts[number]
end

local function charges(mode, cost, waitMs)
  return cost > 0 and (mode == FORCE or (mode == TAKE and waitMs == 0))
end

local function mulDiv(a, b, c)
  local whole, product = 0, a * b
  if product >= 2 ^ 53 then
    local digit = b % 1024
    local highWhole, highRest = mulDiv(a, (b - digit) / 1024, c)
    whole, product = highWhole * 1024, highRest * 1024 + a * digit
  end
  local rest = product % c
  return whole + (product - rest) / c, rest
end

-- Removes a bounded number of the `dead` entries at the front of a set, and returns how many are left.
local function prune(set, dead)
  if dead == 0 then return 0 end
  return dead - call('ZREMRANGEBYRANK', set, '0', text(min(dead, 32) - 1))
end

-- Each branch gives `take` and `give`. Only the algorithms in this batch pay for defining theirs.
local function arithmetic(code)
  if code == 1 then
    --@include algorithms/rolling-window.lua
  elseif code == 2 then
    --@include algorithms/fixed-window.lua
  elseif code == 3 then
    --@include algorithms/sliding-log.lua
  elseif code == 4 then
    --@include algorithms/sliding-counter.lua
  elseif code == 7 then
    --@include algorithms/concurrency.lua
  else
    --@include algorithms/bucket.lua
  end
end

local counters, position = {}, FIRST_CHECK + checkCount * CHECK_SIZE
for index = 1, counterCount do
  local algorithm, flags, steps, windowMs, maxDelayMs
  algorithm, flags, steps, windowMs, maxDelayMs, position = unpack(COUNTER, batch, position)
  local blockForMs = steps > 0 and {}
  for step = 1, steps do blockForMs[step], position = unpack('<d', batch, position) end
  local take, give = arithmetic(algorithm)
  counters[index] = {
    algorithm = algorithm, take = take, give = give, windowMs = windowMs, maxDelayMs = maxDelayMs,
    blockForMs = blockForMs, dryRun = flags % 2 == 1, locksWhenFull = flags >= 2,
    limit = 0, burst = 0, at = 0, mark = 0, set = false,
  }
end

-- Sets are written as the batch goes, and at maxmemory Redis checks only a script's first write.
if #keys > checkCount + 1 then call('SET', receiptKey, '', 'PXAT', text(now + RECEIPT_MS)) end

-- The values to write once everything is decided, by key.
local written = {}

-- A value's live state and lockout. One that makes no sense counts as absent, and the next charge replaces it.
local function load(value)
  if not value or #value < 12 then return end
  local format, expiresAt = unpack('>BI6', value)
  if expiresAt <= now or expiresAt > now + MAX_LIFE_MS then return end
  if format == STATE then return value end
  if format ~= LOCKED then return end

  local _, _, forgetAt, endsAt, strikes, full = unpack(LOCK, value)
  local state = load(sub(value, LOCK_SIZE + 1))
  if forgetAt <= now then return state end
  if full == 1 and endsAt <= now then state, full = nil, 0 end
  return state, { forgetAt = forgetAt, endsAt = endsAt, strikes = strikes, full = full == 1 }
end

local function expiryOf(state)
  return state and (unpack('>I6', state, 2)) or 0
end

local function withLock(state, lock)
  local expiresAt = max(lock.forgetAt, expiryOf(state))
  return pack(LOCK, LOCKED, expiresAt, lock.forgetAt, lock.endsAt, lock.strikes, lock.full and 1 or 0) .. (state or '')
end

local function strike(lock, terms, state)
  local steps = terms.blockForMs
  local strikes = min((lock and lock.strikes or 0) + 1, #steps + 1)
  local endsAt = now + steps[min(strikes, #steps)]
  local forgetAt = max(endsAt + (#steps > 1 and DAY_MS or 0), expiryOf(state))
  return { forgetAt = forgetAt, endsAt = endsAt, strikes = strikes, full = terms.locksWhenFull }
end

local function judge(key, value, terms, op, cost, mode)
  local state, lock = load(value)
  local capacity = terms.algorithm == LEAKY_BUCKET and terms.burst + 1 or terms.burst
  if terms.limit == 0 or cost > capacity then
    local _, remaining, resetMs = terms.take(state, terms, 0, LOOK)
    return NEVER, remaining, resetMs, 0, 0
  end

  local locked = lock and lock.endsAt > now
  local waitMs, remaining, resetMs, charged, mark, delayMs = terms.take(state, terms, cost, locked and LOOK or mode)
  if not locked and waitMs > 0 and op == CONSUME and terms.blockForMs then
    lock, locked = strike(lock, terms, state), true
    written[key] = withLock(state, lock)
  end
  if locked then
    waitMs = max(lock.endsAt - now, lock.full and 0 or waitMs)
    return BLOCKED, 0, waitMs, waitMs, 0
  end
  if waitMs > 0 then return LIMITED, remaining, resetMs, waitMs, 0 end

  if charged then
    if terms.locksWhenFull and remaining <= 0 then
      lock = strike(lock, terms, charged)
      resetMs = lock.endsAt - now
    end
    written[key] = lock and withLock(charged, lock) or charged
  end
  return mode == TAKE and CHARGED or FITS, remaining, resetMs, delayMs or 0, mark or 0
end

local function adjust(key, value, terms, op, amount)
  local state, lock = load(value)
  if op == RESET then
    state, lock = nil, nil
    if terms.set then call('UNLINK', terms.set) end
  elseif op == BLOCK then
    lock = lock or { forgetAt = 0, endsAt = 0, strikes = 0 }
    lock.endsAt, lock.full = max(lock.endsAt, now + amount), false
    lock.forgetAt = max(lock.forgetAt, lock.endsAt)
  elseif op == CHARGE then
    state = select(4, terms.take(state, terms, amount, FORCE))
  elseif op == REFUND then
    state = state and terms.give(state, terms, amount)
    if not state then return FITS, 0, 0, 0, 0 end
    if lock and lock.full then lock.endsAt, lock.strikes, lock.full = 0, lock.strikes - 1, false end
  end
  written[key] = lock and withLock(state, lock) or state or GONE
  return FITS, 0, 0, 0, 0
end

-- Runs one check and notes its outcome. Returns whether its request may go on.
local function run(index, mode, counter, op, setIndex, cost, limit, burst, rest)
  local key, terms = keys[index], counters[counter]
  local value = written[key] or stored[index]
  terms.limit, terms.burst, terms.set, terms.mark = limit, burst, setIndex > 0 and keys[checkCount + 1 + setIndex], 0
  local act = judge
  if op > PEEK then
    act, terms.at, terms.mark = adjust, unpack('<dd', batch, rest)
  elseif op == PEEK then
    mode = LOOK
  end

  local ok, verdict, remaining, resetMs, waitMs, mark = pcall(act, key, value, terms, op, cost, mode)
  if not ok then
    -- A damaged value or set starts again from nothing; a command that the ACL refuses is no damage.
    local message = type(verdict) == 'table' and verdict.err or verdict
    if message:find("can't") or message:find('permission') then error(verdict) end
    written[key] = GONE
    verdict, remaining, resetMs, waitMs, mark = act(key, nil, terms, op, cost, mode)
  end
  reply[index + 1] = pack(OUTCOME, verdict, remaining, resetMs, waitMs, mark)
  if verdict < LIMITED then return true end

  -- Charges set the expiry, so only a key that denies everything could stay without one.
  if value and op == CONSUME and not written[key] and call('PTTL', key) == -1 then written[key] = value end
  if value and op == CONSUME and terms.set and call('PTTL', terms.set) == -1 then
    call('PEXPIREAT', terms.set, text(expiryOf(value)))
  end
  return terms.dryRun
end

-- A request's checks only look, until its last has passed. Then the others are charged too.
local first, passes = 1, true
for index = 1, checkCount do
  local last, counter, op, setIndex, cost, limit, burst, rest = unpack(CHECK, batch, FIRST_CHECK + (index - 1) * CHECK_SIZE)
  passes = run(index, passes and last == 1 and TAKE or LOOK, counter, op, setIndex, cost, limit, burst, rest) and passes
  if last == 1 then
    if passes and op == CONSUME then
      for earlier = first, index - 1 do
        run(earlier, TAKE, unpack('<xBBBddd', batch, FIRST_CHECK + (earlier - 1) * CHECK_SIZE))
      end
    end
    first, passes = index + 1, true
  end
end

receipt = table.concat(reply)
call('SET', receiptKey, receipt, 'PXAT', text(now + RECEIPT_MS))
for key, value in pairs(written) do
  local expiresAt = unpack('>I6', value, 2)
  if expiresAt > now then call('SET', key, value, 'PXAT', text(expiresAt)) else call('UNLINK', key) end
end
return receipt

-- Decides a batch of requests, each a list of checks that pass or fail together.
-- The twin of src/store/memory/memory-store.ts; src/store/redis/wire.ts speaks the other end.
--
-- KEYS     the states that the checks name, each once; this batch's receipt; the sorted sets of those that have one
-- ARGV[1]  packed: the header, the checks, then the counters and the amounts that they refer to by number
-- Returns  packed: the serial and the time, then an outcome per check; no outcomes if the batch came too late
--
-- header   serial, deadline, and how many states, checks and counters there are
-- check    whether it ends its request, its operation, and the numbers of its state, set, counter and amounts
-- counter  algorithm, flags, how many lockout steps, windowMs, maxDelayMs, the steps
-- amounts  cost, limit, burst, and for a refund the time and mark of the charge
-- outcome  verdict, remaining, resetMs, waitMs, mark
local HEADER, COUNTER, AMOUNTS, OUTCOME = '<ddBBB', '<BBBdd', '<ddddd', '<Bdddd'
local HEADER_SIZE, CHECK_SIZE, AMOUNTS_SIZE = 19, 6, 40
local CONSUME, PEEK, CHARGE, REFUND, BLOCK, RESET = 0, 1, 2, 3, 4, 5
local CHARGED, FITS, LIMITED, BLOCKED, NEVER = 1, 2, 3, 4, 5
-- A mode is the longest wait at which a cost is still charged.
local LOOK, TAKE, FORCE = -1, 0, 1e999
local LEAKY_BUCKET = 6
local MAX_COUNT = 2 ^ 40 - 1

-- A stored value starts with its kind and its expiry, and a state goes on with a count: see docs/storage.md.
local STATE, LOCKED = 1, 2
local HEAD, LOCK, LOCK_SIZE = '>BI6I5', '>BI6I6I6BB', 21
local RECEIPT_MS, MAX_LIFE_MS, DAY_MS = 60000, 37500 * 86400000, 86400000

local call, pack, unpack, spread = redis.call, struct.pack, struct.unpack, unpack
local floor, min, max, byte, sub, pcall = math.floor, math.min, math.max, string.byte, string.sub, pcall
local keys, batch = KEYS, ARGV[1]

local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)
local serial, deadline, stateCount, checkCount, counterCount = unpack(HEADER, batch)
local values = call('MGET', spread(keys, 1, stateCount + 1))

-- A client resends a batch whose reply it lost, and may do so long after the caller has stopped waiting.
local receiptKey, receipt = keys[stateCount + 1], values[stateCount + 1]
if receipt and #receipt >= 16 and unpack('<d', receipt) == serial then return receipt end
local reply = { pack('<dd', serial, now) }
if now > deadline then return reply[1] end

--@include decide/numbers.lua

-- Each branch gives `take` and `give`, which get a live state or none, with its expiry and count unpacked.
--   take returns waitMs, remaining, resetMs; if it charged, the new state, its expiry and the mark; and delayMs
--   give returns the new state and its expiry, or nothing if there was nothing to give back
-- Only the algorithms in this batch pay for defining theirs.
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

local counters, position = {}, HEADER_SIZE + checkCount * CHECK_SIZE + 1
for index = 1, counterCount do
  local algorithm, flags, steps, windowMs, maxDelayMs
  algorithm, flags, steps, windowMs, maxDelayMs, position = unpack(COUNTER, batch, position)
  local blockForMs = steps > 0 and {}
  for step = 1, steps do blockForMs[step], position = unpack('<d', batch, position) end
  local take, give = arithmetic(algorithm)
  counters[index] = {
    queues = algorithm == LEAKY_BUCKET, take = take, give = give, windowMs = windowMs, maxDelayMs = maxDelayMs,
    blockForMs = blockForMs, dryRun = flags % 2 == 1, locksWhenFull = flags >= 2,
    -- Redis drops a key at a multiple of this, so that most charges need not move its expiry.
    grainMs = windowMs >= 60 and floor(windowMs / 60) or 1,
    amounts = 0, cost = 0, limit = 0, burst = 0, at = 0, mark = 0, set = false,
  }
end

-- Sets are written as the batch goes, and at maxmemory Redis checks only a script's first write.
if #keys > stateCount + 1 then call('SET', receiptKey, '', 'PXAT', text(now + RECEIPT_MS)) end

-- For each value that has changed, when Redis is to drop it, or IN_PLACE if that is as it was.
-- All are written once everything is decided.
local expiries = {}
local IN_PLACE = -1

--@include decide/values.lua
--@include decide/check.lua

-- Checks are charged as they come. If a later one of the request denies, that is undone before anything is written.
local first, passes = 1, true
for index = 1, checkCount do
  local ok, stillPasses, last = pcall(run, index, passes)
  if not ok then stillPasses, last = recover(stillPasses, index, passes) end
  passes = stillPasses
  if last then
    if first < index and (deferred or not passes) then
      for i = passes and 0 or replacedCount, 3, -3 do
        values[replaced[i - 2]], expiries[replaced[i - 2]] = replaced[i - 1], replaced[i]
      end
      for earlier = first, index - 1 do
        local fine, problem = pcall(run, earlier, passes, true)
        if not fine then recover(problem, earlier, passes, true) end
      end
    end
    first, passes, deferred, replacedCount = index + 1, true, false, 0
  end
end

receipt = table.concat(reply)
call('SET', receiptKey, receipt, 'PXAT', text(now + RECEIPT_MS))
for slot = 1, stateCount do
  local expiresAt = expiries[slot]
  if expiresAt == IN_PLACE then
    call('SETRANGE', keys[slot], '0', values[slot])
  elseif expiresAt and expiresAt > now then
    call('SET', keys[slot], values[slot], 'PXAT', texts[expiresAt] or text(expiresAt))
  elseif expiresAt then
    call('UNLINK', keys[slot])
  end
end
return receipt

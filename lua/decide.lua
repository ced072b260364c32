-- Decides a batch of requests, each a list of checks that pass or fail together, or one adjustment.
-- src/stores/redis/encoder.ts, terms.ts and reply.ts are the other end, and layouts.ts describes what is packed.
--
-- KEYS     the lock index; this batch's receipt; the states; the locks; the sorted sets; and last, under
--          CLOCK_FROM_TTL, a key to tell the time with
-- ARGV[1]  packed: the header, the checks, and the terms that they refer to by number. A lone request has only a
--          header, and the terms of each check in turn
-- ARGV[2…] under LOCKS, for each of the terms: how many lockout steps, the steps, and the client key as it is shown
-- Returns  packed: the serial and the time, then an outcome for each check. A batch that changed nothing and must
--          be sent again gets no outcomes if it came too late, and one byte if it needs the locks
--
-- Redis runs a script from the top on every call, so each batch gets one that holds only what it needs:
-- src/stores/redis/script.ts keeps or drops the parts marked @if, inlines the functions marked @inline, and fills in the names in capitals.
local LOCK_INDEX, RECEIPT = 1, 2
local RECEIPT_MS = 30000
local LARGE_BATCH = 64
local TURNS = 15
local CLOCK_SLACK_MS = 10

local call, pack, unpack, spread = redis.call, struct.pack, struct.unpack, unpack
local keys, batch = KEYS, ARGV[1]

local now
--@if BATCH
--@include decide/clock.lua
--@end

--@include decide/terms.lua

--@if BATCH
local serial, serialHigh, deadline, deadlineHigh, checkCount, checksHigh, states, statesHigh, locks, locksHigh = unpack(BATCH_HEADER, batch)
checkCount = checkCount + 2 * checksHigh
local lastState = RECEIPT + states + 2 * statesHigh
local lastLock = lastState + locks + 2 * locksHigh
local firstTerms = BATCH_HEADER_SIZE + 1 + checkCount * CHECK_SIZE --@if not ALIKE
local firstTerms = BATCH_HEADER_SIZE + 2 + checkCount --@if ALIKE and REPEATS
local firstTerms = BATCH_HEADER_SIZE + 2 --@if ALIKE and not REPEATS
--@else
local serial, serialHigh, deadline, deadlineHigh, expected, expectedHigh, operation
  --@if not WIDE_TERMS
  --@each
  , windowFieldNTH, limitFieldNTH, costNTH
  --@again
  --@end
  = unpack(REQUEST_FORMAT, batch)
local lastState = RECEIPT + CHECK_COUNT
local lastLock = lastState --@if not LOCKS
local lastLock = lastState + 1 --@if LOCKS
local firstTerms = REQUEST_HEADER_SIZE + 1
--@end
serial = serial + 2 * serialHigh
deadline = deadline + 2 * deadlineHigh
--@if BATCH
-- A late batch reads no further than its receipt: a crowd is answered in time only if skipping is cheap.
-- Lua hashes every byte that it reads. So a large batch, which mostly follows another, reads only the receipt's start.
local isLarge = checkCount >= LARGE_BATCH
local values = call('MGET', keys[LOCK_INDEX], keys[isLarge and LOCK_INDEX or RECEIPT],
  spread(keys, RECEIPT + 1, now > deadline and RECEIPT or lastLock))
if isLarge then
  -- Unlike MGET, this fails on a key of another type, and under an ACL without GETRANGE.
  local fine, start = pcall(call, 'GETRANGE', keys[RECEIPT], '0', REPLY_HEADER_SIZE - 1)
  values[RECEIPT] = fine and start or call('MGET', keys[RECEIPT])[1]
end
--@end
--@if not BATCH and LOCKS
local values = call('MGET', spread(keys, 1, lastLock))
--@end
--@if not BATCH and not LOCKS
local values = call('MGET', keys[LOCK_INDEX], keys[RECEIPT]
  --@each
  , keys[RECEIPT + NTH]
  --@again
)
--@end

-- A batch whose reply was lost is sent again, perhaps long after the caller has stopped waiting.
local receipt, receiptAt = values[RECEIPT], 0
if receipt and #receipt >= REPLY_HEADER_SIZE then
  local answered
  answered, receiptAt = unpack(REPLY_HEADER, receipt)
  if answered == serial then return call('MGET', keys[RECEIPT])[1] end
end
-- A receipt lives to the end of the half minute after the one in which it was written.
local receiptExpiresAt = receiptAt - receiptAt % RECEIPT_MS + 2 * RECEIPT_MS

--@if not BATCH
-- So its time to live tells the time, for less than TIME costs. Someone may have moved its expiry, so that counts only
-- if the sender expects the same, within the round trip to a Redis nearby: see `#expectedTime` in encoder.ts.
expected = expected + 2 * expectedHigh
if expected > 0 and receiptAt > 0 then now = receiptExpiresAt - call('PTTL', keys[RECEIPT]) end
if not (now and now >= expected and now <= expected + CLOCK_SLACK_MS) then
  --@include decide/clock.lua
end
--@end
if now > deadline then return pack(REPLY_HEADER, serial, now) end
local latestExpiry = now + MAX_LIFE_MS

--@if not LOCKS
-- This batch came without locks, since its sender knew of none under its rules.
local lockIndex = values[LOCK_INDEX]
if lockIndex and #lockIndex == LOCK_INDEX_SIZE then
  for from = firstTerms, #batch, TERMS_SIZE do
    if unpack('>I6', lockIndex, 1 + 6 * unpack('B', batch, from)) > now then
      return pack(REPLY_HEADER, serial, now) .. '!'
    end
  end
end
--@end

-- Keys take turns to have their expiry looked at: see decide/check.lua.
local turn = serial % TURNS

--@include decide/numbers.lua
--@include decide/algorithms.lua
--@include decide/judge.lua
--@include decide/adjust.lua
--@include decide/values.lua

--@if SETS
-- Sets are written as the batch goes, and at maxmemory Redis checks only a script's first write.
call('SET', keys[RECEIPT], '', 'PXAT', text(receiptUntil))
--@end

--@if BATCH
--@include decide/batch.lua
--@else
--@include decide/request.lua
saveReceipt(reply)
--@end
return reply

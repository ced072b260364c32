-- Reads the terms at `from` into the variables of decide/terms.lua. They are the batch's `termsNumber`th.

--@if WIDE_TERMS
local place, algorithm, termsFlags, windowLow, windowHigh, limitLow, limitHigh, costLow, costHigh, burstLow, burstHigh =
  unpack(WIDE_FORMAT, batch, from)
cost = costLow + 2 * costHigh
limit = limitLow + 2 * limitHigh
burst = burstLow + 2 * burstHigh
--@else
local place, algorithm, termsFlags, windowLow, windowHigh, limitLow, limitHigh, smallCost = unpack(NARROW_FORMAT, batch, from)
cost = smallCost
limit = limitLow + 2 * limitHigh
burst = limit
--@end
windowMs = windowLow + 2 * windowHigh
flags = termsFlags
queues = algorithm == LEAKY_BUCKET --@if LEAKY_BUCKET
-- Redis drops a key at a multiple of this, so that most charges need not move its expiry.
grainMs = windowMs >= 60 and (windowMs - windowMs % 60) / 60 or 1
take = takes[algorithm] --@if MIXED
give = gives[algorithm] --@if MIXED and ADJUSTS
maxDelayMs = numberIn(batch, from + MAX_DELAY_AT) --@if TOKEN_BUCKET or LEAKY_BUCKET
--@if FIXED_WINDOW and WIDE_TERMS
if windowMs >= LEAST_PERIOD_END then grainMs = 1 end
nextPeriodEndsAt = numberIn(batch, from + NEXT_PERIOD_AT) --@if LONG_TERMS
--@end
--@if ADJUSTS
chargedAt = numberIn(batch, from + RECEIPT_AT)
chargeId = numberIn(batch, from + RECEIPT_AT + NUMBER_SIZE)
chargedGeneration = batch:byte(from + RECEIPT_AT + 2 * NUMBER_SIZE)
--@end
lockPlace, locksWhenFull, details = place, flags % NEEDS_ROOM >= LOCKS_WHEN_FULL, ARGV[1 + termsNumber] --@if LOCKS

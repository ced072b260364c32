-- Reads the terms at `from` into the variables of decide/terms.lua. The batch numbers them from 0, as `termsNumber`.

local place, algorithm --@if not UNROLLED or LOCKS or MIXED or WIDE_TERMS
--@if SEVERAL and not UNROLLED
-- The rules of a request take turns, and unpacking their terms anew each time was a twentieth of the batch.
local known = unpacked[termsNumber + 1]
if known then
  place = known[1] --@if LOCKS
  algorithm = known[2] --@if MIXED or LEAKY_BUCKET
  flags = known[3] --@if LOCKS or WIDE_TERMS
  windowMs = known[4]
  limit = known[5]
  cost = known[6]
  burst = known[7] --@if WIDE_TERMS
  grainMs = known[8]
else
--@end
  --@if WIDE_TERMS
  local windowHigh, limitHigh, costHigh, burstHigh
  place, algorithm, flags, windowMs, windowHigh, limit, limitHigh, cost, costHigh, burst, burstHigh = unpack(WIDE_FORMAT, batch, from)
  limit = limit + 2 * limitHigh
  cost = cost + 2 * costHigh
  burst = burst + 2 * burstHigh
  windowMs = windowMs + 2 * windowHigh
  --@else
  place, algorithm, flags = batch:byte(from, from + FLAGS_AT) --@if LOCKS or MIXED
  --@if not UNROLLED
  windowMs, limit, cost = unpack(NARROW_FORMAT, batch, from)
  windowMs = windowMs % NARROW_MODULUS
  limit = limit % NARROW_MODULUS
  --@else
  windowMs = windowFieldNTH % NARROW_MODULUS
  limit = limitFieldNTH % NARROW_MODULUS
  cost = costNTH
  --@end
  --@end
  -- Redis drops a key at a multiple of this, so that most charges need not move its expiry.
  grainMs = windowMs < SLICES and 1 or (windowMs - windowMs % SLICES) / SLICES
--@if SEVERAL and not UNROLLED
  -- Terms that all requests share come with the first. Later ones are mostly one caller's own.
  if first == FIRST then unpacked[termsNumber + 1] = { place, algorithm, flags, windowMs, limit, cost, burst, grainMs } end
end
--@end
queues = algorithm == LEAKY_BUCKET --@if LEAKY_BUCKET
--@if WIDE_TERMS
capacity = queues and burst + 1 or burst
never = limit == 0 or cost > capacity
canCharge = cost > 0 and not never
needed = never and 0 or flags >= NEEDS_ROOM and 1 or cost
--@else
burst = limit --@if TOKEN_BUCKET
capacity = limit
--@end
--@if MIXED
longFormat = algorithm == ROLLING_WINDOW and ROLLING_STATE or BUCKET_STATE
longSize = algorithm == ROLLING_WINDOW and ROLLING_STATE_SIZE or BUCKET_STATE_SIZE
--@end
take = takes[algorithm] --@if MIXED
give = gives[algorithm] --@if MIXED and ADJUSTS
--@if TOKEN_BUCKET or LEAKY_BUCKET
-- A limit of 0 charges nothing, but may still look at a level.
rate = limit > 0 and limit or 1
--@end
maxDelayMs = numberIn(batch, from + MAX_DELAY_AT) --@if LEAKY_BUCKET
--@if FIXED_WINDOW and WIDE_TERMS
if windowMs >= LEAST_PERIOD_END then grainMs = 1 end
nextPeriodEndsAt = numberIn(batch, from + NEXT_PERIOD_AT) --@if LONG_TERMS
--@end
--@if ADJUSTS
chargedAt = numberIn(batch, from + RECEIPT_AT)
chargeId = numberIn(batch, from + RECEIPT_AT + NUMBER_SIZE)
chargedGeneration = batch:byte(from + RECEIPT_AT + 2 * NUMBER_SIZE)
--@end
lockPlace, locksWhenFull, details = place, flags % NEEDS_ROOM >= LOCKS_WHEN_FULL, ARGV[2 + termsNumber] --@if LOCKS

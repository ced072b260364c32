-- The terms of the check in hand. decide/read-terms.lua sets them, and the other files read them.
-- They are plain variables because a table for each counter costs a lone check a twentieth of its time.

-- Narrow terms set `burst` only for a token bucket, and `flags` only under LOCKS or MIXED.
local windowMs, cost, limit, burst, flags, queues, grainMs
-- The twin of `capacityOf` in src/core/check.ts.
local capacity
-- What follows from those: whether the cost is more than the rule can ever hold, whether there is anything to charge,
-- and how much room the check needs. Narrow terms leave no doubt of these.
local never, canCharge, needed --@if WIDE_TERMS
-- What every value written for this key starts with: see `generation` in src/core/algorithms/algorithm.ts.
local generation
-- The four fields after the head, in the longer states of a rolling window and a bucket. They are unpacked with it.
local field1, field2, field3, field4
local longFormat, longSize = ROLLING_STATE, ROLLING_STATE_SIZE --@if ROLLING_WINDOW
local longFormat, longSize = BUCKET_STATE, BUCKET_STATE_SIZE --@if not ROLLING_WINDOW
-- `take` sets this if the state that it returns is only a new start for the old one, whose rest is unchanged.
local keepsRest --@if ROLLING_WINDOW
local set --@if SETS
local rate --@if TOKEN_BUCKET or LEAKY_BUCKET
local maxDelayMs --@if LEAKY_BUCKET
-- Under a calendar, `windowMs` is the end of the present period, and this is the end of the next.
local nextPeriodEndsAt --@if FIXED_WINDOW and LONG_TERMS
-- The charge that a refund or a renewal speaks of.
local chargedAt, chargeId, chargedGeneration --@if ADJUSTS
-- The rule's place in the lock index, and the argument that has its lockout steps and the client's shown key.
local lockPlace, locksWhenFull, details --@if LOCKS

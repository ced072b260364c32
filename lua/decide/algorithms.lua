-- Each algorithm defines `take` and `give`, the twins of those in src/core/algorithms.
-- Both get a live state with the expiry and the count from its head, or else nil and a count of 0. They read decide/terms.lua.
--
-- take(state, expiresAt, count, amount, patienceMs, renews)
--   returns waitMs, used, remaining, resetMs; and if it charged, the new state, its expiry and the charge's id.
--   The wait of a charge is its delay in a queue. Without a charge, a queue gives that delay as an eighth result.
--   It never charges under LOOK: `judge` lets pass whatever was charged
-- give(state, expiresAt, count, amount)
--   returns the new state and its expiry ('' and 0 if nothing is left), or nothing if there was nothing to give back
local take --@if MIXED
local give --@if ADJUSTS
local takes = {} --@if MIXED
local gives = {} --@if MIXED and ADJUSTS

--@if ROLLING_WINDOW
do --@if MIXED
  --@include algorithms/rolling-window.lua
  takes[ROLLING_WINDOW] = take --@if MIXED
  gives[ROLLING_WINDOW] = give --@if MIXED and ADJUSTS
end --@if MIXED
--@end
--@if FIXED_WINDOW
do --@if MIXED
  --@include algorithms/fixed-window.lua
  takes[FIXED_WINDOW] = take --@if MIXED
  gives[FIXED_WINDOW] = give --@if MIXED and ADJUSTS
end --@if MIXED
--@end
--@if SLIDING_LOG
do --@if MIXED
  --@include algorithms/sliding-log.lua
  takes[SLIDING_LOG] = take --@if MIXED
  gives[SLIDING_LOG] = give --@if MIXED and ADJUSTS
end --@if MIXED
--@end
--@if SLIDING_COUNTER
do --@if MIXED
  --@include algorithms/sliding-counter.lua
  takes[SLIDING_COUNTER] = take --@if MIXED
  gives[SLIDING_COUNTER] = give --@if MIXED and ADJUSTS
end --@if MIXED
--@end
--@if TOKEN_BUCKET or LEAKY_BUCKET
do --@if MIXED
  --@include algorithms/bucket.lua
  takes[TOKEN_BUCKET], takes[LEAKY_BUCKET] = take, take --@if MIXED
  gives[TOKEN_BUCKET], gives[LEAKY_BUCKET] = give, give --@if MIXED and ADJUSTS
end --@if MIXED
--@end
--@if CONCURRENCY
do --@if MIXED
  --@include algorithms/concurrency.lua
  takes[CONCURRENCY] = take --@if MIXED
  gives[CONCURRENCY] = give --@if MIXED and ADJUSTS
end --@if MIXED
--@end

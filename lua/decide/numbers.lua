-- What the algorithms share.

-- A whole number that came in an argument.
--@inline
local function numberIn(argument, from)
  local low, high = unpack(NUMBER, argument, from)
  return low + 2 * high
end

-- A whole number as text. Left to itself, Redis may pass one on in exponent form.
local texts = {} --@if BATCH
--@inline --@if not SETS
local function text(number)
  --@if BATCH
  local known = texts[number] or ('%.0f'):format(number)
  texts[number] = known
  return known
  --@else
  return ('%.0f'):format(number)
  --@end
end

--@if SLIDING_COUNTER or TOKEN_BUCKET or LEAKY_BUCKET
-- (a × b + plus) ÷ c as a whole part and a remainder: the twin of src/core/algorithms/mul-div.ts.
local mulDivInParts
--@inline
local function mulDiv(a, b, plus, c)
  local sum = a * b + plus
  if sum >= 2 ^ 52 then
    local whole, rest = mulDivInParts(a, b, plus, c)
    return whole, rest
  end
  local rest = sum % c
  return (sum - rest) / c, rest
end

-- For a product that a float cannot hold exactly.
function mulDivInParts(a, b, plus, c)
  local digit = b % 1024
  local highWhole, highRest = mulDiv(a, (b - digit) / 1024, 0, c)
  local sum = highRest * 1024 + a * digit + plus
  return highWhole * 1024 + math.floor(sum / c), sum % c
end
--@end

--@if SETS
-- Removes a bounded number of the `dead` entries at the front of the set, and returns how many are left.
local function prune(dead)
  if dead == 0 then return 0 end
  return dead - call('ZREMRANGEBYRANK', set, '0', text(math.min(dead, 32) - 1))
end
--@end

-- What the algorithms share.

-- Redis may pass a Lua number in exponent form, and formats it slowly. A batch needs few distinct ones.
local texts = {}
local function text(number)
  local known = texts[number] or string.format('%.0f', number)
  texts[number] = known
  return known
end

local function mulDiv(a, b, plus, c)
  local sum = a * b + plus
  if sum < 2 ^ 52 then
    local rest = sum % c
    return (sum - rest) / c, rest
  end
  local digit = b % 1024
  local highWhole, highRest = mulDiv(a, (b - digit) / 1024, 0, c)
  sum = highRest * 1024 + a * digit + plus
  return highWhole * 1024 + floor(sum / c), sum % c
end

-- Removes a bounded number of the `dead` entries at the front of a set, and returns how many are left.
local function prune(set, dead)
  if dead == 0 then return 0 end
  return dead - call('ZREMRANGEBYRANK', set, '0', text(min(dead, 32) - 1))
end

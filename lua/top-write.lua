-- Adds one server's rejections under one rule to this minute's tally.
--
-- KEYS  the tally (a sorted set), the catalog of rules (a hash)
-- ARGV  how long both live in ms, how many keys a tally keeps, the rule's id and description,
--       then a count and a client key, repeated
local tally, catalog, lifeMs = KEYS[1], KEYS[2], ARGV[1]

for key, kind in pairs({ [tally] = 'zset', [catalog] = 'hash' }) do
  local found = redis.call('TYPE', key).ok
  if found ~= kind and found ~= 'none' then redis.call('UNLINK', key) end
end

redis.call('HSET', catalog, ARGV[3], ARGV[4])
for i = 5, #ARGV, 2 do redis.call('ZINCRBY', tally, ARGV[i], ARGV[i + 1]) end
redis.call('ZREMRANGEBYRANK', tally, '0', '-' .. (ARGV[2] + 1))
redis.call('PEXPIRE', tally, lifeMs)
redis.call('PEXPIRE', catalog, lifeMs)

-- Reads a tally or a catalog.
--
-- KEYS     a tally (a sorted set) or a catalog (a hash)
-- Returns  a flat list: client key and count, or a rule's id and description; empty for anything else
local kind = redis.call('TYPE', KEYS[1]).ok
if kind == 'zset' then return redis.call('ZRANGE', KEYS[1], '0', '-1', 'WITHSCORES') end
if kind == 'hash' then return redis.call('HGETALL', KEYS[1]) end
return {}

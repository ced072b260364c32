-- Puts rules into the catalog, or keeps them there for longer, and drops some that have expired.
--
-- KEYS     the descriptions (a hash), their expiries (a sorted set), a mark that a server has lately added this
--          whole list of rules, and a key to tell the time with
-- ARGV     how long to set the mark for in ms, or 0; HSET, or HSETNX to keep the descriptions that are there; then a
--          rule's id, its life in ms and its description, repeated
-- Returns  1 if the mark was there, else 0; then the ids that are new
local descriptions, expiries, mark, clock = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local function text(number) return ('%.0f'):format(number) end

-- Some servers refuse TIME in a script.
redis.call('SET', clock, '', 'PXAT', '100000000000000')
local now = 100000000000000 - redis.call('PTTL', clock)
redis.call('UNLINK', clock)

-- If one of the two was evicted or overwritten, the other is of no use.
if redis.call('TYPE', descriptions).ok ~= 'hash' or redis.call('TYPE', expiries).ok ~= 'zset' then
  redis.call('UNLINK', descriptions, expiries, mark)
end
local expired = redis.call('ZRANGEBYSCORE', expiries, '-inf', text(now), 'LIMIT', '0', '100')
if #expired > 0 then
  redis.call('ZREM', expiries, unpack(expired))
  redis.call('HDEL', descriptions, unpack(expired))
end

local reply = { redis.call('EXISTS', mark) }
for i = 3, #ARGV, 3 do
  local id = ARGV[i]
  redis.call('ZADD', expiries, 'GT', text(now + ARGV[i + 1]), id)
  if redis.call(ARGV[2], descriptions, id, text(now) .. ' ' .. ARGV[i + 2]) == 1 then reply[#reply + 1] = id end
end
if ARGV[1] ~= '0' then redis.call('SET', mark, '', 'PX', ARGV[1]) end

local latest = text(tonumber(redis.call('ZRANGE', expiries, '-1', '-1', 'WITHSCORES')[2]))
redis.call('PEXPIREAT', descriptions, latest)
redis.call('PEXPIREAT', expiries, latest)
return reply

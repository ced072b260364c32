-- Reads a page of the catalog.
--
-- KEYS     the descriptions (a hash), their expiries (a sorted set)
-- ARGV     a cursor
-- Returns  the next cursor; then for each rule its id, the ms since it was added, and its description
local descriptions, expiries = KEYS[1], KEYS[2]
if redis.call('TYPE', descriptions).ok ~= 'hash' or redis.call('TYPE', expiries).ok ~= 'zset' then return { '0' } end

-- The keys expire with their last rule, which tells the time.
local now = redis.call('ZRANGE', expiries, '-1', '-1', 'WITHSCORES')[2] - redis.call('PTTL', expiries)
local cursor, found = unpack(redis.call('HSCAN', descriptions, ARGV[1], 'COUNT', '50'))
local reply = { cursor }
for i = 1, #found, 2 do
  local addedAt, from = found[i + 1]:match('^(%d+) ()')
  if addedAt and (tonumber(redis.call('ZSCORE', expiries, found[i])) or 0) > now then
    reply[#reply + 1] = found[i]
    reply[#reply + 1] = now - addedAt
    reply[#reply + 1] = found[i + 1]:sub(from)
  end
end
return reply

-- Takes one step of a scan of the server that holds KEYS[1].
--
-- KEYS     any key of ours on that server
-- ARGV     that key as we named it, a cursor, a pattern, and how many keys to look at
-- Returns  the next cursor, and then the keys that match, as we named them
--
-- A client's `keyPrefix` goes before KEYS but not before ARGV, so the difference between the two gives it.
local keyPrefix = KEYS[1]:sub(1, #KEYS[1] - #ARGV[1])
local pattern = keyPrefix:gsub('[%*%?%[%]\\]', '\\%0') .. ARGV[3]
local cursor, keys = unpack(redis.call('SCAN', ARGV[2], 'MATCH', pattern, 'COUNT', ARGV[4]))
local reply = { cursor }
for i, key in ipairs(keys) do reply[i + 1] = key:sub(#keyPrefix + 1) end
return reply

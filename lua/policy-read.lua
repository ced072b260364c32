-- Reads the published policy, unless the caller has it already.
--
-- KEYS     the policy (a hash)
-- ARGV     the digest that the caller has
-- Returns  nothing if none is published; else the digest and version, and the document if it is new
local current = redis.call('HMGET', KEYS[1], 'digest', 'version')
if not (current[1] and current[2]) then return {} end
if current[1] ~= ARGV[1] then current[3] = redis.call('HGET', KEYS[1], 'document') or '' end
return current

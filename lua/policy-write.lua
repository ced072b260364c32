-- Publishes a policy. The same document again keeps its version, so a resent command is harmless.
--
-- KEYS     the policy (a hash)
-- ARGV     the document's digest, the document
-- Returns  the version, as text
local key, digest = KEYS[1], ARGV[1]
local current = redis.call('HMGET', key, 'digest', 'version')
if current[1] == digest and current[2] then return current[2] end

local version = string.format('%.0f', (tonumber(current[2]) or 0) + 1)
redis.call('HSET', key, 'format', '1', 'version', version, 'digest', digest, 'document', ARGV[2])
return version

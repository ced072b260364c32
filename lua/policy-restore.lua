-- Puts back a policy that Redis has lost. It never replaces one that was published since, but it does replace an
-- older one that a process which had missed a change put back.
--
-- KEYS     the policy (a hash)
-- ARGV     the document's digest, the document, its version
-- Returns  '1' if it wrote the policy, else nothing
local key, digest, version = KEYS[1], ARGV[1], ARGV[3]
local current = redis.call('HMGET', key, 'digest', 'version', 'restored')
if current[1] and current[2] then
  if current[3] ~= current[1] or (tonumber(current[2]) or 0) >= tonumber(version) then return {} end
end

redis.call('HSET', key, 'format', '1', 'version', version, 'digest', digest, 'document', ARGV[2], 'restored', digest)
return '1'

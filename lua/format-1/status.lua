-- Lets one server at a time scan for format 1, and tell the others what is left of it.
--
-- KEYS     the status, which lists what is left; the lease, which names the server whose turn it is
-- ARGV     'read', 'doubt' (drop the status), 'claim' or 'publish'; this server's name; the list to publish
-- Returns  the status, or '?' if there is none; and whether it is this server's turn
local LEASE_MS = '5000'
local HOUR_MS, MONTH_MS = '3600000', '2592000000'
local action, server, list = ARGV[1], ARGV[2], ARGV[3]

if action == 'doubt' then redis.call('UNLINK', KEYS[1]) end
local status, holder = unpack(redis.call('MGET', KEYS[1], KEYS[2]))
if action == 'read' and status == '' then
  redis.call('PEXPIRE', KEYS[1], MONTH_MS)
elseif action == 'claim' and (not holder or holder == server) then
  holder = server
  redis.call('SET', KEYS[2], server, 'PX', LEASE_MS)
elseif action == 'publish' then
  -- What is left expires in the end, so somebody has to look again.
  redis.call('SET', KEYS[1], list, 'PX', list == '' and MONTH_MS or HOUR_MS)
  if holder == server then redis.call('UNLINK', KEYS[2]) end
end
return { status or '?', holder == server and 'yes' or 'no' }

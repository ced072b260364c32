-- Says what the keys that a scan found hold. docs/storage.md has the layouts.
--
-- KEYS     the lock index, which only leads to the right server; some states; some locks
-- ARGV     how many states there are
-- Returns  for each state and lock: for how many more ms it locks its client out, or -1 if it holds nothing; and
--          the client key to show, if it has one
local reply = {}
for i, value in ipairs(redis.call('MGET', unpack(KEYS, 2))) do
  local blockedMs, shownKey = -1, ''
  if i <= tonumber(ARGV[1]) then
    if value and #value > 0 and value:byte() < GENERATIONS then blockedMs = 0 end
  elseif value and #value >= LOCK_SIZE then
    local expiresAt, endsAt = struct.unpack(LOCK, value)
    blockedMs = math.max(0, redis.call('PTTL', KEYS[i + 1]) - (expiresAt - endsAt))
    shownKey = value:sub(LOCK_SIZE + 1)
  end
  reply[2 * i - 1], reply[2 * i] = blockedMs, shownKey
end
return reply

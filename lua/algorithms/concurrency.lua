-- State: generation, expiresAt (when the last slot lapses), lastId.
-- The slots are in the sorted set `set`: a member is an id, scored by when it lapses.
local SLOTS, SLOT = '>BI6I7', '>I7'

--@inline --@if not MIXED
function take(state, _, _, amount, patienceMs, renews)
  local _, expiresAt, lastId, size, dead = nil, now, 0, 0, 0
  if state then
    _, expiresAt, lastId = unpack(SLOTS, state)
    size = call('ZCARD', set)
    dead = size > 0 and call('ZCOUNT', set, '-inf', text(now)) or 0
  end
  local used, waitMs = size - dead, 0
  if used + amount > limit then
    local rank = text(size + amount - limit - 1)
    waitMs = call('ZRANGE', set, rank, rank, 'WITHSCORES')[2] - now
  end
  if waitMs > patienceMs then return waitMs, used, limit - used, used > 0 and expiresAt - now or 0 end

  local slot = renews or math.max(lastId + 1, now * 1000)
  lastId, expiresAt = math.max(lastId, slot), math.max(expiresAt, now + windowMs)
  if not state then call('UNLINK', set) end
  prune(dead)
  used = used + call('ZADD', set, text(expiresAt), pack(SLOT, slot))
  call('PEXPIREAT', set, text(expiresAt))
  return 0, used, limit - used, expiresAt - now, pack(SLOTS, generation, expiresAt, lastId), expiresAt, slot
end

--@if ADJUSTS
function give(state, expiresAt)
  if call('ZREM', set, pack(SLOT, chargeId)) == 1 then return state, expiresAt end
end
--@end

-- State: kind, expiresAt (when the last slot lapses), lastMark.
-- The slots are in the sorted set `terms.set`: a member is a mark, scored by when it lapses.
local SLOTS, SLOT = '>BI6I7', '>I7'

local function take(state, _, _, terms, cost, mode)
  local set, limit = terms.set, terms.limit
  local _, expiresAt, lastMark, size, dead = nil, now, 0, 0, 0
  if state then
    _, expiresAt, lastMark = unpack(SLOTS, state)
    size = call('ZCARD', set)
    dead = size > 0 and call('ZCOUNT', set, '-inf', text(now)) or 0
  end
  local used, waitMs = size - dead, 0
  if used + cost > limit then
    local rank = text(size + cost - limit - 1)
    waitMs = call('ZRANGE', set, rank, rank, 'WITHSCORES')[2] - now
  end
  if waitMs > mode then return waitMs, limit - used, used > 0 and expiresAt - now or 0 end

  local slot = terms.mark ~= 0 and terms.mark or max(lastMark + 1, now * 1000)
  local member = pack(SLOT, slot)
  lastMark, expiresAt = max(lastMark, slot), max(expiresAt, now + terms.windowMs)
  if not state then call('UNLINK', set) end
  prune(set, dead)
  used = used + call('ZADD', set, text(expiresAt), member)
  call('PEXPIREAT', set, text(expiresAt))
  return 0, limit - used, expiresAt - now, pack(SLOTS, STATE, expiresAt, lastMark), expiresAt, slot
end

local function give(state, expiresAt, _, terms)
  if call('ZREM', terms.set, pack(SLOT, terms.mark)) == 1 then return state, expiresAt end
end

return take, give

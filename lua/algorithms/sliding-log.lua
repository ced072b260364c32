-- State: kind, expiresAt (the newest entry's time + window), used, total, dead, oldestAt.
-- The entries are in the sorted set `terms.set`, scored by time; a member is (time, running total).
local LOG, ENTRY = '>BI6I5I6I4I6', '>I6I6'
local WRAP = 2 ^ 48
local MAX_REWRITE = 64

local function entryAt(set, rank)
  return unpack(ENTRY, call('ZRANGE', set, text(rank), text(rank))[1])
end

local function chargedAfter(set, rank, total)
  local _, sum = entryAt(set, rank)
  return (total - sum) % WRAP
end

local function load(state, set, windowMs)
  if not state then return 0, 0 end
  local _, expiresAt, used, total, dead, oldestAt = unpack(LOG, state)
  if oldestAt + windowMs <= now then
    dead = call('ZCOUNT', set, '-inf', text(now - windowMs))
    used = min(used, chargedAfter(set, dead - 1, total))
    oldestAt = used > 0 and entryAt(set, dead)
  end
  return used, dead, total, oldestAt, expiresAt - windowMs
end

local function take(state, _, _, terms, cost, mode)
  local set, limit, windowMs = terms.set, terms.limit, terms.windowMs
  local used, dead, total, oldestAt, newestAt = load(state, set, windowMs)
  local waitMs = 0
  if used > 0 and used + cost > limit then
    local low, high = dead, call('ZCARD', set) - 1
    while low < high do
      local middle = floor((low + high) / 2)
      if chargedAfter(set, middle, total) <= limit - cost then high = middle else low = middle + 1 end
    end
    waitMs = entryAt(set, low) + windowMs - now
  end
  if waitMs > mode then
    return waitMs, limit - used, used > 0 and oldestAt + windowMs - now or 0
  end

  local at = used > 0 and newestAt > now and newestAt or now
  if used == 0 then
    call('UNLINK', set)
    dead, total, oldestAt = 0, 0, at
  elseif at == newestAt then
    call('ZREM', set, pack(ENTRY, at, total))
  end
  local added = used + cost > MAX_COUNT and MAX_COUNT - used or cost
  used, total = used + added, (total + added) % WRAP
  call('ZADD', set, text(at), pack(ENTRY, at, total))
  call('PEXPIREAT', set, text(at + windowMs))
  dead = prune(set, dead)
  local charged = pack(LOG, STATE, at + windowMs, used, total, dead, oldestAt)
  return 0, limit - used, oldestAt + windowMs - now, charged, at + windowMs, at
end

local function give(state, _, _, terms, amount)
  local set, mark, windowMs = terms.set, terms.mark, terms.windowMs
  local used, dead, total, oldestAt, newestAt = load(state, set, windowMs)
  local own = call('ZCOUNT', set, '-inf', text(mark - 1))
  if own < dead then return end
  local entries = call('ZRANGE', set, text(own), text(own + MAX_REWRITE))
  if #entries == 0 or unpack(ENTRY, entries[1]) ~= mark then return end
  local count = (own > dead and min(used, chargedAfter(set, own - 1, total)) or used) - chargedAfter(set, own, total)
  local given = min(amount, count)
  if given <= 0 then return end

  used = used - given
  if used == 0 then return state, 0 end
  if #entries <= MAX_REWRITE then
    total = (total - given) % WRAP
    local rewritten = {}
    for i = given == count and 2 or 1, #entries do
      local at, sum = unpack(ENTRY, entries[i])
      rewritten[#rewritten + 1] = text(at)
      rewritten[#rewritten + 1] = pack(ENTRY, at, (sum - given) % WRAP)
    end
    call('ZREMRANGEBYRANK', set, text(own), '-1')
    if #rewritten > 0 then call('ZADD', set, spread(rewritten)) end
    call('PEXPIREAT', set, text(newestAt + windowMs))
    oldestAt = entryAt(set, dead)
  end
  return pack(LOG, STATE, newestAt + windowMs, used, total, dead, oldestAt), newestAt + windowMs
end

return take, give

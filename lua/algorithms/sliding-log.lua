-- State: generation, expiresAt (the newest entry's time + window), used, total, dead, oldestAt.
-- The entries are in the sorted set `set`, scored by time; a member is (time, running total).
local LOG, ENTRY = '>BI6I5I6I4I6', '>I6I6'

local function entryAt(rank)
  return unpack(ENTRY, call('ZRANGE', set, text(rank), text(rank))[1])
end

local function chargedAfter(rank, total)
  local _, sum = entryAt(rank)
  return (total - sum) % LOG_WRAP
end

local function load(state)
  if not state then return 0, 0 end
  local _, expiresAt, used, total, dead, oldestAt = unpack(LOG, state)
  if oldestAt + windowMs <= now then
    dead = call('ZCOUNT', set, '-inf', text(now - windowMs))
    used = math.min(used, chargedAfter(dead - 1, total))
    oldestAt = used > 0 and entryAt(dead)
  end
  return used, dead, total, oldestAt, expiresAt - windowMs
end

--@inline --@if not MIXED
function take(state, _, _, amount, patienceMs)
  local used, dead, total, oldestAt, newestAt = load(state)
  local waitMs = 0
  if used > 0 and used + amount > limit then
    local low, high = dead, call('ZCARD', set) - 1
    while low < high do
      local middle = math.floor((low + high) / 2)
      if chargedAfter(middle, total) <= limit - amount then high = middle else low = middle + 1 end
    end
    -- Only damage makes this negative, and then even LOOK would charge.
    waitMs = math.max(0, entryAt(low) + windowMs - now)
  end
  if waitMs > patienceMs then return waitMs, used, limit - used, used > 0 and oldestAt + windowMs - now or 0 end

  local at = used > 0 and newestAt > now and newestAt or now
  if used == 0 then
    call('UNLINK', set)
    dead, total, oldestAt = 0, 0, at
  elseif at == newestAt then
    call('ZREM', set, pack(ENTRY, at, total))
  end
  local added = used + amount > MAX_COUNT and MAX_COUNT - used or amount
  used, total = used + added, (total + added) % LOG_WRAP
  call('ZADD', set, text(at), pack(ENTRY, at, total))
  call('PEXPIREAT', set, text(at + windowMs))
  local charged = pack(LOG, generation, at + windowMs, used, total, prune(dead), oldestAt)
  return 0, used, limit - used, oldestAt + windowMs - now, charged, at + windowMs, at
end

--@if ADJUSTS
function give(state, _, _, amount)
  local used, dead, total, oldestAt, newestAt = load(state)
  local own = call('ZCOUNT', set, '-inf', text(chargeId - 1))
  if own < dead then return end
  local entries = call('ZRANGE', set, text(own), text(own + MAX_REWRITE))
  if #entries == 0 or unpack(ENTRY, entries[1]) ~= chargeId then return end
  local count = (own > dead and math.min(used, chargedAfter(own - 1, total)) or used) - chargedAfter(own, total)
  local given = math.min(amount, count)
  if given <= 0 then return end

  used = used - given
  if used == 0 then return '', 0 end
  if #entries <= MAX_REWRITE then
    total = (total - given) % LOG_WRAP
    local rewritten = {}
    for i = given == count and 2 or 1, #entries do
      local at, sum = unpack(ENTRY, entries[i])
      rewritten[#rewritten + 1] = text(at)
      rewritten[#rewritten + 1] = pack(ENTRY, at, (sum - given) % LOG_WRAP)
    end
    call('ZREMRANGEBYRANK', set, text(own), '-1')
    if #rewritten > 0 then call('ZADD', set, spread(rewritten)) end
    call('PEXPIREAT', set, text(newestAt + windowMs))
    oldestAt = entryAt(dead)
  end
  return pack(LOG, generation, newestAt + windowMs, used, total, dead, oldestAt), newestAt + windowMs
end
--@end

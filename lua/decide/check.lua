-- How one check is decided.

-- Overwriting in place takes half the time of a SET, but would not mend a key that has lost its expiry.
-- So only large batches do it, and they SET every fifteenth key, another each time.
local hurried = stateCount > 32

-- The values that the current request has replaced, in case a later check of it denies: slot, value, expiry.
local replaced, replacedCount = {}, 0
-- Whether a check of the current request has only looked, because a write to its set could not be undone.
local deferred = false

-- Runs one check, charging it if its request `passes` so far. `again` is the second time round.
-- Returns whether the request still passes, and whether this was its last check. It is one long function
-- because each call on this path costs Redis about 2% of a check.
local function run(index, passes, again)
  local from = HEADER_SIZE - CHECK_SIZE + 1 + index * CHECK_SIZE
  local last, op, slot, setSlot, counter, amounts = byte(batch, from, from + 5)
  local terms, state, kind, expiresAt, count, lock = counters[counter], values[slot]
  local takes = passes and op == CONSUME
  if amounts ~= terms.amounts then
    terms.amounts, terms.cost, terms.limit, terms.burst, terms.at, terms.mark =
      amounts, unpack(AMOUNTS, batch, position + (amounts - 1) * AMOUNTS_SIZE)
  end
  if setSlot > 0 then
    terms.set = keys[stateCount + 1 + setSlot]
    if takes and last == 0 and not again then takes, deferred = false, true end
  elseif again and passes then
    return
  end
  local cost, burst = terms.cost, terms.burst
  if state then
    if state ~= '' then kind, expiresAt, count = unpack(HEAD, state) end
    if kind ~= STATE or expiresAt <= now or expiresAt > now + MAX_LIFE_MS then
      state, expiresAt, count, lock = load(state)
    end
  end
  if op > PEEK then
    adjust(slot, terms, op, cost, state, expiresAt, count, lock)
    reply[index + 1] = pack(OUTCOME, FITS, 0, 0, 0, 0)
    return true, last == 1
  end

  local never = burst == 0 or (cost > burst and (cost > burst + 1 or not terms.queues))
  local locked = lock and lock.endsAt > now
  local mode = takes and cost > 0 and not locked and not never and TAKE or LOOK
  local waitMs, remaining, resetMs, charged, chargedUntil, mark, delayMs =
    terms.take(state, expiresAt, count, terms, never and 0 or cost, mode)

  local verdict = takes and CHARGED or FITS
  if charged then
    if last == 0 then
      replaced[replacedCount + 1], replaced[replacedCount + 2], replaced[replacedCount + 3] = slot, values[slot], expiries[slot]
      replacedCount = replacedCount + 3
    end
    if remaining <= 0 and terms.locksWhenFull then
      lock = strike(lock, terms, chargedUntil)
      resetMs = lock.endsAt - now
    end
    if lock then
      save(slot, terms, charged, chargedUntil, lock)
    else
      local grainMs = terms.grainMs
      local dropAt = chargedUntil + -chargedUntil % grainMs
      local inPlace = hurried and kind == STATE and state and #state == #charged and not expiries[slot]
        and dropAt == expiresAt + -expiresAt % grainMs and (slot + serial) % 15 > 0
      values[slot], expiries[slot] = charged, inPlace and IN_PLACE or dropAt
    end
  elseif never or locked or waitMs > 0 then
    if not never and not locked and op == CONSUME and terms.blockForMs then
      lock, locked = strike(lock, terms, expiresAt), true
      save(slot, terms, state, expiresAt, lock)
    end
    if never then
      verdict, delayMs = NEVER, 0
    elseif locked then
      resetMs = max(lock.endsAt - now, lock.full and 0 or waitMs)
      verdict, remaining, delayMs = BLOCKED, 0, resetMs
    else
      verdict, delayMs = LIMITED, waitMs
    end
    if op == CONSUME then heal(slot, terms) end
    passes = passes and terms.dryRun
  end
  reply[index + 1] = pack(OUTCOME, verdict, remaining, resetMs, delayMs or 0, mark or 0)
  return passes, last == 1
end

-- A damaged value or set starts again from nothing. A command that the ACL refuses is no damage.
local function recover(problem, index, passes, again)
  local message = type(problem) == 'table' and problem.err or problem
  if message:find("can't") or message:find('permission') then error(problem) end
  local slot, _, counter = unpack('xxBBB', batch, HEADER_SIZE - CHECK_SIZE + 1 + index * CHECK_SIZE)
  save(slot, counters[counter])
  return run(index, passes, again)
end

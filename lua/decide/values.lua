-- A stored value is a state, a lockout, or both. These read one, and prepare its replacement.

-- A value's live state, that state's expiry and count, and the lockout. What makes no sense counts as absent.
local function load(value)
  if value == '' then return end
  local kind, expiresAt, count = unpack(HEAD, value)
  if expiresAt <= now or expiresAt > now + MAX_LIFE_MS then return end
  if kind == STATE then return value, expiresAt, count end
  if kind ~= LOCKED then return end

  local _, _, forgetAt, endsAt, strikes, full = unpack(LOCK, value)
  local lock = forgetAt > now and { forgetAt = forgetAt, endsAt = endsAt, strikes = strikes, full = full == 1 }
  if lock and lock.full and endsAt <= now then
    lock.full = false
    return nil, nil, nil, lock
  end
  value, expiresAt, count = load(sub(value, LOCK_SIZE + 1))
  return value, expiresAt, count, lock
end

local function save(slot, terms, state, expiresAt, lock)
  if not state or expiresAt <= now then state, expiresAt = '', 0 end
  if lock then
    expiresAt = max(lock.forgetAt, expiresAt)
    state = pack(LOCK, LOCKED, expiresAt, lock.forgetAt, lock.endsAt, lock.strikes, lock.full and 1 or 0) .. state
  end
  values[slot], expiries[slot] = state, expiresAt + -expiresAt % terms.grainMs
end

local function strike(lock, terms, expiresAt)
  local steps = terms.blockForMs
  local strikes = min((lock and lock.strikes or 0) + 1, #steps + 1)
  local endsAt = now + steps[min(strikes, #steps)]
  local forgetAt = max(endsAt + (#steps > 1 and DAY_MS or 0), expiresAt)
  return { forgetAt = forgetAt, endsAt = endsAt, strikes = strikes, full = terms.locksWhenFull }
end

-- Charges set the expiry, so only a key that denies everything could stay without one.
local function heal(slot, terms)
  local expiresAt = not expiries[slot] and values[slot] and #values[slot] >= 12 and unpack('>xI6', values[slot])
  if not expiresAt then return end
  if call('PTTL', keys[slot]) == -1 then expiries[slot] = expiresAt + -expiresAt % terms.grainMs end
  if terms.set and call('PTTL', terms.set) == -1 then call('PEXPIREAT', terms.set, text(expiresAt)) end
end

local function adjust(slot, terms, op, amount, state, expiresAt, count, lock)
  if op == RESET then
    state, lock = nil, nil
    if terms.set then call('UNLINK', terms.set) end
  elseif op == BLOCK then
    lock = lock or { forgetAt = 0, endsAt = 0, strikes = 0 }
    lock.endsAt, lock.full = max(lock.endsAt, now + amount), false
    lock.forgetAt = max(lock.forgetAt, lock.endsAt)
  elseif op == CHARGE then
    state, expiresAt = select(4, terms.take(state, expiresAt, count, terms, amount, FORCE))
    if lock and lock.full then lock.forgetAt = max(lock.forgetAt, expiresAt) end
  else
    if state then state, expiresAt = terms.give(state, expiresAt, count, terms, amount) end
    if not state then return end
    if lock and lock.full then lock.endsAt, lock.strikes, lock.full = 0, lock.strikes - 1, false end
  end
  save(slot, terms, state, expiresAt, lock)
end

// The least that a decision costs in process, if it is made of the parts that both stores share: a check, an outcome
// and a receipt. It is one function, with no policy, lockout or eviction, and a window that never moves.

const SPECIAL = /[#%|~\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/u
const SLICES = 60

class Decision {
  #outcome

  constructor(subject, outcome) {
    const { check, used, remaining, resetMs } = outcome
    const { rule, limit } = check
    this.#outcome = outcome
    this.allowed = remaining >= 0
    this.subject = subject
    this.rule = rule
    this.limit = limit
    this.remaining = remaining
    this.resetMs = resetMs
    this.delayMs = 0
    this.degraded = false
    this.rules = [{ rule, allowed: remaining >= 0, used, limit, remaining, resetMs }]
  }

  get used() {
    return this.#outcome.used
  }
}

export function limiter({ limit, windowSeconds }) {
  const windowMs = windowSeconds * 1000
  const counter = { windowMs }
  const states = new Map()
  const sliceOf = (at) => Math.floor((at * SLICES) / windowMs)

  function call(subject) {
    subject.charCodeAt(0)
    const key = SPECIAL.test(subject) ? encodeURIComponent(subject) : subject
    const check = {
      counter,
      key,
      limit,
      burst: limit,
      cost: 1,
      needsRoom: false,
      calendar: undefined,
      rule: 'user',
    }
    const now = Date.now()
    let state = states.get(key)
    if (!state || state.expiresAt <= now) {
      state = { expiresAt: now + windowMs, used: 0, newest: 0 }
      states.set(key, state)
    }
    state.newest = sliceOf(now) === sliceOf(state.expiresAt - windowMs) ? state.newest + 1 : 1
    state.expiresAt = now + windowMs
    const used = ++state.used
    const receipt = { at: now, chargeId: now, generation: 0, settled: false }
    const remaining = limit - used
    const outcome = {
      check,
      verdict: 1,
      used,
      remaining,
      resetMs: windowMs,
      waitMs: 0,
      degraded: false,
      receipt,
    }
    return Promise.resolve(new Decision(subject, outcome))
  }

  return { call, allowed: ({ allowed }) => allowed, used: async (subject) => (await call(subject)).used - 1 }
}

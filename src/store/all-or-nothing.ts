import { CHARGED, type Check, FITS, type Pending, REFUND, type Store } from './store.js'

/** Runs `step` once `pending` is done: at once if it is already. */
export function after(pending: Pending, step: () => Pending): Pending {
  return pending ? pending.then(step) : step()
}

export function all(parts: readonly Pending[]): Pending {
  const waiting = parts.filter((part) => part !== undefined)
  return waiting.length > 1 ? Promise.all(waiting) : waiting[0]
}

/** For checks that could not be decided in one step: if one denies, gives back what the others were charged. */
export function undoIfDenied(store: Store, checks: readonly Check[]): undefined {
  if (!checks.some((check) => check.denies)) return
  for (const check of checks) {
    if (check.verdict !== CHARGED) continue
    check.verdict = FITS
    check.remaining += check.cost
    if (check.cost > 0) void store.decide([check.followUp(REFUND, check.cost)])
  }
}

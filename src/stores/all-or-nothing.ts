import { CHARGED, type Check, FITS, REFUND, type Store } from '../core/store.js'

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

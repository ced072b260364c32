import { invalid } from '../base/errors.js'
import { isThenable } from '../base/synchronous.js'
import { isMapping, isWholeNumber, within } from '../base/validation.js'

/**
 * A number is for the rules without a `unit`. An object is for those with one, and charges the others 1.
 * @example { tokens: 4000 }
 */
export type Cost = number | Readonly<Record<string, number | undefined>>

const AMOUNT_FIX = 'use a whole number from 0 to 10^12'

/** `units` are those that may be named, or undefined while the policy is unknown. `place` is for errors. */
export function requireCost(cost: unknown, units: ReadonlySet<string> | undefined, place = 'cost'): Cost {
  if (isWholeNumber(cost)) return cost
  if (!isMapping(cost) || isThenable(cost)) throw invalid(place, cost, AMOUNT_FIX)
  for (const unit in cost) {
    const amount = cost[unit]
    if (units && !units.has(unit)) {
      const known =
        units.size > 0 ? `use one of ${[...units].join(', ')}` : 'give one a `unit`, or use a number'
      throw invalid(within(place, unit), amount, `no rule counts that unit; ${known}`)
    }
    if (amount !== undefined && !isWholeNumber(amount)) throw invalid(within(place, unit), amount, AMOUNT_FIX)
  }
  return cost as Cost
}

/** What a cost says to a rule with this unit, or with none. Undefined if it says nothing. */
export function amountIn(cost: Cost, unit: string | undefined): number | undefined {
  if (typeof cost === 'number') return unit === undefined ? cost : undefined
  return unit !== undefined && Object.hasOwn(cost, unit) ? cost[unit] : undefined
}

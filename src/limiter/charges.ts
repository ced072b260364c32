import { invalid } from '../base/errors.js'
import { after, all, type Eventually } from '../base/eventually.js'
import { type Adjusted, refundOf } from '../core/adjustment.js'
import { CHARGED, type Outcome, type Settlement } from '../core/outcome.js'
import type { Store } from '../core/store.js'
import type { Subject } from '../core/subject.js'
import type { CompiledPolicy } from '../policy/compile.js'
import { amountIn, type Cost } from '../policy/cost.js'
import type { Context } from '../policy/counter.js'
import { type CompiledRule, ruleOf } from '../policy/rule.js'
import type { Events } from './events.js'
import { notify } from './thresholds.js'

const MAX_RENEW_MS = 60_000

export const isSlot = ({ check }: Outcome) => check.counter.traits.family === 'slots'

function settlementOf(charge: Outcome): Settlement {
  charge.settlement ??= { isDone: false }
  return charge.settlement
}

const takesNumber = ({ unit, fixedCost }: CompiledRule) => unit === undefined && fixedCost === undefined

/** Where only units are counted, a plain number would settle nothing, and the usage would go unbilled. */
export function requireNumberFits(
  amount: number,
  outcomes: readonly Outcome[],
  policy: CompiledPolicy,
): void {
  if (policy.units.size === 0) return
  const rules = outcomes.map(ruleOf)
  const unit = rules.find((rule) => rule.unit !== undefined)?.unit
  if (unit === undefined || rules.some(takesNumber) || policy.rules.some(takesNumber)) return
  throw invalid('actualCost', amount, `the rules count in units; name one, as in { ${unit}: ${amount} }`)
}

/** What happens to a limiter's charges after their decision: settling, refunds, and keeping slots alive. */
export class Charges {
  /** The concurrency slots that this process holds, by window, each with the timer that renews them. */
  readonly #held = new Map<number, { slots: Map<Settlement, Outcome>; timer: NodeJS.Timeout }>()
  /** The slots that the end of a response will free. */
  readonly #awaitingEnd = new WeakSet<Outcome>()
  #closed = false

  constructor(
    private readonly store: Store,
    private readonly context: Context,
    private readonly events: Events,
  ) {}

  /** If the outcome took a slot, keeps it from lapsing until it is given back. */
  hold(outcome: Outcome): void {
    if (!isSlot(outcome) || outcome.verdict !== CHARGED || this.#closed) return
    const { windowMs } = outcome.check.counter
    let held = this.#held.get(windowMs)
    if (!held) {
      const timer = setInterval(() => this.#renew(windowMs), Math.min(windowMs / 3, MAX_RENEW_MS))
      held = { slots: new Map(), timer: timer.unref() }
      this.#held.set(windowMs, held)
    }
    held.slots.set(settlementOf(outcome), outcome)
  }

  /** Says that a slot is freed when its response ends. A stream that settles one unit early then keeps it. */
  awaitEnd(outcome: Outcome): void {
    if (isSlot(outcome)) this.#awaitingEnd.add(outcome)
  }

  /** Corrects the charges of this limiter among `outcomes` that `actualCost` speaks to, and frees their slots. */
  settle(outcomes: readonly Outcome[], actualCost: Cost, subject: Subject | string): Eventually<unknown> {
    const parts = outcomes.map((outcome) => {
      const { context, options, unit, notifyAt } = ruleOf(outcome)
      if (context !== this.context || options.fixedCost !== undefined) return undefined
      if (isSlot(outcome)) {
        return typeof actualCost === 'object' && this.#awaitingEnd.has(outcome)
          ? undefined
          : this.#settle(outcome, 0)
      }
      const amount = amountIn(actualCost, unit)
      if (amount === undefined) return undefined
      const debt = amount - outcome.check.cost
      if (!notifyAt || debt <= 0) return this.#settle(outcome, amount)
      const onCharged = ({ changed, used }: Adjusted) => {
        if (changed) notify(this.events, outcome, debt, used, subject)
      }
      const answer = this.#settle(outcome, amount, onCharged)
      return answer && after(answer, onCharged)
    })
    return parts.length === 1 ? parts[0] : all(parts)
  }

  /** Gives back the whole of a charge, unless it has been settled. */
  giveBack(outcome: Outcome): Eventually<unknown> {
    return this.#settle(outcome, 0)
  }

  /** Frees every slot. One that is granted later is not renewed, so it lapses. */
  close(): void {
    for (const { slots, timer } of this.#held.values()) {
      clearInterval(timer)
      for (const slot of slots.values()) this.giveBack(slot)
    }
    this.#held.clear()
    this.#closed = true
  }

  #settle(
    charge: Outcome,
    actualCost: number,
    onLate?: (adjusted: Adjusted) => void,
  ): Eventually<Adjusted> | undefined {
    const { check, verdict } = charge
    const settlement = settlementOf(charge)
    if (verdict !== CHARGED || settlement.isDone || this.#closed) return
    settlement.isDone = true
    this.#held.get(check.counter.windowMs)?.slots.delete(settlement)
    const amount = actualCost - check.cost
    if (amount === 0) return
    return this.store.adjust(
      amount > 0 ? { kind: 'debt', check, charge, amount, onLate } : refundOf(charge, -amount),
    )
  }

  #renew(windowMs: number): void {
    const { slots, timer } = this.#held.get(windowMs)!
    for (const [settlement, charge] of slots) {
      void after(
        this.store.adjust({ kind: 'renew', check: charge.check, charge }),
        ({ changed, degraded }) => {
          // Its key was reset, so the slot is gone for good.
          if (!changed && !degraded) slots.delete(settlement)
        },
      )
    }
    if (slots.size > 0) return
    clearInterval(timer)
    this.#held.delete(windowMs)
  }
}

import type { Check, Pending } from '../core/store.js'

/** Runs `step` once `pending` is done: at once if it is already. */
export function after(pending: Pending, step: () => Pending): Pending {
  return pending ? pending.then(step) : step()
}

export function all(parts: readonly Pending[]): Pending {
  const waiting = parts.filter((part) => part !== undefined)
  return waiting.length > 1 ? Promise.all(waiting) : waiting[0]
}

interface Group {
  readonly pending: Pending
  readonly requests: (readonly Check[])[]
  readonly done: Pending
}

/** More than a Cluster has batchers. Requests that span batchers have a promise each, and must not search them all. */
const MAX_OPEN_GROUPS = 16

/**
 * A step that a store takes for each request once the store behind it has answered. The requests of a batch
 * wait on one promise, and go on sharing one here: a promise each costs as much as the rest of a decision.
 */
export class Afterwards {
  // The newest few. Not a Map: one that churns keeps its old tables, and so every batch, alive into the old generation.
  readonly #groups: Group[] = []

  /** `askedAt`, on `performance.now()`, is when the first request of the batch was asked. */
  constructor(private readonly step: (checks: readonly Check[], askedAt: number) => void) {}

  add(pending: Promise<unknown>, checks: readonly Check[]): Pending {
    let i = this.#groups.length - 1
    while (i >= 0 && this.#groups[i]!.pending !== pending) i--
    const group = i >= 0 ? this.#groups[i]! : this.#open(pending)
    group.requests.push(checks)
    return group.done
  }

  #open(pending: Promise<unknown>): Group {
    const askedAt = performance.now()
    const done = pending.then(() => {
      const i = this.#groups.indexOf(group)
      if (i >= 0) this.#groups.splice(i, 1)
      for (const checks of group.requests) this.step(checks, askedAt)
    })
    const group: Group = { pending, requests: [], done }
    if (this.#groups.push(group) > MAX_OPEN_GROUPS) this.#groups.shift()
    return group
  }
}

import type { App } from './layers.js'

// When each limiter was made. One that is made while the app runs has no place that servers can agree on.

interface Made {
  /** Equal for equal unnamed rules. */
  readonly identity: string
  /** How many limiters with that identity were made before it. Stored places of both formats hold it. */
  readonly serial: number
  /** How many limiters of any kind were made before it. */
  readonly order: number
  /** Whether the code that made it is still running. */
  isNew: boolean
}

const made = new WeakMap<object, Made>()
const serials = new Map<string, number>()
let total = 0
/** For each app, how many limiters had been made when it was first seen serving. */
const servingSince = new WeakMap<App, number>()

export function noteMade(limiter: object, identity: string): void {
  const serial = serials.get(identity) ?? 0
  serials.set(identity, serial + 1)
  const entry = { identity, serial, order: total++, isNew: true }
  made.set(limiter, entry)
  void Promise.resolve().then(() => {
    entry.isNew = false
  })
}

export const madeOf = (limiter: object | undefined) => limiter && made.get(limiter)

/** Call it at the limiter's first request. Tells whether it was made for that request, or after the app began to serve. */
export function wasMadeLate(limiter: object, app: App): boolean {
  const { order, isNew } = made.get(limiter)!
  if (!servingSince.has(app)) servingSince.set(app, total)
  return isNew || order >= servingSince.get(app)!
}

/** After this many, limiters that each saw one request are not a coincidence. */
const SUSPICIOUS_COUNT = 3
/** For each app, how many limiters were made late, until one of them sees a second request. */
const usedOnce = new WeakMap<App, number>()

/** Call it at the first request of a limiter that was made late. It is true once for an app. */
export function seemsMadePerRequest(app: App): boolean {
  const count = (usedOnce.get(app) ?? 0) + 1
  usedOnce.set(app, count)
  return count === SUSPICIOUS_COUNT
}

/** Call it at the second request of such a limiter: the app keeps those that it makes. */
export function noteKept(app: App): void {
  usedOnce.set(app, Number.POSITIVE_INFINITY)
}

import type { IncomingMessage } from 'node:http'
import { invalid } from '../../base/errors.js'
import type { Engine } from '../../limiter/engine.js'
import { dialectOf } from '../shared/express-platform.js'
import { chainOf } from './app-map.js'
import { madeOf, noteKept, noteMade, seemsMadePerRequest, wasMadeLate } from './creation-order.js'
import { format1PlaceOf } from './format-1-place.js'
import type { App } from './layers.js'
import { placeOf } from './place.js'

const TOO_EARLY =
  'until its first request, this limiter does not know where it is mounted, and so which counts are its own'
const TOO_LATE =
  'this limiter was made while the app was running, so nothing tells its counts from those of an equal one'
const PER_REQUEST =
  'new limiters keep being made while the app runs, and each starts from zero: call rateLimit() once, not in a handler'

/** Finds a middleware's app and its place there. Express shows them only through a request. */
export class Binding {
  readonly #chains = new WeakMap<App, App[]>()
  readonly #format1PlaceIn: (apps: readonly App[]) => string
  /** The apps around the limiter, known from its first request. */
  #boundIn: App[] | undefined
  #isLate = false
  /** The app, if the limiter was made late and has seen one request. */
  #usedOnceIn: App | undefined

  constructor(
    middleware: object,
    private readonly limiter: object,
    private readonly engine: Engine,
    private readonly isOnRedis: boolean,
  ) {
    const identity = engine.policy.current.unnamedIdentity
    noteMade(limiter, identity)
    this.#format1PlaceIn = format1PlaceOf(middleware, identity, madeOf(limiter)!.serial)
  }

  /** The request's app and those that it is mounted in, outermost first. Throws if the rule cannot do without a name. */
  appsOf(app: App, req: IncomingMessage, path: string): App[] {
    if (this.#usedOnceIn) noteKept(this.#usedOnceIn)
    this.#usedOnceIn = undefined
    let apps = this.#chains.get(app)
    if (!apps) {
      apps = chainOf(app, req)
      if (!this.#boundIn) this.#bind(apps, path)
      this.#chains.set(app, apps)
    }
    return apps
  }

  /** For a request that a handler passes to the limiter. It may not have come through the middleware, so it binds nothing. */
  appsInHandler(app: App, req: IncomingMessage): App[] {
    return this.#chains.get(app) ?? this.#boundIn ?? chainOf(app, req)
  }

  /** Throws if the limiter's methods would touch counts that are not its own. */
  requireBound(rule?: string): void {
    if (this.#boundIn || !this.#needsPlace()) return
    const { rules } = this.engine.policy.current
    if (rule === undefined || rules.some(({ name, origin }) => name === rule && origin.settings))
      throw nameError(TOO_EARLY)
  }

  #needsPlace(): boolean {
    return this.isOnRedis && this.engine.policy.current.unnamedIdentity !== ''
  }

  #bind(apps: App[], path: string): void {
    const { policy, log } = this.engine
    const app = apps.at(-1)!
    this.#isLate ||= wasMadeLate(this.limiter, apps[0]!)
    if (this.#needsPlace()) {
      const seen = placeOf(this.limiter, apps, path)
      if (seen === undefined && this.#isLate) throw nameError(TOO_LATE)
      // The order of making is the same on every server, for what is made at start-up.
      const limiter = seen ?? `unseen #${madeOf(this.limiter)!.serial}`
      policy.bind({ limiter, routes: '', format1: this.#format1PlaceIn(apps) })
    } else if (this.#isLate && !this.isOnRedis) {
      this.#usedOnceIn = apps[0]
      if (seemsMadePerRequest(apps[0]!)) log.warn(PER_REQUEST)
    }
    policy.useDialect(dialectOf(app))
    this.#boundIn = apps
  }
}

const nameError = (why: string) => invalid('name', undefined, `${why}; give its rule a \`name\``)

import type { FastifyInstance } from 'fastify'
import type { Place } from '../../policy/counter.js'
import { format1PlaceOf } from './format-1-place.js'

interface Registration {
  readonly app: FastifyInstance
  /** Equal for equal unnamed rules. */
  readonly identity: string
}

/** For each server, its limiters that count in Redis. */
const registered = new WeakMap<object, Registration[]>()

/** Notes a registration, and says what tells its counts from those of the server's others. */
export function placeOf(own: Registration, isOnRedis: boolean): Place | undefined {
  const { app, identity } = own
  const format1 = format1PlaceOf(app, identity)
  if (!isOnRedis) return
  const others = registered.get(app.server) ?? []
  registered.set(app.server, [...others, own])
  const equals = others.filter(
    (other) => other.app.prefix === app.prefix && other.identity === identity,
  ).length
  // Each registration around a route applies the route's own limit, so each needs a count of its own for that.
  const nested = others.filter((other) => encloses(other.app, app) || encloses(app, other.app)).length
  return {
    limiter: equals > 0 ? `${app.prefix} #${equals}` : app.prefix,
    routes: nested > 0 ? ` in ${nested}` : '',
    format1,
  }
}

/** A plugin's instance inherits from that of its parent. */
const encloses = (outer: FastifyInstance, inner: FastifyInstance) =>
  outer === inner || Object.prototype.isPrototypeOf.call(outer, inner)

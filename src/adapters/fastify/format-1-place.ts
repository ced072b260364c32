import type { FastifyInstance } from 'fastify'

// Where format 1 took a limiter to be. Old counts are found by it, so it must not change.

/** For each server, how many limiters with the same unnamed rule have been registered at each prefix. */
const registered = new WeakMap<object, Map<string, number>>()

/** Call it once for each registration. `identity` is equal for equal unnamed rules. */
export function format1PlaceOf(app: FastifyInstance, identity: string): string {
  const counts = registered.get(app.server) ?? new Map<string, number>()
  const before = counts.get(app.prefix + identity) ?? 0
  registered.set(app.server, counts.set(app.prefix + identity, before + 1))
  return before > 0 ? `${app.prefix} #${before}` : app.prefix
}

import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Context } from 'hono'
import type { Message } from '../shared/addresses.js'

/** What Hono's servers put in `c.env`. */
interface Bindings {
  /** Node. */
  incoming?: IncomingMessage
  outgoing?: ServerResponse
  /** Deno. */
  remoteAddr?: { hostname?: string }
  /** Bun. */
  requestIP?(request: Request): { address: string } | null
  /** Some apps pass the server's own bindings under this name, beside others. */
  server?: Bindings
}

const bindingsOf = ({ env }: { env?: Bindings }): Bindings => env?.server ?? env ?? {}

export const outgoingOf = (c: Context) => bindingsOf(c).outgoing

/** The request in the shape of Node's. Some runtimes tell no address. */
export function messageOf(c: Context): Message {
  const bindings = bindingsOf(c)
  if (bindings.incoming) return bindings.incoming
  const remoteAddress = bindings.remoteAddr?.hostname ?? bindings.requestIP?.(c.req.raw)?.address
  const headers = { 'x-forwarded-for': c.req.header('x-forwarded-for') }
  return { headers, socket: { remoteAddress } }
}

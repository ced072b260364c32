// Finds the HTTP request behind a GraphQL operation or a WebSocket message.
import type { IncomingMessage } from 'node:http'
import type { Socket } from 'node:net'
import type { ExecutionContext, Type } from '@nestjs/common'

export interface Origin {
  /** What the user's functions get. */
  readonly req: IncomingMessage
  /** For a WebSocket, the request that opened it. */
  readonly handshake?: IncomingMessage | undefined
  /** The response, where there is one and the driver tells. */
  readonly res?: unknown
}

interface GraphqlContext {
  /** In a subscription, it is the context of graphql-ws. */
  req?: IncomingMessage & { res?: unknown; extra?: { request?: IncomingMessage } }
  res?: unknown
  reply?: unknown
}

/** The clients of `ws`, unlike those of Socket.IO, do not keep their request. */
const handshakes = new WeakMap<object, IncomingMessage>()
const remembering = new WeakSet<object>()

export function originOf(context: ExecutionContext): Origin {
  if (context.getType() === 'ws') {
    const client = context.getArgByIndex<{ request?: IncomingMessage; _socket?: Socket }>(0)
    const req = client.request ?? handshakes.get(client) ?? ({ socket: client._socket, headers: {} } as never)
    return { req, handshake: req }
  }
  const { req, res, reply } = context.getArgByIndex<GraphqlContext | undefined>(2) ?? {}
  const handshake = req?.extra?.request
  if (handshake) return { req: handshake, handshake }
  if (req?.headers) return { req, res: res ?? reply ?? req.res }
  throw new TypeError('headgate: the GraphQL context has no HTTP request: keep it there, as `req`')
}

/** Has a gateway note the request of each connection, which only its `handleConnection` is given. */
export function rememberHandshakes({ prototype }: Type): void {
  const own = prototype.handleConnection
  if (remembering.has(own)) return
  prototype.handleConnection = function (client: object, ...more: IncomingMessage[]) {
    if (more[0]?.headers) handshakes.set(client, more[0])
    return own?.call(this, client, ...more)
  }
  remembering.add(prototype.handleConnection)
  for (const key of own ? Reflect.getMetadataKeys(own) : [])
    Reflect.defineMetadata(key, Reflect.getMetadata(key, own), prototype.handleConnection)
}

import type { IncomingHttpHeaders, ServerResponse } from 'node:http'
import type { Decision } from '../limiter/decision.js'

/** What the requests of both frameworks have. */
export interface HttpRequest {
  readonly ip: string | undefined
  readonly method: string
  readonly headers: IncomingHttpHeaders
  readonly socket: {
    readonly remoteAddress?: string | undefined
    readonly destroyed: boolean
    readonly localAddress?: string | undefined
    once(event: 'close', listener: () => void): unknown
  }
  rateLimit?: Decision | undefined
}

/** All that differs between frameworks once the route is known. */
export interface Framework<Req, Res> {
  /** The name of its proxy setting, for warnings. */
  readonly proxySetting: string
  /** What `req.ip` would be if the request came with this `X-Forwarded-For`. */
  addressGiven(req: Req, forwardedFor: string): string | undefined
  raw(res: Res): ServerResponse
  setStatus(res: Res, status: number): void
  setHeader(res: Res, name: string, value: string): void
  removeHeader(res: Res, name: string): void
  /** Sends a body the framework's way, with the status and headers that are set. */
  send(res: Res, body: unknown): void
  /** The methods of `res` that answer, but may return before the headers are sent. */
  readonly slowSenders: readonly string[]
}

export type Next = (error?: Error) => void

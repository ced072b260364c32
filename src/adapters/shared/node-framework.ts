import type { IncomingMessage, ServerResponse } from 'node:http'
import type { HeaderChanges } from '../../http/result.js'
import type { Decision } from '../../limiter/decision.js'

/** What differs between the frameworks that stand on Node's request and response. */
export interface NodeFramework<Req, Res> {
  /** The object on which handlers find the decision. */
  holderOf(req: Req): { rateLimit?: Decision | undefined }
  raw(res: Res): ServerResponse
  setStatus(res: Res, status: number): void
  setHeader(res: Res, name: string, value: string): void
  removeHeader(res: Res, name: string): void
  /** Sends a body the framework's way, with the status and headers that are set. */
  send(res: Res, body: unknown): void
  /** The methods of `res` that answer, but may return before the headers are sent. */
  readonly slowSenders?: readonly string[]
  /** Whether `res` has a body that the framework will send later. */
  hasBody?(res: Res): boolean
  /** For a framework that answers through exceptions: the one that stands for a refusal's usual JSON body. */
  exceptionOf?(status: number, json: string): Error
  /** Called with what `onLimit` threw, before the app's error handler gets it. */
  prepareError?(error: Error, res: Res): void
}

export function changeHeaders<Res>(
  framework: NodeFramework<never, Res>,
  res: Res,
  headers: HeaderChanges,
): void {
  for (const name in headers) {
    const value = headers[name]
    if (value === undefined) framework.removeHeader(res, name)
    else framework.setHeader(res, name, value)
  }
}

/** For a framework whose request and response are Node's own. */
export const plainNode = {
  holderOf: (req: IncomingMessage) => req as { rateLimit?: Decision },
  raw: (res: ServerResponse) => res,
  setStatus(res: ServerResponse, status: number) {
    res.statusCode = status
  },
  setHeader: (res: ServerResponse, name: string, value: string) => void res.setHeader(name, value),
  removeHeader: (res: ServerResponse, name: string) => res.removeHeader(name),
}

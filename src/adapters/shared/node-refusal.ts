import type { ServerResponse } from 'node:http'
import { shortLived } from '../../base/short-lived.js'
import { JSON_TYPE } from '../../http/refusal.js'
import type { Refusal } from '../../http/result.js'
import type { NodeFramework } from './node-framework.js'
import { onEnd } from './response-end.js'
import { upgradeRequestOf } from './response-status.js'

/** Sends a refusal whose headers are set. It returns a promise, which may reject, only when it calls `onLimit`. */
export function sendRefusal<Req, Res>(
  framework: NodeFramework<Req, Res>,
  { status, body: json, closes, onLimit }: Refusal<Req, Res>,
  req: Req,
  res: Res,
): Promise<void> | undefined {
  framework.setStatus(res, status)
  closeAfterUpgrade(framework.raw(res))
  if (onLimit)
    return callOnLimit(framework, () => onLimit(req, res, framework.holderOf(req).rateLimit!), res, json)
  if (closes) framework.raw(res).destroy()
  else sendJson(framework, res, json)
  return undefined
}

async function callOnLimit<Res>(
  framework: NodeFramework<never, Res>,
  onLimit: () => unknown,
  res: Res,
  json: string | undefined,
): Promise<void> {
  const wasSent = watchSend(framework, res)
  let body = onLimit()
  // Fastify's reply is a thenable that waits for the response to end.
  if (body === res) return
  body = await body
  if (body === res || wasSent()) return
  if (body === undefined) sendJson(framework, res, json)
  else framework.send(res, body)
}

/** Returns a function that tells whether `res` has been given an answer since. */
function watchSend<Res>(framework: NodeFramework<never, Res>, res: Res): () => boolean {
  const methods = res as Record<string, (...args: unknown[]) => unknown>
  let sent = false
  for (const name of framework.slowSenders ?? []) {
    const method = methods[name]!
    methods[name] = shortLived((...args: unknown[]) => {
      sent = true
      return method.apply(res, args)
    })
  }
  return () => sent || framework.raw(res).headersSent || framework.hasBody?.(res) === true
}

/** As text, since a route's response schema would strip fields from an object. */
function sendJson<Res>(framework: NodeFramework<never, Res>, res: Res, json: string | undefined): void {
  if (json !== undefined) framework.setHeader(res, 'content-type', JSON_TYPE)
  framework.send(res, json)
}

/** Node stops managing a connection that asks for an upgrade, so nothing else would close it after a refusal. */
export function closeAfterUpgrade(response: ServerResponse): void {
  const request = upgradeRequestOf(response)
  if (!request) return
  response.shouldKeepAlive = false
  onEnd(response, () => request.socket?.destroySoon?.())
}

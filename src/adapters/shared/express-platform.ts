// Express's request and response, for its own adapter and for Nest's.
import type { Request, Response } from 'express'
import type { Dialect } from '../../policy/route-table.js'
import type { ProxySetting } from './addresses.js'
import { type NodeFramework, plainNode } from './node-framework.js'

export const trustProxy: ProxySetting<Request> = {
  name: "Express's 'trust proxy'",
  addressOf: (req) => req.ip,
  addressGiven: (req, forwardedFor) =>
    Object.create(req, { headers: { value: { 'x-forwarded-for': forwardedFor } } }).ip,
}

export const dialectOf = (app: { enabled(setting: string): boolean }): Dialect => ({
  ignoresCase: !app.enabled('case sensitive routing'),
  ignoresTrailingSlash: !app.enabled('strict routing'),
})

/** V8 13 came with Node 24, where `speedUpReads` would cost a tenth instead of gaining it. */
const HAS_SLOW_REQUESTS = Number.parseInt(process.versions.v8, 10) < 13
const SCRATCH = Symbol('headgate scratch')

/**
 * Call it before reading a request. Express changes each request's prototype, after which an older V8 gives
 * it a shape of its own, and every read of it misses V8's caches. Deleting a property turns it into a hash table,
 * which is quicker there, for the app too. Nothing else about it changes.
 */
export function speedUpReads(req: object): void {
  if (!HAS_SLOW_REQUESTS) return
  const scratch = req as { [SCRATCH]?: true }
  scratch[SCRATCH] = true
  delete scratch[SCRATCH]
}

export const express: NodeFramework<Request, Response> = {
  ...plainNode,
  send: (res, body) =>
    typeof body === 'string' && res.hasHeader('content-type') ? res.end(body) : res.send(body),
  slowSenders: ['render', 'sendFile'],
}

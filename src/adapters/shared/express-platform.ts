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

export const express: NodeFramework<Request, Response> = {
  ...plainNode,
  send: (res, body) =>
    typeof body === 'string' && res.hasHeader('content-type') ? res.end(body) : res.send(body),
  slowSenders: ['render', 'sendFile'],
}

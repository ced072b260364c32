// Fastify's request, reply and router, for its own adapter and for Nest's.
import type { ServerResponse } from 'node:http'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { decodePath } from '../../http/endpoint.js'
import { NO_QUOTA_HEADERS } from '../../http/headers.js'
import type { ProxySetting } from './addresses.js'
import type { NodeFramework } from './node-framework.js'
import { setDefaultStatus } from './thrown.js'

export const trustProxy: ProxySetting<FastifyRequest> = {
  name: "Fastify's trustProxy",
  addressOf: (request) => request.ip,
  addressGiven(request, forwardedFor) {
    const raw = Object.create(request.raw, { headers: { value: { 'x-forwarded-for': forwardedFor } } })
    return Object.create(request, { raw: { value: raw } }).ip
  },
}

export const fastify: NodeFramework<FastifyRequest, FastifyReply> = {
  holderOf: (request) => request,
  raw: (reply) => reply.raw as ServerResponse,
  // Not `reply.code`, after which `reply.redirect` would keep our status instead of sending a 302.
  setStatus(reply, status) {
    reply.raw.statusCode = status
  },
  setHeader: (reply, name, value) => void reply.header(name, value),
  removeHeader(reply, name) {
    // Fastify 5.11 leaves a header that middleware has set on the raw response.
    reply.removeHeader(name).raw.removeHeader(name)
  },
  send: (reply, body) => void reply.send(body),
  // Its headers wait for async onSend hooks.
  slowSenders: ['send'],
  // Fastify's own error handler takes the status from the error.
  prepareError: (error, reply) => setDefaultStatus(error, 'statusCode', reply.statusCode),
}

/** How an app's router reads paths. */
export function routingOf(app: FastifyInstance) {
  // Router options may be given at either level, and the inner one is filled with defaults.
  const { routerOptions: inner, ...outer } = app.initialConfig
  const isOn = (option: 'ignoreTrailingSlash' | 'ignoreDuplicateSlashes' | 'useSemicolonDelimiter') =>
    Boolean((inner as typeof outer | undefined)?.[option] || outer[option])
  const dialect = {
    ignoresCase: inner?.caseSensitive === false || outer.caseSensitive === false,
    ignoresTrailingSlash: isOn('ignoreTrailingSlash'),
  }
  const end = isOn('useSemicolonDelimiter') ? /[?#;].*/s : /[?#].*/s
  const collapses = isOn('ignoreDuplicateSlashes')
  function pathOf({ url }: FastifyRequest) {
    const path = url.replace(/^https?:\/\/[^/]*/, '').replace(end, '')
    return decodePath(collapses ? path.replace(/\/{2,}/g, '/') : path)
  }
  return { dialect, pathOf }
}

const KEEPS_QUOTA = Symbol('headgate keeps quota')

/**
 * Fastify drops a reply's headers when it is hijacked, so `hijack` is wrapped, once, on the prototype that each app
 * makes for its own replies. Setting the headers on the raw response, or anything on the reply, would slow every request.
 */
export function keepQuotaWhenHijacked(reply: FastifyReply): void {
  if (KEEPS_QUOTA in reply) return
  const prototype = Object.getPrototypeOf(reply)
  const { hijack } = prototype as FastifyReply
  prototype[KEEPS_QUOTA] = true
  prototype.hijack = function (this: FastifyReply) {
    for (const name in NO_QUOTA_HEADERS) {
      const value = this.getHeader(name)
      if (value !== undefined && !this.raw.headersSent) this.raw.setHeader(name, value)
    }
    return hijack.call(this)
  }
}

import type { IncomingMessage } from 'node:http'
import { HttpException } from '@nestjs/common'
import type { AbstractHttpAdapter } from '@nestjs/core'
import type { Express, Request } from 'express'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { invalid } from '../../base/errors.js'
import { decodePath } from '../../http/endpoint.js'
import type { Dialect } from '../../policy/route-table.js'
import type { ProxySetting } from '../shared/addresses.js'
import { dialectOf, express, trustProxy as expressProxy } from '../shared/express-platform.js'
import {
  fastify,
  trustProxy as fastifyProxy,
  keepQuotaWhenHijacked,
  routingOf,
} from '../shared/fastify-platform.js'
import type { NodeFramework } from '../shared/node-framework.js'

/** What differs between Nest on Express and Nest on Fastify. */
export interface Platform<Req = unknown> {
  readonly framework: NodeFramework<Req, unknown>
  readonly trustProxy: ProxySetting<Req>
  readonly dialect: Dialect
  /** The path as the app sees it, which may depend on whether a route serves it. */
  pathOf(req: Req, isRouted: boolean): string
  patternOf(req: Req): string | undefined
  /** A request of Node's as the platform's own, if it can be made one. */
  adopt(message: IncomingMessage): Req | undefined
  /** Called first, for each request. */
  prepare?(res: unknown): void
}

/** A refusal goes through the app's exception filters, as a guard's does. */
const exceptionOf = (status: number, json: string) => new HttpException(JSON.parse(json), status)

const onExpress = (app: Express): Platform<Request> => ({
  framework: { ...express, exceptionOf },
  trustProxy: expressProxy,
  dialect: dialectOf(app),
  pathOf: ({ baseUrl, path }, isRouted) => (isRouted ? decodePath(baseUrl + path) : baseUrl + path),
  patternOf: (req) => req.route?.path,
  adopt: ({ socket, headers }) =>
    Object.create(app.request, { socket: { value: socket }, headers: { value: headers } }),
})

const onFastify = (app: FastifyInstance): Platform<FastifyRequest> => ({
  framework: { ...fastify, exceptionOf },
  trustProxy: fastifyProxy,
  ...routingOf(app),
  patternOf: (request) => request.routeOptions.config.url,
  adopt: () => undefined,
  prepare: keepQuotaWhenHijacked,
})

export function platformOf(adapter: AbstractHttpAdapter): Platform {
  const type = adapter.getType()
  if (type === 'express') return onExpress(adapter.getInstance())
  if (type === 'fastify') return onFastify(adapter.getInstance())
  throw invalid("Nest's platform", type, "use Express or Fastify, or 'headgate/node' as middleware")
}

// Nest apps for tests, on either platform.
import {
  Catch,
  Controller,
  HttpException,
  Module,
  Req,
  RequestMapping,
  RequestMethod,
  Res,
} from '@nestjs/common'
import { BaseExceptionFilter, NestFactory } from '@nestjs/core'
import { FastifyAdapter } from '@nestjs/platform-fastify'
import { onTestFinished } from 'vitest'
import expressRateLimit from '../../src/express.js'
import fastifyRateLimit from '../../src/fastify.js'
import { RateLimitModule, RateLimitService } from '../../src/nest.js'

export const nestPlatforms = ['Nest on Express', 'Nest on Fastify']

/** An app that is not yet initialised, and is closed when the test ends. */
export async function createNest(platform, metadata, trustProxy = false) {
  class AppModule {}
  Module(metadata)(AppModule)
  const settings = { logger: false, abortOnError: false, forceCloseConnections: true }
  const app =
    platform === 'Nest on Fastify'
      ? await NestFactory.create(AppModule, new FastifyAdapter({ trustProxy }), settings)
      : await NestFactory.create(AppModule, settings)
  if (platform === 'Nest on Express') app.set('trust proxy', trustProxy)
  onTestFinished(() => app.close())
  return app
}

/** The app in the shape that `listen` takes. */
export const listenable = (app) => ({
  server: app.getHttpServer(),
  listen: ({ path, port, host }) => (path ? app.listen(path) : app.listen(port, host)),
  close() {},
})

function controllerOf(routes, handle) {
  class Routes {}
  for (const route of routes) {
    const [method, path] = route.split(' ')
    Routes.prototype[route] = async (req, res) => {
      const [status, body] = await handle(route, req)
      if (body.pipe && !res.raw) body.pipe(res)
      else res.status(status).send(body)
    }
    Req()(Routes.prototype, route, 0)
    Res()(Routes.prototype, route, 1)
    const mapping = RequestMapping({ path, method: RequestMethod[method] })
    mapping(Routes.prototype, route, Object.getOwnPropertyDescriptor(Routes.prototype, route))
  }
  Controller()(Routes)
  return Routes
}

/** The app of `serve`. An app has one RateLimitModule, so the limiters before the last are the platform's. */
export async function buildNest({ framework, trustProxy, stack, routes, limiters, errors, watch, handle }) {
  const imports = [RateLimitModule.forRoot(stack.at(-1))]
  const app = await createNest(
    framework,
    { imports, controllers: [controllerOf(routes, handle)] },
    trustProxy,
  )
  const platform = app.getHttpAdapter().getInstance()
  const isFastify = framework === 'Nest on Fastify'
  if (isFastify) platform.addHook('onRequest', (_request, reply, done) => watch(reply.raw, done))
  else platform.use((_req, res, next) => watch(res, next))

  for (const options of stack.slice(0, -1)) {
    const outer = isFastify ? await platform.register(fastifyRateLimit, options) : expressRateLimit(options)
    if (!isFastify) platform.use(outer)
    limiters.push(outer.limiter)
    onTestFinished(() => outer.limiter.close())
  }
  limiters.push(app.get(RateLimitService))

  class Recorder extends BaseExceptionFilter {
    catch(error, host) {
      if (error instanceof HttpException) return super.catch(error, host)
      errors.push(error)
      host.switchToHttp().getResponse().status(500).send()
    }
  }
  Catch()(Recorder)
  return listenable(app.useGlobalFilters(new Recorder(app.getHttpAdapter())))
}

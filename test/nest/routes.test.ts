import {
  Body,
  Catch,
  Controller,
  Get,
  HttpException,
  Injectable,
  Module,
  Post,
  Req,
  Scope,
  SetMetadata,
  UnauthorizedException,
  UseGuards,
  VersioningType,
} from '@nestjs/common'
import { APP_GUARD, RouterModule } from '@nestjs/core'
import { describe, expect, test } from 'vitest'
import { RateLimit, RateLimitModule, RateLimitService } from '../../src/nest.js'
import { hourly, limitHeaders, remaining, useStores } from '../support/apps.js'
import { createNest, nestPlatforms } from '../support/nest.js'
import { AuthGuard, as, byAddressAndUser, start } from './app.js'

const storeOptions = useStores()

/** A new controller that serves `GET /`, with these decorators on the class and on the handler. */
function controller(onClass = [], onHandler = [], path = '') {
  @Controller(path)
  class Home {
    @Get()
    home(@Req() req) {
      return req.rateLimit ?? {}
    }
  }
  for (const decorate of onClass) decorate(Home)
  for (const decorate of onHandler) decorate(Home.prototype, 'home', { value: Home.prototype.home })
  return Home
}

describe.each(nestPlatforms)('%s', (platform) => {
  const globalGuard = { provide: APP_GUARD, useClass: AuthGuard }

  test.each([
    ['a handler', () => ({ controllers: [controller([], [UseGuards(AuthGuard)])] })],
    ['a class', () => ({ controllers: [controller([UseGuards(AuthGuard)])] })],
    ['APP_GUARD', () => ({ controllers: [controller()], providers: [globalGuard] })],
    [
      'APP_GUARD, for each request',
      () => ({ controllers: [controller()], providers: [{ ...globalGuard, scope: Scope.REQUEST }] }),
    ],
    [
      'the app',
      () => ({ controllers: [controller()], prepare: (app) => app.useGlobalGuards(new AuthGuard()) }),
    ],
  ])('a guard on %s runs after the rule by address, and before the rule by user', async (_, shape) => {
    const app = await start(platform, { ...storeOptions('on Redis'), ...byAddressAndUser(6, 2) }, shape())
    expect(await app.statuses(3, as('ada'))).toEqual([200, 200, 429])
    expect((await app.send('GET /', as('bob'))).body).toMatchObject({
      subject: { user: 'bob' },
      rules: [
        { rule: 'perIp', remaining: 2 },
        { rule: 'perUser', remaining: 1 },
      ],
    })
    expect(await app.statuses(4)).toEqual([401, 401, 429, 429])
    expect([AuthGuard.calls, app.warnings]).toEqual([6, []])
  })

  test("a login guard counts the 401s of the app's guard, and the service unlocks", async () => {
    const password = {
      canActivate(context) {
        if (context.switchToHttp().getRequest().body.password !== 'right') throw new UnauthorizedException()
        return true
      },
    }
    @Controller()
    class Accounts {
      constructor(private readonly limiter: RateLimitService) {}

      @Post('login')
      @UseGuards(password)
      @RateLimit({ rules: { login: hourly(2, { by: 'account', count: 'failures' }) } })
      login() {}

      @Post('unlock')
      unlock(@Body('account') account) {
        return this.limiter.reset({ account }, { rule: 'login' })
      }
    }
    const identify = { account: (req) => req.body?.account }
    const app = await start(platform, hourly(99, { identify }), { controllers: [Accounts] })
    async function post(path, password = '') {
      const body = JSON.stringify({ account: 'ada', password })
      return (await app.send(`POST ${path}`, { 'content-type': 'application/json' }, { body })).status
    }
    const seen = []
    for (const guess of ['right', 'right', 'right', 'a', 'b', 'right']) seen.push(await post('/login', guess))
    expect(seen).toEqual([201, 201, 201, 401, 401, 429])
    await post('/unlock')
    expect(await post('/login', 'right')).toBe(201)
  })

  test("@RateLimit on a class gives each handler a counter, and a handler's own replaces it", async () => {
    @Controller()
    @RateLimit({ limit: 1 })
    class Reports {
      @Get('a') a() {}
      @Get('b') b() {}
      @Get('costly') @RateLimit({ cost: 4 }) costly() {}
      @Get('health') @RateLimit(false) health() {}
    }
    const app = await start(platform, hourly(10, { routes: { '/a': false } }), { controllers: [Reports] })
    expect(await app.statuses(['GET /a', 'HEAD /a', 'GET /b', 'GET /b'])).toEqual([200, 429, 200, 429])
    expect(remaining(await app.send('GET /costly'))).toBe(6)
    expect(limitHeaders(await app.send('GET /health'))).toEqual({})
  })

  test('classes that inherit one handler keep their own options', async () => {
    const Base = controller()
    @Controller('strict')
    @RateLimit({ limit: 1 })
    class Strict extends Base {}
    @Controller('free')
    @RateLimit(false)
    class Free extends Base {}
    const app = await start(platform, hourly(10), { controllers: [Strict, Free] })
    expect(await app.statuses(['GET /strict', 'GET /free', 'GET /free', 'GET /strict'])).toEqual([
      200, 200, 200, 429,
    ])
  })

  test('a route is known by its whole path before its first request', async () => {
    @Module({ controllers: [controller([], [RateLimit({ limit: 5 })], 'users/:id')] })
    class Admin {}
    const endpoint = 'GET /api/v2/admin/users/:id'
    const app = await start(platform, hourly(10, { routes: { [endpoint]: false, '/users/:id': false } }), {
      imports: [Admin, RouterModule.register([{ path: 'admin', module: Admin }])],
      prepare: (app) =>
        app.setGlobalPrefix('api').enableVersioning({ type: VersioningType.URI, defaultVersion: '2' }),
    })
    expect(app.warnings).toEqual([expect.stringContaining("'/users/:id' of `routes` matches no route")])
    await app.limiter.consume({ ip: '127.0.0.1', endpoint }, { cost: 3 })
    expect((await app.send('GET /api/v2/admin/users/7')).body).toMatchObject({
      remaining: 1,
      subject: { endpoint },
    })
  })

  test("a refusal goes through the app's exception filters, with its headers", async () => {
    @Catch(HttpException)
    class Envelope {
      catch(exception, host) {
        host
          .switchToHttp()
          .getResponse()
          .status(exception.getStatus())
          .send({ problem: exception.getResponse() })
      }
    }
    const prepare = (app) => app.useGlobalFilters(new Envelope())
    const app = await start(platform, hourly(1), { controllers: [controller()], prepare })
    await app.send()
    for (const target of ['GET /', 'GET /unknown']) {
      expect(await app.send(target)).toMatchObject({
        status: 429,
        headers: { 'retry-after': '3600' },
        body: { problem: { statusCode: 429, retryAfter: 3600 } },
      })
    }
  })

  test("the service takes a request as its subject, under its handler's rules", async () => {
    @Controller()
    class Exports {
      constructor(private readonly limiter: RateLimitService) {}

      @Get()
      @UseGuards(AuthGuard)
      @RateLimit({ rules: { perUser: { limit: 5 } } })
      more(@Req() req) {
        return this.limiter.consume(req, { cost: 3 })
      }
    }
    const app = await start(platform, byAddressAndUser(99, 50), { controllers: [Exports] })
    expect((await app.send('GET /', as('ada'))).body).toMatchObject({ rule: 'perUser', remaining: 1 })
  })

  test("`trustProxy` replaces the platform's setting", async () => {
    const app = await start(platform, hourly(1, { trustProxy: 1 }), { controllers: [controller()] })
    const { body } = await app.send('GET /', { 'x-forwarded-for': '198.51.100.1, 203.0.113.9' })
    expect(body.subject.ip).toBe('203.0.113.9')
  })
})

describe('set-up', () => {
  const [platform] = nestPlatforms

  test('forRootAsync takes its options from other providers, and the limiter closes with the app', async () => {
    @Module({ providers: [{ provide: 'LIMIT', useValue: 7 }], exports: ['LIMIT'] })
    class Config {}
    const module = RateLimitModule.forRootAsync({
      imports: [Config],
      inject: ['LIMIT'],
      useFactory: async (limit) => hourly(limit),
    })
    const app = await (await createNest(platform, { imports: [module] })).init()
    const limiter = app.get(RateLimitService)
    expect(await limiter.consume('ada')).toMatchObject({ remaining: 6 })
    await app.close()
    await expect(limiter.consume('ada')).rejects.toThrow(/closed/)
  })

  test('two apps that share a controller keep their own limits', async () => {
    const controllers = [controller([UseGuards(AuthGuard)])]
    const one = await start(platform, byAddressAndUser(9, 1), { controllers })
    const two = await start(platform, byAddressAndUser(9, 2), { controllers })
    expect(await one.statuses(2, as('ada'))).toEqual([200, 429])
    expect(await two.statuses(3, as('ada'))).toEqual([200, 200, 429])
  })

  @Injectable()
  class Mailer {
    @RateLimit({ limit: 1 }) send() {}
  }

  @Injectable()
  @RateLimit({ limit: 1 })
  class Printer {
    print() {}
  }

  /** Marked as `@MessagePattern` marks it, beside a route. */
  function withMicroserviceHandler(...decorators) {
    const Home = controller([RateLimit(hourly(1))])
    const descriptor = { value: function sum() {} }
    Object.defineProperty(Home.prototype, 'sum', descriptor)
    for (const decorate of [SetMetadata('microservices:pattern', ['sum']), ...decorators])
      decorate(Home.prototype, 'sum', descriptor)
    return { controllers: [Home] }
  }

  test('a limited class may have a microservice handler that is marked as exempt', async () => {
    const app = await start(platform, {}, withMicroserviceHandler(RateLimit(false)))
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  test.each([
    [
      '@RateLimit on a microservice handler',
      withMicroserviceHandler(RateLimit({ limit: 1 })),
      /nothing on Home\.sum/,
    ],
    ['@RateLimit on the class of one', withMicroserviceHandler(), /microservice handler Home\.sum/],
    [
      'a bad @RateLimit',
      { controllers: [controller([RateLimit({ limit: -1 })])] },
      /on GET \/, @RateLimit\.limit/,
    ],
    ['@RateLimit on a service', { providers: [Mailer] }, /nothing on Mailer\.send/],
    ['@RateLimit on a class with no handler', { providers: [Printer] }, /nothing on Printer:/],
    ['a second import', { imports: [RateLimitModule.forRoot()] }, /import RateLimitModule once/],
  ])('refuses %s', async (_, metadata, message) => {
    await expect(start(platform, {}, metadata)).rejects.toThrow(message)
  })
})

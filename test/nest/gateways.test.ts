import { once } from 'node:events'
import { UseGuards } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js'
import { WsAdapter } from '@nestjs/platform-ws'
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets'
import { io } from 'socket.io-client'
import { describe, expect, onTestFinished, test } from 'vitest'
import WebSocket from 'ws'
import { RateLimit, RateLimitModule, RateLimitService } from '../../src/nest.js'
import { hourly, useStores } from '../support/apps.js'
import { nestPlatforms } from '../support/nest.js'
import { AuthGuard, as, byAddressAndUser, start } from './app.js'

const storeOptions = useStores()
const done = { event: 'done', data: 'done' }

@WebSocketGateway()
class Chat {
  greeted = false

  handleConnection(client) {
    this.greeted = true
    // Nest 11 only emits an exception, which `ws`, unlike Socket.IO, does not send.
    if (!client.nsp)
      client.on('exception', (data) => client.send(JSON.stringify({ event: 'exception', data })))
  }

  @SubscribeMessage('say')
  @UseGuards(AuthGuard)
  say() {
    return done
  }

  @SubscribeMessage('upload')
  @RateLimit({ cost: (_req, context) => context.switchToWs().getData().length })
  upload() {
    return this.greeted && done
  }

  @SubscribeMessage('typing')
  @RateLimit(false)
  typing() {
    return done
  }
}

/** Each returns a function that sends a message, and resolves with the answer or the exception. */
function overSocketIo(url, extraHeaders) {
  const socket = io(url, { extraHeaders, transports: ['websocket'], forceNew: true })
  onTestFinished(() => void socket.close())
  return (event, data = '') =>
    new Promise((resolve) =>
      socket
        .offAny()
        .onAny((_, answer) => resolve(answer))
        .emit(event, data),
    )
}

function overWs(url, headers) {
  const socket = new WebSocket(url, { headers })
  const opened = once(socket, 'open')
  onTestFinished(() => socket.terminate())
  return async (event, data = '') => {
    await opened
    socket.send(JSON.stringify({ event, data }))
    return JSON.parse((await once(socket, 'message'))[0]).data
  }
}

describe.each(nestPlatforms)('%s', (platform) => {
  test("messages count by the user that the gateway's guard finds, across connections", async () => {
    const app = await start(
      platform,
      { ...storeOptions('on Redis'), ...byAddressAndUser(4, 2) },
      { providers: [Chat] },
    )
    const [ada, adaAgain, bob] = ['ada', 'ada', 'bob'].map((user) => overSocketIo(app.url, as(user)))
    expect([await ada('say'), await adaAgain('say')]).toEqual(['done', 'done'])
    expect(await ada('say')).toMatchObject({
      status: 'error',
      code: 'RATE_LIMITED',
      rule: 'perUser',
      retryAfter: expect.any(Number),
    })
    expect([await bob('say'), await bob('say')]).toMatchObject(['done', { rule: 'perIp' }])
    expect([await bob('typing'), AuthGuard.calls]).toEqual(['done', 4])
  })
})

describe.each([
  ['Socket.IO', overSocketIo, () => {}],
  ['ws', overWs, (app) => app.useWebSocketAdapter(new WsAdapter(app))],
])('over %s', (_, connect, useAdapter) => {
  test.each([
    ["Express's 'trust proxy'", 'Nest on Express', {}, 'loopback', 'done'],
    ['`trustProxy`', 'Nest on Fastify', { trustProxy: 'loopback' }, undefined, 'done'],
    ['nothing, by default,', 'Nest on Express', {}, undefined, { code: 'RATE_LIMITED' }],
  ])(
    '%s lets a forwarded address pay for its own messages',
    async (_, platform, options, trusted, expected) => {
      function prepare(app) {
        useAdapter(app)
        if (trusted) app.set('trust proxy', trusted)
      }
      const app = await start(platform, hourly(5, options), { providers: [Chat], prepare })
      const [one, two] = ['203.0.113.1', '203.0.113.2'].map((ip) =>
        connect(app.url, { 'x-forwarded-for': ip }),
      )
      expect([await one('upload', 'abc'), await one('upload', 'abc')]).toMatchObject([
        'done',
        { retryAfter: 3600 },
      ])
      expect([await two('upload', 'abc')]).toMatchObject([expected])
    },
  )
})

test.each([
  ['onLimit', { onLimit: () => 'no' }],
  ['response', { response: 'silent' }],
  ['response', { rules: { extra: hourly(1, { response: 'close' }) } }],
])('refuses `%s` on a message, in @RateLimit and in `routes`', async (field, options) => {
  @WebSocketGateway()
  class Decorated {
    @SubscribeMessage('send') @RateLimit(options) send() {}
  }
  @WebSocketGateway()
  class Listed {
    @SubscribeMessage('send') send() {}
  }
  const [platform] = nestPlatforms
  await expect(start(platform, {}, { providers: [Decorated] })).rejects.toThrow(
    `\`${field}\` can do nothing on Decorated.send`,
  )
  await expect(
    start(platform, { routes: { 'Listed.send': options } }, { providers: [Listed] }),
  ).rejects.toThrow(`\`${field}\` can do nothing on Listed.send`)
})

test('in an app without an HTTP server, as a microservice is, messages are limited and other calls pass', async () => {
  @WebSocketGateway()
  class Alone {
    @SubscribeMessage('send') @RateLimit(hourly(1)) send() {}
  }
  await withoutHttp(undefined, [Alone])
  const call = (type) => askGuard(Alone, type)
  expect(await call('ws')).toBe(true)
  await expect(call('ws')).rejects.toThrow('Rate limit exceeded.')
  expect(await call('rpc')).toBe(true)
})

async function withoutHttp(options, providers = []) {
  const root = { module: class Root {}, imports: [RateLimitModule.forRoot(options)], providers }
  const app = await NestFactory.createApplicationContext(root, { logger: false, abortOnError: false })
  onTestFinished(() => app.close())
  return app
}

const requestFrom = (remoteAddress) => ({ headers: {}, socket: { remoteAddress } })

/** Asks the guard that was put on `Guarded` about a call to `Gateway.send`. */
async function askGuard(Guarded, type, Gateway = Guarded) {
  const [guard] = Reflect.getMetadata('__guards__', Guarded)
  const client = { request: requestFrom('203.0.113.9') }
  const context = new ExecutionContextHost([client], Gateway, Gateway.prototype.send)
  context.setType(type)
  return guard.canActivate(context)
}

test('in an app without an HTTP server, RateLimitService takes a request or a subject', async () => {
  const limiter = (await withoutHttp(hourly(2))).get(RateLimitService)
  const decisions = []
  for (const caller of [requestFrom('203.0.113.9'), { ip: '203.0.113.9' }, requestFrom('203.0.113.8')])
    decisions.push(await limiter.consume(caller))
  expect(decisions).toMatchObject([1, 0, 1].map((remaining) => ({ remaining, degraded: false })))
})

test('a handler that was not found at start-up has both stages decided by the first guard', async () => {
  @WebSocketGateway()
  class Known {
    @SubscribeMessage('send') send() {}
  }
  class Unknown {
    @SubscribeMessage('send') send() {}
  }
  await withoutHttp(hourly(1, { by: () => 'ada' }), [Known])
  const call = () => askGuard(Known, 'ws', Unknown)
  expect(await call()).toBe(true)
  await expect(call()).rejects.toThrow('Rate limit exceeded.')
})

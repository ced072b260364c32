import { createServer } from 'node:http'
import { Controller, Get, Module } from '@nestjs/common'
import type { Decision } from 'headgate'
import fetchRateLimit from 'headgate/fetch'
import honoRateLimit from 'headgate/hono'
import koaRateLimit from 'headgate/koa'
import { RateLimit, RateLimitModule, type RateLimitService } from 'headgate/nest'
import nodeRateLimit from 'headgate/node'
import { Hono } from 'hono'
import Koa from 'koa'

const use = (_decision: Decision | undefined) => 'ok'

const limit = nodeRateLimit({ trustProxy: 1, by: (req) => req.headers.authorization })
createServer((req, res) => limit(req, res, () => res.end(use(req.rateLimit))))

new Hono<{ Variables: { user: string } }>()
  .use(honoRateLimit({ by: (c) => c.req.header('x-key') }))
  .get('/:id', honoRateLimit(), (c) => c.text(c.req.param('id').trim() + use(c.get('rateLimit'))))

new Koa<{ user: string }>().use(koaRateLimit({ by: (ctx) => ctx.get('x-key') }))
new Koa().use((ctx) => use(ctx.state.rateLimit))

interface Info {
  address: string
}
const limited = fetchRateLimit({
  identify: { ip: (_request, info: Info) => info.address },
  limit: (_request, info: Info) => info.address.length,
})
export const handler: (request: Request, info: Info) => Promise<Response> = limited(
  (request, info: Info) => new Response(use(request.rateLimit) + info.address),
)

@Controller()
@RateLimit({ limit: 5, window: '1h' })
class Reports {
  constructor(private readonly limiter: RateLimitService) {}

  @Get()
  @RateLimit({ cost: (req, context) => req.url.length + context.getArgs().length })
  async list() {
    return use(await this.limiter.consume('ada'))
  }
}

@Module({
  imports: [
    RateLimitModule.forRoot({ identify: { user: (req: { user?: { id: string } }) => req.user?.id } }),
    RateLimitModule.forRootAsync({ inject: ['LIMIT'], useFactory: async (limit: number) => ({ limit }) }),
  ],
  controllers: [Reports],
})
export class App {}

// @ts-expect-error
RateLimit({ window: 60 })
// @ts-expect-error
fetchRateLimit({ trustProxy: 1 })
// @ts-expect-error
honoRateLimit({ by: (c) => c.noSuchThing })

import { Injectable, UnauthorizedException } from '@nestjs/common'
import { expect, onTestFinished } from 'vitest'
import { RateLimitModule, RateLimitService } from '../../src/nest.js'
import { hourly, listen, recordingLogger, START } from '../support/apps.js'
import { createNest, listenable } from '../support/nest.js'

export const as = (user) => ({ authorization: `Bearer ${user}` })

export const byAddressAndUser = (perIp, perUser) => ({
  identify: { user: (req) => req.user?.id },
  rules: { perIp: hourly(perIp), perUser: hourly(perUser, { by: 'user' }) },
})

/** Looks a token up as a database would, a moment later, and counts its calls. */
@Injectable()
export class AuthGuard {
  static calls = 0

  async canActivate(context) {
    AuthGuard.calls++
    const [first, , graphql] = context.getArgs()
    const req = { http: first, ws: first?.request, graphql: graphql?.req }[context.getType()]
    await new Promise(setImmediate)
    const id = /^Bearer (\w+)$/.exec(req.headers.authorization)?.[1]
    if (!id) throw new UnauthorizedException()
    req.user = { id }
    return true
  }
}

/** Starts an app whose clock stands still, unless it is on Redis. `prepare` gets it before it listens. */
export async function start(platform, options, { imports = [], prepare = undefined, ...metadata }) {
  const { logger, warnings } = recordingLogger()
  const module = RateLimitModule.forRoot({
    logger,
    ...(!options.redis && { clock: () => START }),
    ...options,
  })
  const app = await createNest(platform, { ...metadata, imports: [...imports, module] })
  const limiter = app.get(RateLimitService)
  const outages = []
  limiter.on('degraded', (error) => outages.push(error))
  onTestFinished(() => expect(outages).toEqual([]))
  AuthGuard.calls = 0
  prepare?.(app)
  return { ...(await listen(listenable(app))), limiter, warnings }
}

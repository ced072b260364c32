import { APP_GUARD } from '@nestjs/core'

// After Nest has loaded: they `require` it, which fails while it is being imported.
const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis')
const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler')

export function nest({ imports, providers }, { limit, windowSeconds }, redis) {
  const storage = new ThrottlerStorageRedisService(redis)
  imports.push(ThrottlerModule.forRoot({ throttlers: [{ limit, ttl: windowSeconds * 1000 }], storage }))
  providers.push({ provide: APP_GUARD, useClass: ThrottlerGuard })
}

import { ThrottlerStorageRedisService } from '@nest-lab/throttler-storage-redis'
import { APP_GUARD } from '@nestjs/core'
import { ThrottlerGuard, ThrottlerModule } from '@nestjs/throttler'

export function nest({ imports, providers }, { limit, windowSeconds }, redis) {
  const storage = new ThrottlerStorageRedisService(redis)
  imports.push(ThrottlerModule.forRoot({ throttlers: [{ limit, ttl: windowSeconds * 1000 }], storage }))
  providers.push({ provide: APP_GUARD, useClass: ThrottlerGuard })
}

import type { Log } from '../base/log.js'
import type { Connection } from '../stores/redis/connection.js'

/** What a limiter lends to the source of its policy. */
export interface SourceContext {
  readonly connection: Connection | undefined
  readonly prefix: string
  readonly log: Log
  /** Puts a policy in force, or throws and changes nothing. */
  apply(policy: unknown): void
}

export interface Watch {
  /** The first attempt to read, if it is still under way. It never rejects. */
  readonly firstRead?: Promise<void>
  stop(): void
}

/** Where a policy comes from: `fromFile(path)` or `fromRedis()`, both in `headgate/policy`. */
export interface PolicySource {
  readonly kind: 'file' | 'redis'
  /** @internal */
  watch(context: SourceContext): Watch
}

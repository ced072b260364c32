import type { IncomingMessage } from 'node:http'
import type { Log } from '../../base/log.js'
import type { Decision } from '../../limiter/decision.js'
import { Addresses, type Message } from '../shared/addresses.js'
import { proxySettingOf } from '../shared/trust-proxy.js'
import type { RateLimitOptions } from './options.js'
import type { Platform } from './platforms.js'

/** Reads a client's address by our `trustProxy` if it is set, and otherwise by the platform's setting. */
export class NestAddresses {
  readonly #own: Addresses<Message>
  readonly #byPlatform: Addresses<unknown> | undefined

  constructor(
    private readonly platform: Platform | undefined,
    log: Log,
    options: RateLimitOptions<unknown>,
  ) {
    this.#own = new Addresses(proxySettingOf(options), log, options)
    if (platform && options.trustProxy === undefined)
      this.#byPlatform = new Addresses(platform.trustProxy, log, options)
  }

  /** Undefined if the client has left. */
  ofRequest(req: Message): string | undefined {
    return (this.#byPlatform ?? this.#own).of(req, req)
  }

  recall(req: Message, decision: Decision | undefined): string {
    return (this.#byPlatform ?? this.#own).recall(req, req, decision)
  }

  /** For the request that opened a WebSocket, which the platform has never seen. */
  ofHandshake(message: IncomingMessage): string | undefined {
    const adopted = this.#byPlatform && this.platform?.adopt(message)
    return adopted ? this.#byPlatform!.of(adopted, message) : this.#own.of(message, message)
  }
}

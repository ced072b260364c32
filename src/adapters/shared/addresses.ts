import { cleanAddress } from '../../base/address.js'
import type { Log } from '../../base/log.js'
import type { Subject } from '../../core/subject.js'
import { NO_ADDRESS } from '../../http/subjects.js'
import type { Decision } from '../../limiter/decision.js'

/** How a framework, or our own `trustProxy`, finds the client behind proxies. */
export interface ProxySetting<Req> {
  /** For warnings. */
  readonly name: string
  addressOf(req: Req): string | undefined
  /** What the address would be if the request came with this `X-Forwarded-For`. */
  addressGiven(req: Req, forwardedFor: string): string | undefined
}

/** The part of Node's request that addresses come from. An injected request may have no socket. */
export interface Message {
  readonly headers: Readonly<Record<string, string | string[] | undefined>>
  readonly socket?: {
    readonly remoteAddress?: string | undefined
    readonly localAddress?: string | undefined
    readonly destroyed?: boolean
  }
}

/** More hops than any real chain has, from a range that is reserved for documentation. */
const FORGED = Array.from({ length: 32 }, (_, hop) => `192.0.2.${hop + 1}`)

const isForwarded = (headers: Message['headers']) =>
  headers['x-forwarded-for'] ?? headers.forwarded ?? headers['x-real-ip']

/** Reads the address of each request, and warns of a proxy setting that makes it wrong. */
export class Addresses<Req> {
  #watching: boolean

  constructor(
    private readonly setting: ProxySetting<Req>,
    private readonly log: Log,
    { identify }: { identify?: { ip?: unknown } },
  ) {
    // A user who reads addresses from elsewhere need not care about the proxy setting.
    this.#watching = identify?.ip === undefined
  }

  /**
   * Call it before anything is awaited, since the address is gone after a disconnect. Undefined means that it is
   * gone already: drop the request, or a client could escape its limits by leaving.
   */
  of(req: Req, message: Message): string | undefined {
    const { socket } = message
    if (!socket) return NO_ADDRESS
    const address = cleanAddress(this.setting.addressOf(req)) ?? cleanAddress(socket.remoteAddress)
    // A TCP connection that was reset keeps its local address; a Unix socket never had one.
    if (address === undefined && (socket.destroyed || socket.localAddress)) return undefined
    if (this.#watching && isForwarded(message.headers)) this.#checkTrust(req, message)
    return address ?? NO_ADDRESS
  }

  /** For a request that is passed to the limiter, perhaps after its client has left. */
  recall(req: Req, message: Message, decision: Decision | undefined): string {
    const address = this.of(req, message) ?? (decision?.subject as Subject | undefined)?.ip
    if (typeof address === 'string') return address
    throw new Error('headgate: the client left before its address was read')
  }

  #checkTrust(req: Req, { headers, socket }: Message): void {
    const { name } = this.setting
    this.#watching = false
    const address = this.setting.addressGiven(req, FORGED.join(', '))
    if (address === FORGED[0]) {
      this.log.warn(
        `${name} trusts every proxy, so a client can choose its address: name your proxies instead`,
      )
    } else if (address === socket?.remoteAddress) {
      const fix = `behind a proxy, all clients count as one until ${name} names it`
      this.log.warn(`forwarded headers arrive but are not trusted: ${fix}`)
    } else if (!headers['x-forwarded-for']) {
      const fix = 'have the proxy send it, or read its own header in `identify.ip`'
      this.log.warn(`${name} reads only X-Forwarded-For, so all clients count as one: ${fix}`)
    }
  }
}

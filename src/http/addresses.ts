import { cleanAddress } from '../base/address.js'
import type { Log } from '../base/log.js'
import type { Framework, HttpRequest } from './framework.js'

/** The address of requests that have none, so that they share one key. */
export const NO_ADDRESS = 'unknown'
/** More hops than any real chain has, from a range that is reserved for documentation. */
const FORGED = Array.from({ length: 32 }, (_, hop) => `192.0.2.${hop + 1}`)

const isForwarded = (headers: HttpRequest['headers']) =>
  headers['x-forwarded-for'] ?? headers.forwarded ?? headers['x-real-ip']

/** Reads the address of each request, and warns of a proxy setting that makes it wrong. */
export class Addresses<Req extends HttpRequest> {
  #watching: boolean

  /** With `ownReader`, the user reads addresses from elsewhere and the proxy setting is no concern. */
  constructor(
    private readonly framework: Pick<Framework<Req, never>, 'proxySetting' | 'addressGiven'>,
    private readonly log: Log,
    ownReader: boolean,
  ) {
    this.#watching = !ownReader
  }

  /** Undefined when the client left before its address was read. */
  of(req: Req): string | undefined {
    const address = cleanAddress(req.ip) ?? cleanAddress(req.socket.remoteAddress)
    // A TCP connection that was reset keeps its local address; a Unix socket never had one.
    if (address === undefined && (req.socket.destroyed || req.socket.localAddress)) return undefined
    if (this.#watching && isForwarded(req.headers)) this.#checkTrust(req)
    return address ?? NO_ADDRESS
  }

  warnOfNone(): void {
    const fix = `set ${this.framework.proxySetting}, or \`identify.ip\``
    this.log.warnOnce(
      `requests arrive without an address, as on a Unix socket, so they share one key: ${fix}`,
    )
  }

  #checkTrust(req: Req): void {
    const { proxySetting, addressGiven } = this.framework
    this.#watching = false
    const address = addressGiven(req, FORGED.join(', '))
    if (address === FORGED[0]) {
      this.log.warn(
        `${proxySetting} trusts every proxy, so a client can choose its address: name your proxies instead`,
      )
    } else if (address === req.socket.remoteAddress) {
      const fix = `behind a proxy, all clients count as one until ${proxySetting} names it`
      this.log.warn(`forwarded headers arrive but are not trusted: ${fix}`)
    } else if (!req.headers['x-forwarded-for']) {
      const fix = 'have the proxy send it, or read its own header in `identify.ip`'
      this.log.warn(`${proxySetting} reads only X-Forwarded-For, so all clients count as one: ${fix}`)
    }
  }
}

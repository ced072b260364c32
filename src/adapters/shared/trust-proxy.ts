import type { IncomingMessage } from 'node:http'
import * as v from 'valibot'
import { parseRange } from '../../base/address.js'
import { proxyAddr } from '../../base/on-demand.cjs'
import { either, fields, oneOrMore, orFalse, wholeNumber } from '../../base/validation.js'
import { httpFields } from '../../http/options.js'
import type { Message, ProxySetting } from './addresses.js'

export interface TrustProxyOption {
  /**
   * Whose `X-Forwarded-For` to believe: your proxies' addresses or CIDR ranges, `'loopback'`, `'linklocal'` or
   * `'uniquelocal'`; or how many proxies every request passes. By default, nobody's.
   */
  trustProxy?: string | readonly string[] | number | false
}

const NAMED_RANGES = ['loopback', 'linklocal', 'uniquelocal']
const FIX = "use your proxies' addresses or ranges, such as '10.0.0.0/16' or 'loopback', or their number"
const proxy = v.pipe(
  v.string(FIX),
  v.check((text) => NAMED_RANGES.includes(text) || isProxyRange(text), FIX),
)

/** A range with every IPv4 address in it, as `::/0` has too, would let a client choose its own. */
function isProxyRange(text: string): boolean {
  const range = parseRange(text)
  const [first, last] = parseRange('0.0.0.0/0')!
  return range !== undefined && (range[0] > first || range[1] < last)
}

/** The options of the adapters that take `trustProxy`. */
export const proxiedOptionsSchema = fields({
  ...httpFields,
  trustProxy: orFalse(either((input) => typeof input === 'number', wholeNumber(0, 16), oneOrMore(proxy))),
})

/** The proxy setting of frameworks that have none of their own, or none that is safe. */
export function proxySettingOf({ trustProxy }: TrustProxyOption): ProxySetting<Message> {
  const addressOf = readerOf(trustProxy)
  return {
    name: "headgate's `trustProxy`",
    addressOf,
    addressGiven: ({ socket }, forwardedFor) =>
      addressOf({ socket, headers: { 'x-forwarded-for': forwardedFor } }),
  }
}

function readerOf(trustProxy: TrustProxyOption['trustProxy']): (message: Message) => string | undefined {
  if (!trustProxy) return (message) => message.socket?.remoteAddress
  const read = proxyAddr()
  const isTrusted =
    typeof trustProxy === 'number'
      ? (_address: string, hop: number) => hop < trustProxy
      : read.compile([trustProxy].flat())
  return (message) => read(message as IncomingMessage, isTrusted)
}

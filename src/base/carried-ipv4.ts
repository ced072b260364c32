import type { IPv4, IPv6 } from 'ipaddr.js'
import { ipaddr } from './on-demand.cjs'

/** No tunnel may carry these (RFC 3056, RFC 4380), and one that claims to must not match a range of your own. */
const NOT_ON_THE_INTERNET = ['unspecified', 'loopback', 'private', 'linkLocal', 'carrierGradeNat']

/**
 * The IPv4 client that an IPv6 address stands for, if its prefix says that it does. ISATAP is left out: it has
 * no prefix of its own, so the owner of any network could claim to be any client.
 */
export function carriedIpv4(ip: IPv6): IPv4 | undefined {
  const bytes = ip.toByteArray()
  const startsWith = (...groups: number[]) => groups.every((group, i) => ip.parts[i] === group)
  const last = bytes.slice(12)
  // NAT64 (RFC 6052), and the older translators (RFC 2765).
  if (startsWith(0x64, 0xff9b, 0, 0, 0, 0) || startsWith(0, 0, 0, 0, 0xffff, 0))
    return new (ipaddr().IPv4)(last)
  if (startsWith(0x64, 0xff9b, 1)) return new (ipaddr().IPv4)(inLocalNat64(bytes))
  // IPv4-compatible (RFC 4291), which `::1` is not.
  if (startsWith(0, 0, 0, 0, 0, 0) && last[0] !== 0) return tunnelled(last)
  // 6to4, and Teredo, which inverts the bits.
  if (startsWith(0x2002)) return tunnelled(bytes.slice(2, 6))
  return startsWith(0x2001, 0) ? tunnelled(last.map((byte) => 255 - byte)) : undefined
}

/** The operator chooses a prefix of 48, 56, 64 or 96 bits (RFC 8215). Only zeros follow the client's address. */
function inLocalNat64(bytes: number[]): number[] {
  // The ninth byte is reserved, and addresses go around it.
  const usable = bytes.toSpliced(8, 1)
  const start = [6, 7, 8].find((each) => usable.slice(each + 4).every((byte) => byte === 0)) ?? 11
  return usable.slice(start, start + 4)
}

function tunnelled(octets: number[]): IPv4 | undefined {
  const client = new (ipaddr().IPv4)(octets)
  return NOT_ON_THE_INTERNET.includes(client.range()) ? undefined : client
}

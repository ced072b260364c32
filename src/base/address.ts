import ipaddr from 'ipaddr.js'
import { LRUCache } from 'lru-cache'

interface Address {
  /** Without port or zone, and an IPv4 address as IPv4. */
  readonly text: string
  /** As 128 bits, with IPv4 in the place where IPv6 maps it. */
  readonly bits: bigint
  /** The last result of `clientOf`. */
  client?: { readonly prefix: number; readonly key: string }
}

/** The first and last address of a CIDR range, in `Address.bits`. */
export type Range = readonly [first: bigint, last: bigint]

const MAPPED_IPV4 = 0xffffn << 32n
const WITH_PORT_OR_ZONE = /^(?:\[([\da-f:.]+)(?:%[^\]]*)?\](?::\d+)?|([\d.]+):\d+|([\da-f:.]+)(?:%.*)?)$/i
const MAX_LENGTH = 100
/** The library would also read '10.1' and '010.0.0.1', as no user means them. */
const DOTTED_QUAD = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)$/

// Parsing takes microseconds, and the same clients come back.
const parsed = new LRUCache<string, Address>({ maxSize: 20_000, sizeCalculation: () => 1 })

/** `reported` without port or zone, if it is an address at all. */
export function cleanAddress(reported: unknown): string | undefined {
  if (typeof reported !== 'string') return
  return DOTTED_QUAD.test(reported) ? reported : parseAddress(reported)?.text
}

/** The address in what a socket or a proxy reported, if there is one. */
function parseAddress(reported: string): Address | undefined {
  let address = parsed.get(reported)
  if (address) return address
  const parts = reported.length <= MAX_LENGTH ? WITH_PORT_OR_ZONE.exec(reported) : null
  const ip = parts && parseIp(parts[1] ?? parts[2] ?? parts[3]!)
  if (!ip) return
  address = { text: ip.toString(), bits: bitsOf(ip), client: undefined }
  parsed.set(reported, address)
  return address
}

/**
 * An address as bits, to look up in ranges. A plain IPv4 address gives a number and skips the parser and
 * its cache, which cost as much as a whole decision in process.
 */
export function bitsIn(reported: string): number | bigint | undefined {
  if (!DOTTED_QUAD.test(reported)) return parseAddress(reported)?.bits
  let bits = 0xffff
  let octet = 0
  for (let i = 0; i < reported.length; i++) {
    const digit = reported.charCodeAt(i) - 48
    if (digit < 0) bits = bits * 256 + octet
    octet = digit < 0 ? 0 : octet * 10 + digit
  }
  return bits * 256 + octet
}

/** Who is counted for an address: itself for IPv4, its network for IPv6. Other text stands for itself. */
export function clientOf(reported: string, ipv6Prefix: number): string {
  const address = reported.includes(':') ? parseAddress(reported) : undefined
  if (!address) return reported
  if (address.bits >> 32n === 0xffffn) return address.text
  if (address.client?.prefix !== ipv6Prefix) {
    const [first] = rangeOf(address.bits, ipv6Prefix)
    const groups = [112n, 96n, 80n, 64n, 48n, 32n, 16n, 0n].map((shift) => Number((first >> shift) & 0xffffn))
    address.client = { prefix: ipv6Prefix, key: new ipaddr.IPv6(groups).toString() }
  }
  return address.client.key
}

/** A CIDR range, or a single address. */
export function parseRange(text: string): Range | undefined {
  const [, start = '', length] = /^([\da-f:.]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? []
  const ip = parseIp(start)
  if (!ip) return
  const prefix = length === undefined ? 128 : Number(length) + (start.includes(':') ? 0 : 96)
  return prefix <= 128 ? rangeOf(bitsOf(ip), prefix) : undefined
}

function parseIp(text: string): ipaddr.IPv4 | ipaddr.IPv6 | undefined {
  if (!text.includes(':') && !DOTTED_QUAD.test(text)) return
  try {
    return ipaddr.process(text)
  } catch {
    return undefined
  }
}

function bitsOf(ip: ipaddr.IPv4 | ipaddr.IPv6): bigint {
  if ('octets' in ip) return MAPPED_IPV4 | BigInt(ip.octets.reduce((bits, octet) => bits * 256 + octet))
  return ip.parts.reduce((bits, part) => (bits << 16n) | BigInt(part), 0n)
}

function rangeOf(bits: bigint, prefix: number): Range {
  const hosts = (1n << BigInt(128 - prefix)) - 1n
  return [bits & ~hosts, bits | hosts]
}

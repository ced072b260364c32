import type { IPv4, IPv6 } from 'ipaddr.js'
import { carriedIpv4 } from './carried-ipv4.js'
import { detached } from './detached.js'
import { lruOf } from './lru-cache.js'
import { ipaddr } from './on-demand.cjs'

interface Address {
  /** Without port or zone, and an IPv4 address as IPv4. */
  readonly text: string
  /** As 128 bits, with IPv4 in the place where IPv6 maps it. */
  readonly bits: bigint
  /** The bits of the IPv4 client that it carries, or else its own. */
  readonly clientBits: bigint
  readonly clientIsIpv4: boolean
  /** The results of `clientOf`, by prefix. */
  readonly networks: Map<number, string>
}

/** The first and last address of a CIDR range, in `Address.bits`. */
export type Range = readonly [first: bigint, last: bigint]

const MAPPED_IPV4 = 0xffffn << 32n
const WITH_PORT_OR_ZONE = /^(?:\[([\da-f:.]+)(?:%[^\]]*)?\](?::\d+)?|([\d.]+):\d+|([\da-f:.]+)(?:%.*)?)$/i
/** Some CDNs put a port after an IPv6 address without brackets. It is cut off only if the whole is no address. */
const BARE_PORT = /:\d{1,5}$/
const MAX_LENGTH = 100
/** The library would also read '10.1' and '010.0.0.1', as no user means them. */
const DOTTED_QUAD = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)$/

// Parsing takes microseconds, and the same clients come back.
const parsed = lruOf<Address>(20_000)

/** `reported` without port or zone, if it is an address at all. */
export function cleanAddress(reported: unknown): string | undefined {
  if (typeof reported !== 'string') return
  return DOTTED_QUAD.test(reported) ? reported : parseAddress(reported)?.text
}

/** The address in what a socket or a proxy reported, if there is one. */
function parseAddress(reported: string): Address | undefined {
  let address = parsed.get(reported)
  if (address) return address
  const parts = reported.length <= MAX_LENGTH ? WITH_PORT_OR_ZONE.exec(reported.trim()) : null
  if (!parts) return
  const [, inBrackets, ipv4, bare] = parts
  const ip = parseIp(inBrackets ?? ipv4 ?? bare!) ?? parseIp(bare?.replace(BARE_PORT, '') ?? '')
  if (!ip) return
  const client = ('parts' in ip && carriedIpv4(ip)) || ip
  const bits = bitsOf(ip)
  address = {
    text: ip.toString(),
    bits,
    clientBits: client === ip ? bits : bitsOf(client),
    clientIsIpv4: 'octets' in client,
    networks: new Map(),
  }
  parsed.set(detached(reported), address)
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

/** The bits of the IPv4 client inside an IPv6 address, if it carries one. Ranges match these too. */
export function carriedBitsIn(reported: string): bigint | undefined {
  const address = reported.includes(':') ? parseAddress(reported) : undefined
  return address?.clientBits === address?.bits ? undefined : address?.clientBits
}

/** Who is counted for an address: the first address of its client's network. Other text stands for itself. */
export function clientOf(reported: string, ipv6Prefix: number, ipv4Prefix = 32): string {
  if (!reported.includes(':')) {
    if (ipv4Prefix === 32 || !DOTTED_QUAD.test(reported)) return reported
    return ipv4Network(Number(bitsIn(reported)), ipv4Prefix)
  }
  const address = parseAddress(reported)
  if (!address) return reported
  const { clientBits, clientIsIpv4, networks } = address
  const prefix = clientIsIpv4 ? ipv4Prefix : ipv6Prefix
  let network = networks.get(prefix)
  if (network === undefined) {
    network = clientIsIpv4 ? ipv4Network(Number(clientBits), prefix) : ipv6Network(clientBits, prefix)
    networks.set(prefix, network)
  }
  return network
}

function ipv4Network(bits: number, prefix: number): string {
  const first = bits & (-1 << (32 - prefix))
  return `${first >>> 24}.${(first >>> 16) & 255}.${(first >>> 8) & 255}.${first & 255}`
}

function ipv6Network(bits: bigint, prefix: number): string {
  const [first] = rangeOf(bits, prefix)
  const groups = [112n, 96n, 80n, 64n, 48n, 32n, 16n, 0n].map((shift) => Number((first >> shift) & 0xffffn))
  return new (ipaddr().IPv6)(groups).toString()
}

/** A CIDR range, or a single address. */
export function parseRange(text: string): Range | undefined {
  const [, start = '', length] = /^([\da-f:.]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? []
  const ip = parseIp(start)
  if (!ip) return
  const prefix = length === undefined ? 128 : Number(length) + (start.includes(':') ? 0 : 96)
  return prefix <= 128 ? rangeOf(bitsOf(ip), prefix) : undefined
}

function parseIp(text: string): IPv4 | IPv6 | undefined {
  if (!text.includes(':') && !DOTTED_QUAD.test(text)) return
  try {
    return ipaddr().process(text)
  } catch {
    return undefined
  }
}

function bitsOf(ip: IPv4 | IPv6): bigint {
  if ('octets' in ip) return MAPPED_IPV4 | BigInt(ip.octets.reduce((bits, octet) => bits * 256 + octet))
  return ip.parts.reduce((bits, part) => (bits << 16n) | BigInt(part), 0n)
}

function rangeOf(bits: bigint, prefix: number): Range {
  const hosts = (1n << BigInt(128 - prefix)) - 1n
  return [bits & ~hosts, bits | hosts]
}

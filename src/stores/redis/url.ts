const SCHEME = /^(?:redis|valkey)(s?):\/\//i
const ENCODE = 'percent-encode the user name and password, as encodeURIComponent does'

export const WHAT_TO_PASS = 'pass a redis:// or rediss:// URL, or an ioredis or node-redis client'

/** The URL or socket path as ioredis reads it. A file of secrets often leaves a line break at the end. */
export function plainUrl(text: string): string {
  return text.trim().replace(SCHEME, (_, secure) => (secure ? 'rediss://' : 'redis://'))
}

/**
 * How to fix a URL that cannot work, if it cannot. It never quotes the URL. It also refuses those in which a part of
 * the password would be read as the address, because errors name the address.
 */
export function problemOfUrl(text: string): string | undefined {
  const plain = plainUrl(text)
  if (plain.startsWith('/')) return /^\/\/|^[^?]*(:.*@|=)/.test(plain) ? WHAT_TO_PASS : undefined
  if (!SCHEME.test(plain)) return WHAT_TO_PASS
  if (!URL.canParse(plain)) return `check its host and port, and ${ENCODE}`

  const { username, password, hostname, pathname, searchParams, hash } = new URL(plain)
  const query = [...searchParams].flatMap(([name, value]) =>
    /^(password|username)$/.test(name) ? [] : [name, value],
  )
  if ([pathname, hash, ...query].some((part) => part.includes('@'))) return ENCODE
  try {
    decodeURIComponent(`${username}:${password}`)
  } catch {
    return ENCODE
  }
  if (!/^([\w.-]*|\[.*\])$/.test(hostname))
    return 'write it as redis://user:password@host:port, with one host'
  if (!/^\/?(\d+\/?)?$/.test(pathname)) return 'after the host and port, give only the number of a database'
}

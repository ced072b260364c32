import { messageOf } from '../../base/errors.js'

type Fix = readonly [RegExp, string]

/** Somebody has to act: waiting will not end these. */
const LASTING: readonly Fix[] = [
  [/\bOOM\b/, 'Redis is out of memory: raise maxmemory, or set maxmemory-policy to volatile-ttl'],
  [/READONLY/, 'this is a read-only replica: connect to the master, or go through Sentinel'],
  [/WRONGPASS|NOAUTH|invalid password|AUTH/, 'check the user name and password'],
  [/NOPERM.*'cluster/, 'this is a Redis Cluster: grant the ACL +cluster|slots +cluster|info +asking'],
  [/NOPERM.*'select/, 'grant the ACL +select, or use database 0'],
  [
    /NOPERM|permission|can't (run|access)/,
    'grant the ACL +@read +@write +@scripting +time on the keys of the prefix',
  ],
  [/max number of clients/, 'Redis has no room for another connection: raise maxclients, or close some'],
  [/\bDENIED\b/, 'Redis is in protected mode: give it a password'],
  [/altnames|certificate's CN/, "connect by a host name that Redis's certificate holds"],
  [/alert.*certificate|certificate required/, 'Redis wants a client certificate: pass a client that has one'],
  [/certificate/i, "Redis's certificate is out of date or not trusted: name its CA in NODE_EXTRA_CA_CERTS"],
  [/\b(TLS|SSL)\b/, 'check that this port speaks TLS: if it does not, use redis://'],
  [/ENOTFOUND/, 'check the host name'],
  [/MISCONF/, 'Redis cannot save to disk: fix that, or turn persistence off'],
  [/^MOVED/, 'this is one node of a Redis Cluster: pass its URL, or a Cluster client, as `redis`'],
  [/DB index|SELECT is not allowed/, "this server has no such database: correct the number at the URL's end"],
  [
    /unknown command .eval/i,
    'this server runs no scripts: if it is a Sentinel, pass a client that has it among its `sentinels`',
  ],
  [/unknown .*command|not allowed from|'struct'/i, 'this server cannot run the Lua scripts of Redis 6.2'],
  [/client is closed/i, 'call its connect(), and keep it open for as long as the limiter is'],
  [
    /ECONNRESET|EPIPE|closed/,
    'the server hangs up: if it is full, raise maxclients; if it wants TLS, use rediss://; if it is a proxy, pass its URL',
  ],
]

const PASSING: readonly Fix[] = [
  [/NOREPLICAS/, 'too few replicas are in step: bring them back, or lower min-replicas-to-write'],
  [/LOADING/, 'Redis is loading its keys, and will answer when it has finished'],
  [/TRYAGAIN/, 'until the move ends, its keys are counted in each process, and none fails open'],
  [/\bBUSY\b/, 'a slow script holds Redis: end it with SCRIPT KILL'],
  [/CLUSTERDOWN/, 'a slot has no master: bring it back, and set cluster-require-full-coverage to no'],
  [/redirections/i, 'a master of the Cluster is out of reach: check the address that it announces'],
  [/is not connected/, 'Redis is frozen, out of reach, or slow to take a connection'],
  [/no reply within/, 'Redis is frozen or out of reach; if it is only far away, raise `timeout`'],
]

const fixIn = (fixes: readonly Fix[], cause: unknown) =>
  fixes.find(([pattern]) => pattern.test(messageOf(cause)))?.[1]

/** What went wrong with Redis, and how to fix it. */
export function explain(cause: unknown): string {
  const fix = fixIn(LASTING, cause) ?? fixIn(PASSING, cause) ?? 'check that Redis is running at that address'
  return `${messageOf(cause)} (${fix})`
}

/** For the `catch` of a call that reads `what`. */
export const cannotRead =
  (what: string) =>
  (cause: unknown): never => {
    throw new Error(`headgate: cannot read ${what} from Redis: ${explain(cause)}`, { cause })
  }

/** How to fix it, if waiting will not. */
export const lastingFix = (cause: unknown) => fixIn(LASTING, cause)

const matching = (pattern: RegExp) => (error: unknown) => pattern.test(messageOf(error))

/** How the system, ioredis and node-redis say that a connection broke. */
const DROPS = [
  '^(read|write) E[A-Z]+$',
  '^Connection is closed',
  'due to connection close',
  "^Stream isn't writeable",
  '^Cluster is ended',
  '^None of startup nodes',
  '^Socket closed unexpectedly',
  '^The client is offline',
]

/** A connection broke, which says nothing about Redis: the next one may well work. */
export const isDrop = matching(new RegExp(DROPS.join('|')))
export const isMissingScript = matching(/NOSCRIPT/)
export const isRedirect = matching(/^MOVED /)
export const isSlotMoving = matching(/TRYAGAIN/)
/** Redis is up, but the keys are on a node that this client does not reach, or on their way to another. */
export const isElsewhere = (error: unknown) => isRedirect(error) || isSlotMoving(error)
export const isCrossSlot = matching(/CROSSSLOT/)
/** A script called a command that this server, or this user, does not allow there. Few servers say which. */
export const isRefusedInScript = matching(
  /unknown .*command|not allowed from|executing the script|ACL failure in script|'time'/i,
)

/**
 * A client's error, fit to show. The original can hold the password: clients attach the command that failed,
 * and a server that does not know AUTH or HELLO repeats their arguments.
 */
export function withoutSecrets(error: unknown): Error {
  // A Cluster client wraps what a node told it.
  const cause = (error as { lastNodeError?: unknown } | undefined)?.lastNodeError ?? error
  const message = messageOf(cause).replace(/,? with args beginning with.*/s, '')
  const code = (cause as { code?: unknown } | undefined)?.code
  return Object.assign(new Error(message), typeof code === 'string' && { code })
}

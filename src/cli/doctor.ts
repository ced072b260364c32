import { randomUUID } from 'node:crypto'
import { messageOf, printable } from '../base/errors.js'
import { CONSUME, PEEK } from '../core/check.js'
import { CHARGED, LIMITED } from '../core/outcome.js'
import { timeoutOf } from '../limiter/options.js'
import { compileAlone } from '../policy/alone.js'
import { RedisCatalog } from '../stores/redis/catalog.js'
import { type Flags, UsageError } from './arguments.js'
import { type Session, withRedis } from './redis.js'
import type { Report } from './report.js'
import { SharedStore } from './shared-store.js'

interface Finding {
  readonly check: string
  /** After a warning, Redis can still serve. */
  readonly status: 'ok' | 'warning' | 'failed'
  readonly detail: string
}

type Result = Omit<Finding, 'check'>

const ROUND_TRIPS = 9
/** Each limited request waits for one round trip. */
const SLOW_MS = 10
const NEARLY_FULL = 0.9

const ok = (detail: string): Result => ({ status: 'ok', detail })
const warning = (detail: string): Result => ({ status: 'warning', detail })

/** Whether this Redis can serve limiters. It touches no client's count, and what it writes expires within a minute. */
export async function doctor(flags: Flags): Promise<Report> {
  const findings = await withRedis(flags, examine).catch((error: unknown): Finding[] => {
    if (error instanceof UsageError) throw error
    return [{ check: 'connection', status: 'failed', detail: messageOf(error) }]
  })
  const failed = findings.some(({ status }) => status === 'failed')
  const lines = findings.map(({ check, status, detail }) =>
    printable(`${status.padEnd(8)} ${check.padEnd(11)} ${detail}`),
  )
  return {
    data: { ok: !failed, checks: findings },
    lines: [...lines, '', failed ? 'This Redis cannot serve headgate.' : 'This Redis can serve headgate.'],
    failed,
  }
}

async function examine(session: Session): Promise<Finding[]> {
  const store = new SharedStore(session)
  const checks = {
    decision: () => decision(store),
    slots: () => slots(store),
    latency: () => latency(store),
    acl: () => acl(session, store),
    eviction: () => eviction(session),
  }
  const findings: Finding[] = [{ check: 'connection', ...ok('Redis answers') }]
  for (const [check, run] of Object.entries(checks)) {
    const result = await run().catch(
      (error: unknown): Result => ({ status: 'failed', detail: messageOf(error) }),
    )
    // One cause often fails several checks.
    if (!findings.some(({ detail }) => result.status === 'failed' && detail === result.detail)) {
      findings.push({ check, ...result })
    }
  }
  await store.redis.close()
  return findings
}

const [probe] = compileAlone({
  rules: { 'headgate doctor': { limit: 1, window: '1m', algorithm: 'sliding-log' } },
}).rules
const newCheck = () => probe!.check(randomUUID(), {}, 1)!

async function decision(store: SharedStore): Promise<Result> {
  const check = newCheck()
  const verdicts = [
    (await store.decide(check, CONSUME)).verdict,
    (await store.decide(check, CONSUME)).verdict,
  ]
  await store.reset([check])
  if (verdicts[0] !== CHARGED || verdicts[1] !== LIMITED)
    throw new Error('a limit of 1 did not allow exactly one request')
  return ok('a limit of 1 allowed one request and denied the next')
}

async function slots({ redis }: SharedStore): Promise<Result> {
  const { cause } = await redis.health()
  if (cause) throw new Error(`Redis failed: ${cause}`)
  const { length } = await redis.keyStarts()
  return ok(length > 1 ? `all ${length} hash tags are served` : 'one server holds all keys')
}

async function latency(store: SharedStore): Promise<Result> {
  const times: number[] = []
  for (let i = 0; i < ROUND_TRIPS; i++) {
    const startedAt = performance.now()
    await store.decide(newCheck(), PEEK)
    times.push(performance.now() - startedAt)
  }
  const medianMs = times.sort((a, b) => a - b)[ROUND_TRIPS >> 1]!
  const detail = `a decision takes ${medianMs.toFixed(1)} ms from here`
  if (medianMs > timeoutOf({})) throw new Error(`${detail}, which is more than the default \`timeout\``)
  return medianMs > SLOW_MS ? warning(`${detail}: keep Redis close to the app`) : ok(detail)
}

/** Limits work without what this tries, so a refusal is a warning. */
async function acl({ connection, prefix }: Session, store: SharedStore): Promise<Result> {
  try {
    await new RedisCatalog(connection, prefix).read()
    await store.listing.probe()
    return ok('this user may also read the rules and list clients')
  } catch (error) {
    return warning(messageOf(error))
  }
}

async function eviction({ redis }: Session): Promise<Result> {
  const nodes = 'nodes' in redis ? redis.nodes('master') : [redis]
  const results = await Promise.all(
    nodes.map((node) =>
      node
        .info('memory')
        .then(evictionIn, (error) => warning(`cannot read the eviction policy: ${messageOf(error)}`)),
    ),
  )
  return results.find(({ status }) => status !== 'ok') ?? results[0]!
}

function evictionIn(info: string): Result {
  const field = (name: string) => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1]
  const policy = field('maxmemory_policy')
  const most = Number(field('maxmemory'))
  if (!policy) return warning('this server does not tell its eviction policy')
  if (!most) return ok('there is no maxmemory, so nothing is evicted')
  const share = Number(field('used_memory')) / most
  const detail = `${policy}, with ${Math.round(share * 100)}% of maxmemory in use`
  const fix = 'set maxmemory-policy to volatile-ttl'
  if (policy === 'noeviction') return warning(`${detail}; when Redis is full, limiting stops: ${fix}`)
  if (policy !== 'volatile-ttl')
    return warning(`${detail}; when Redis is full, lockouts and quotas can be lost: ${fix}`)
  return share > NEARLY_FULL ? warning(`${detail}; counts will be evicted: raise maxmemory`) : ok(detail)
}

import { type Duration, toMs } from '../../base/duration.js'
import type { Eventually } from '../../base/eventually.js'
import { duration, fields, name, validate, wholeNumber } from '../../base/validation.js'
import type { Adjusted } from '../../core/adjustment.js'
import { type Check, usesRedis } from '../../core/check.js'
import { MAX_TOP } from '../../core/history.js'
import type { Subject } from '../../core/subject.js'
import type { CompiledRule } from '../../policy/rule.js'
import { MemoryListing } from '../../stores/memory/listing.js'
import type { Engine } from '../engine.js'
import { requireOptions } from '../question.js'
import { noSuchRule, rulesNamed } from '../targets.js'
import {
  type BlockedEntry,
  clientsOf,
  everyoneUnder,
  lockouts,
  resetEach,
  type Selection,
  type Source,
} from './clients.js'
import {
  DEFAULT_MINUTES,
  MAX_HISTORY_MS,
  minutesFor,
  Past,
  type RejectionEntry,
  type TopEntry,
} from './past.js'
import { selectionsFor, selectionsWhere } from './selections.js'

/** What a limiter can tell about its clients. Each method rejects if Redis is down. */
export interface Monitoring<Req> {
  /**
   * The most-rejected clients across all servers, most first: 10 unless `count` says, in the last six minutes
   * unless `since` says.
   */
  top(options?: { rule?: string; count?: number; since?: Duration }): Promise<TopEntry[]>

  /** When the subject was rejected and under which rule, by the minute, as far back as `history` goes. */
  rejections(
    subject: Subject | string | Req,
    options?: { rule?: string; since?: Duration },
  ): Promise<RejectionEntry[]>

  /** The clients who are locked out now, the longest lockout first. It scans Redis, so it is not for each request. */
  blocked(options?: { rule?: string }): Promise<BlockedEntry[]>

  /**
   * Resets every client whose key has the values of `where`; without it, every client. It scans Redis.
   * @example await limiter.resetAll({ rule: 'login', where: { account: 'bob' } })
   */
  resetAll(options?: { rule?: string; where?: Subject }): Promise<{ count: number }>
}

const since = duration(1, MAX_HISTORY_MS)
const topSchema = fields({ rule: name, count: wholeNumber(1, MAX_TOP), since })
const rejectionsSchema = fields({ rule: name, since })

const isShared = ({ rule }: Selection) => usesRedis(rule.counters[0]!)

/** `prepare` is awaited before the rules are read. `reset` and `subjectIn` are the limiter's own. */
export function monitoringOf<Req>(
  engine: Engine,
  prepare: (rule: string | undefined) => Promise<void>,
  reset: (checks: readonly Check[]) => Promise<readonly Adjusted[]>,
  subjectIn: (given: unknown, rule: string | undefined) => Eventually<Subject | string>,
): Monitoring<Req> {
  const { backend, clock, rejections: recorder } = engine
  const inProcess = new MemoryListing(engine.memory, clock)

  async function requireRules(wanted: string | undefined): Promise<CompiledRule[]> {
    await prepare(wanted)
    engine.requireOpen()
    if (engine.policy.unknown) throw new Error('headgate: the policy has not been read yet')
    const policy = engine.policy.current
    const named = rulesNamed(policy, undefined, wanted)
    if (wanted === undefined || named.length > 0) return named
    throw noSuchRule(wanted, policy.rules)
  }

  async function pastOf(since: Duration | undefined, byDefault: number): Promise<Past> {
    const minutes = since === undefined ? byDefault : minutesFor(toMs('since', since))
    if (minutes > recorder.keptMinutes + 1) {
      engine.log.warnOnce('`since` reaches further back than this limiter keeps rejections: raise `history`')
    }
    await recorder.flush(false)
    // In Redis, other limiters may keep more.
    return new Past(
      backend.history,
      clock(),
      backend.shared ? minutes : Math.min(minutes, recorder.keptMinutes),
    )
  }

  /** Which store to search for which of these. */
  function sourcesOf(selections: readonly Selection[]): Source[] {
    if (!backend.listing) return [[inProcess, selections]]
    return [
      [backend.listing, selections.filter(isShared)],
      [inProcess, selections.filter((selection) => !isShared(selection))],
    ]
  }

  async function resetOrThrow(checks: readonly Check[]): Promise<readonly Adjusted[]> {
    const answers = await reset(checks)
    if (!answers.some(({ degraded }) => degraded)) return answers
    throw new Error('headgate: Redis failed before every client was reset: call resetAll again')
  }

  return {
    async top(options = {}) {
      validate(topSchema, options, 'the options')
      const past = await pastOf(options.since, Math.min(DEFAULT_MINUTES, recorder.keptMinutes))
      const own = engine.policy.current.rules.map((rule) => rule.name)
      const rules = options.rule === undefined ? [...own, ...(await backend.history.rules())] : [options.rule]
      return past.top(rules, options.count ?? 10)
    },

    async rejections(subject, options = {}) {
      validate(rejectionsSchema, options, 'the options')
      const selections = selectionsFor(
        engine,
        await requireRules(options.rule),
        await subjectIn(subject, options.rule),
      )
      const past = await pastOf(options.since, recorder.keptMinutes)
      return addedUp(await past.rejections(selections))
    },

    async blocked(options = {}) {
      requireOptions(options, ['rule'])
      return lockouts(sourcesOf((await requireRules(options.rule)).map(everyoneUnder)))
    },

    async resetAll(options = {}) {
      requireOptions(options, ['rule', 'where'])
      const rules = await requireRules(options.rule)
      const selections = 'where' in options ? selectionsWhere(rules, options.where) : rules.map(everyoneUnder)
      // What this process holds goes first, or a block that waits could reach Redis behind the scan. What it
      // counted in an outage goes too, or it would be back in the next.
      const sources: Source[] = backend.listing
        ? [
            [engine.stores.held, selections],
            [inProcess, selections],
            [backend.listing, selections.filter(isShared)],
          ]
        : [[inProcess, selections]]
      let count = 0
      for (const [listing, some] of sources) {
        for await (const found of clientsOf(listing, some)) count += await resetEach(found, resetOrThrow)
      }
      return { count }
    },
  }
}

/** One entry for each rule and minute, however many keys the subject stands for. */
function addedUp(entries: readonly (RejectionEntry & { key: string })[]): RejectionEntry[] {
  const sums = new Map<string, RejectionEntry>()
  for (const { key: _, ...entry } of entries) {
    const id = JSON.stringify([entry.rule, entry.at, entry.dryRun])
    sums.set(id, { ...entry, rejections: entry.rejections + (sums.get(id)?.rejections ?? 0) })
  }
  return [...sums.values()]
}

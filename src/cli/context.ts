import type { Flags } from './arguments.js'
import { ClientNames } from './client.js'
import { type KnownRule, knownRules, namesOf } from './known-rules.js'
import { type Session, withRedis } from './redis.js'
import type { Report } from './report.js'
import { SharedStore } from './shared-store.js'

/** What the commands about rules and clients work with. */
export interface Context {
  readonly operands: readonly string[]
  readonly flags: Flags
  readonly session: Session
  readonly store: SharedStore
  readonly known: readonly KnownRule[]
  readonly names: ClientNames
}

/** The rules that `--rule` names, or all. Throws if there are none. */
export function chosenRules({ flags, session, known }: Context): KnownRule[] {
  const rules = known.filter(({ name }) => flags.rule === undefined || name === flags.rule)
  if (rules.length > 0) return rules
  if (known.length > 0)
    throw new Error(`no rule '${flags.rule}' is known: use one of ${namesOf(known).join(', ')}`)
  const fix = 'check --redis and --prefix, or name the rules with --policy'
  throw new Error(
    `no rule is known, since no server has used one with the prefix '${session.prefix}': ${fix}`,
  )
}

export function withContext(
  operands: readonly string[],
  flags: Flags,
  command: (context: Context) => Promise<Report>,
): Promise<Report> {
  return withRedis(flags, async (session) => {
    const { known, notes } = await knownRules(session, flags.policy)
    const names = new ClientNames(known)
    const store = new SharedStore(session)
    try {
      const report = await command({ operands, flags, session, store, known, names })
      return { ...report, notes: [...notes, ...names.notesOn(operands), ...(report.notes ?? [])] }
    } finally {
      await store.redis.close()
    }
  })
}

import { parseArgs } from 'node:util'
import { messageOf } from '../base/errors.js'
import { MAX_TOP } from '../core/history.js'

export const HELP = `Usage: headgate <command> [options]

Clients
  top                               the most-rejected clients
  blocked                           the clients who are locked out now
  inspect <client>                  what a client has used and has left under each rule
  history <client>                  when a client was rejected, and under which rule
  reset <client>                    forget a client's count and lockout
  reset <client> --all              the same for every key with this value: account=bob
  block <client> --for <time>       lock a client out, such as --for 15m

Rules
  rules                             the rules in use
  replay <log…> --policy <file>     whom a policy would have denied; needs no Redis
  replay <log…> --suggest <window>  the limits that would have left clients alone
  policy check <file>               check a JSON or YAML policy; needs no Redis
  policy push <file>                check a policy and publish it to Redis
  policy show                       print the published policy

Redis
  doctor                            check that this Redis can serve limiters

A client is a key as the command prints it, or attributes: tenant=acme plan=pro

Options
  --redis <url>    default: REDIS_URL; any node of a Cluster will do
  --prefix <text>  the limiter's prefix (default: hg)
  --rule <name>    only this rule; reset and block need it when several apply
  --since <time>   how far back top and history look, such as 2h
  --count <n>      how many clients top and replay list (default: 10, at most 200)
  --policy <file>  take the rules from this file, not from the published policy
  --by <a,b>       what --suggest counts by (default: ip)
  --reveal <a,b>   attributes whose long values replay prints whole
  --yes            do not ask before reset --all
  --json           print JSON
  -h, --help       print this

Exit status: 0 done, 1 failed, 2 wrong usage
`

/** A mistake in the command line, which exits with status 2. */
export class UsageError extends Error {}

const text = { type: 'string' } as const
const options = {
  redis: text,
  prefix: text,
  rule: text,
  count: text,
  for: text,
  policy: text,
  suggest: text,
  by: text,
  reveal: text,
  since: text,
  all: { type: 'boolean' },
  yes: { type: 'boolean' },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const

export type Flags = ReturnType<typeof parseArgs<{ options: typeof options }>>['values']

const CLIENT = { operand: 'a client', most: Number.POSITIVE_INFINITY, flags: ['rule', 'policy'] }
const FILE = { operand: 'a file', most: 1, flags: [] }

const COMMANDS = new Map<string, { operand?: string; most: number; flags: readonly string[] }>([
  ['top', { most: 0, flags: ['rule', 'count', 'since'] }],
  ['blocked', { most: 0, flags: CLIENT.flags }],
  ['inspect', CLIENT],
  ['history', { ...CLIENT, flags: [...CLIENT.flags, 'since'] }],
  ['reset', { most: CLIENT.most, flags: [...CLIENT.flags, 'all', 'yes'] }],
  ['block', { ...CLIENT, flags: [...CLIENT.flags, 'for'] }],
  ['rules', { most: 0, flags: ['policy'] }],
  ['replay', { most: Number.POSITIVE_INFINITY, flags: ['policy', 'suggest', 'by', 'count', 'reveal'] }],
  ['policy check', FILE],
  ['policy push', FILE],
  ['policy show', { most: 0, flags: [] }],
  ['doctor', { most: 0, flags: [] }],
])
const EVERYWHERE = ['redis', 'prefix', 'json']

/** Turns whatever `step` throws into a usage error. */
export function asUsage<T>(step: () => T): T {
  try {
    return step()
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
}

/** How many clients to list. */
export function countOf({ count = '10' }: Flags): number {
  if (/^[1-9]\d*$/.test(count) && Number(count) <= MAX_TOP) return Number(count)
  throw new UsageError(`--count is '${count}': use a whole number from 1 to ${MAX_TOP}`)
}

/** No command means that help was asked for. */
export function parseCommandLine(args: string[]): { command?: string; operands: string[]; flags: Flags } {
  const { values: flags, positionals } = asUsage(() => parseArgs({ args, options, allowPositionals: true }))
  if (flags.help) return { operands: [], flags }
  const words = positionals[0] === 'policy' ? 2 : 1
  const command = positionals.slice(0, words).join(' ')
  const operands = positionals.slice(words)
  const usage = COMMANDS.get(command)
  if (!usage) {
    const problem = command ? `'${command}' is not a command` : 'name a command'
    throw new UsageError(`${problem}: use ${[...COMMANDS.keys()].join(', ')}`)
  }
  if (usage.operand && operands.length === 0) throw new UsageError(`${command} needs ${usage.operand}`)
  if (operands.length > usage.most) throw new UsageError(`${command} does not take '${operands[usage.most]}'`)
  const stray = Object.keys(flags).find((flag) => !EVERYWHERE.includes(flag) && !usage.flags.includes(flag))
  if (stray) throw new UsageError(`${command} does not take --${stray}`)
  return { command, operands, flags }
}

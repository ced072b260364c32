import { toMs } from '../base/duration.js'
import { MAX_HISTORY_MS } from '../limiter/monitoring/past.js'
import { asUsage, countOf, type Flags, UsageError } from './arguments.js'
import { block, reset, resetAll } from './changes.js'
import { type Context, withContext } from './context.js'
import { inspect } from './inspect.js'
import { blocked, history, top } from './lists.js'
import type { Report } from './report.js'
import { rules } from './rules.js'

/** Checks the options first, so that wrong usage is reported without Redis. */
export function clientCommand(command: string, operands: readonly string[], flags: Flags): Promise<Report> {
  const count = countOf(flags)
  const durationMs = command === 'block' ? asUsage(() => toMs('--for', flags.for)) : 0
  const sinceMs =
    flags.since === undefined ? undefined : asUsage(() => toMs('--since', flags.since, 1, MAX_HISTORY_MS))
  if (command === 'reset' && operands.length === 0 && !(flags.all && flags.rule)) {
    throw new UsageError('reset needs a client; or, for all the clients of a rule, --all and --rule')
  }
  // As an unset shell variable leaves it.
  if (operands.includes('')) throw new UsageError('the client is empty')

  const commands: Record<string, (context: Context) => Promise<Report>> = {
    rules,
    blocked,
    inspect,
    reset: flags.all ? resetAll : reset,
    block: (context) => block(context, durationMs),
    top: (context) => top(context, count, sinceMs),
    history: (context) => history(context, sinceMs),
  }
  return withContext(operands, flags, commands[command]!)
}

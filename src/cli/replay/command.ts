import { realpathSync } from 'node:fs'
import { toMs } from '../../base/duration.js'
import { asUsage, countOf, type Flags, UsageError } from '../arguments.js'
import { numberText, type Report, timeText } from '../report.js'
import { Denials } from './denials.js'
import { STDIN } from './lines.js'
import { showProgress } from './progress.js'
import type { Study } from './study.js'
import { Suggestion } from './suggest.js'
import { Traffic } from './traffic.js'

/** All are open at once, and a process may usually open 1,024 files. */
const MAX_LOGS = 1000

export async function replay(operands: readonly string[], flags: Flags): Promise<Report> {
  const paths = pathsOf(operands)
  const study = studyOf(flags)
  const traffic = new Traffic(paths)
  const clearProgress = showProgress(traffic, paths)
  try {
    await traffic.play((fields, now) => study.add(fields, now))
  } finally {
    clearProgress()
    await study.simulation.close()
  }

  const { requests, skipped, from, to, firstSkipped } = traffic
  const { data, lines, notes = [] } = study.report(requests)
  const missing = [...study.simulation.neverSeen]
  return {
    data: { requests, skipped, ...data },
    lines: [`Requests: ${numberText(requests)}, from ${timeText(from)} to ${timeText(to)} UTC.`, ...lines],
    notes: [
      ...(skipped > 0 ? [`Lines skipped: ${numberText(skipped)}. The first is ${firstSkipped}`] : []),
      ...(missing.length > 0
        ? [`No line has ${missing.join(' or ')}, so every request was taken to have none.`]
        : []),
      ...study.simulation.addresses.notes(),
      ...notes,
    ],
    notesAddToData: true,
  }
}

function pathsOf(operands: readonly string[]): readonly string[] {
  if (operands.length === 0 && process.stdin.isTTY)
    throw new UsageError('replay needs a log, or one on standard input')
  if (operands.length > MAX_LOGS)
    throw new UsageError(`replay takes at most ${MAX_LOGS} logs: join some, oldest first`)
  // Patterns such as `access.log access.log*` name one file twice, which would double its traffic.
  const byFile = new Map(operands.map((path) => [fileOf(path), path]))
  return operands.length > 0 ? [...byFile.values()] : [STDIN]
}

function fileOf(path: string): string {
  try {
    return realpathSync(path)
  } catch {
    // A pipe has no real path, and a missing file is reported when it is read.
    return path
  }
}

const namesIn = (list: string) => list.split(',').map((name) => name.trim())

function studyOf(flags: Flags): Study {
  const { policy, suggest, by } = flags
  const reveal = namesIn(flags.reveal ?? '')
  if ((policy === undefined) === (suggest === undefined)) {
    throw new UsageError('replay needs either --policy <file> or --suggest <window>')
  }
  if (policy !== undefined) {
    if (by !== undefined) throw new UsageError('--by goes with --suggest: a policy says whom it counts')
    return new Denials(policy, countOf(flags), reveal)
  }
  asUsage(() => toMs('--suggest', suggest))
  return asUsage(() => new Suggestion(suggest!, namesIn(by ?? 'ip'), countOf(flags), reveal))
}

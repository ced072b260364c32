// A table is `{ title, rows }`, and its runs are interleaved. A row is a scenario:
//   name      what filters match
//   ours      headgate's run (see workload/run.js)
//   against   the runs to compare with, of which the best counts
//   over      a run whose figure is first taken from both sides
//   measure   from harness/measures.js; `perSecond` if unset
//   must, aim bounds on the ratio, or on our own figure if the row is `absolute`
//   onlyByName  too long for every run, so it runs only if a filter is its whole name
import { consume } from './consume.js'
import { fleets } from './fleets.js'
import { footprint } from './footprint.js'
import { frameworks } from './frameworks.js'
import { growth } from './growth.js'
import { guards } from './guards.js'
import { express, fastify } from './http.js'
import { inProcess } from './in-process.js'
import { monitoring } from './monitoring.js'
import { policy } from './policy.js'
import { quotas } from './quotas.js'
import { replay } from './replay.js'
import { startUp } from './start-up.js'

export const tables = [
  consume,
  fleets,
  inProcess,
  fastify,
  express,
  frameworks,
  growth,
  policy,
  quotas,
  guards,
  monitoring,
  replay,
  footprint,
  startUp,
]

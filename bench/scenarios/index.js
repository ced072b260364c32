// A table is `{ title, rows }`, and its runs are interleaved. A row is a scenario:
//   name      what filters match
//   ours      headgate's run (see workload/run.js)
//   against   the runs to compare with, of which the best counts
//   over      a run whose figure is first taken from both sides
//   measure   from harness/measures.js; `perSecond` if unset
//   must, aim bounds on the ratio, or on our own figure if there is nothing to compare with
import { consume } from './consume.js'
import { footprint } from './footprint.js'
import { growth } from './growth.js'
import { guards } from './guards.js'
import { express, fastify } from './http.js'
import { monitoring } from './monitoring.js'
import { policy } from './policy.js'
import { startUp } from './start-up.js'

export const tables = [consume, growth, fastify, express, policy, guards, monitoring, footprint, startUp]

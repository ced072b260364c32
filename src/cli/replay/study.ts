import type { Report } from '../report.js'
import type { Fields } from './formats.js'
import type { Simulation } from './simulation.js'

/** A question about past traffic, answered from its requests in order of time. */
export interface Study {
  readonly simulation: Simulation
  add(fields: Fields, now: number): void
  report(requests: number): Report & { data: object }
}

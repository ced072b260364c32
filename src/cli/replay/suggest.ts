import { MAX_NUMBER } from '../../base/validation.js'
import { LIMITED } from '../../core/outcome.js'
import { numberText, type Report, table } from '../report.js'
import type { Fields } from './formats.js'
import { Simulation } from './simulation.js'
import type { Study } from './study.js'

/** The default algorithm is exact up to this limit, and rounds times up to a slice of the window above it. */
const EXACT_LIMIT = 60
/** The shares of clients to leave alone, in thousandths. */
const SHARES = [990, 999, 1000]
const BAR_WIDTH = 40

/**
 * Each client's busiest window: the lowest limit that would have left it alone. Two rules of the real engine
 * measure it, so a policy with a suggested limit does just what the suggestion says.
 */
export class Suggestion implements Study {
  readonly simulation: Simulation
  readonly #peaks = new Map<string, number>()

  constructor(
    private readonly window: string,
    by: readonly string[],
    private readonly count: number,
    reveal: readonly string[],
  ) {
    this.simulation = new Simulation(
      {
        rules: {
          quiet: { by, window, limit: EXACT_LIMIT, dryRun: true },
          busy: { by, window, limit: MAX_NUMBER },
        },
      },
      reveal,
    )
  }

  add(fields: Fields, now: number): void {
    const { outcomes } = this.simulation.decide(fields, now)
    const quiet = outcomes[0]!
    const busy = outcomes[1]!
    const peak = this.#peaks.get(busy.check.key) ?? 0
    const {
      check: { limit },
      remaining,
    } = peak > EXACT_LIMIT || quiet.verdict >= LIMITED ? busy : quiet
    if (limit - remaining > peak) this.#peaks.set(busy.check.key, limit - remaining)
  }

  report(): Report & { data: object } {
    const clients = [...this.#peaks].map(([key, peak]) => ({ key, peak })).sort((a, b) => b.peak - a.peak)
    const limits = SHARES.map((share) => {
      const { peak: limit } = clients[Math.floor((clients.length * (1000 - share)) / 1000)]!
      return { percent: share / 10, limit, clientsDenied: clients.findIndex(({ peak }) => peak <= limit) }
    })
    const histogram = histogramOf(clients.map(({ peak }) => peak))
    const top = clients
      .slice(0, this.count)
      .map(({ key, peak }) => ({ key: this.simulation.shownKey('busy', key), peak }))
    const tallest = Math.max(...histogram.map((bar) => bar.clients))
    const bars = histogram.map(({ from, to, clients }) => [
      from === to ? numberText(to) : `${numberText(from)} to ${numberText(to)}`,
      clients,
      '#'.repeat(Math.ceil((clients / tallest) * BAR_WIDTH)),
    ])
    return {
      data: { window: this.window, clients: clients.length, limits, histogram, top },
      lines: [
        `Clients: ${numberText(clients.length)}. Each is counted by its requests in its busiest ${this.window}.`,
        '',
        ...table(['REQUESTS', 'CLIENTS', ''], bars),
        '',
        ...table(
          ['TO LEAVE ALONE', 'SET THE LIMIT TO', 'CLIENTS DENIED'],
          limits.map(({ percent, limit, clientsDenied }) => [`${percent}% of clients`, limit, clientsDenied]),
        ),
        '',
        ...table(
          ['BUSIEST CLIENTS', 'REQUESTS'],
          top.map(({ key, peak }) => [key, peak]),
        ),
      ],
    }
  }
}

/** Bars that end at 1, 2, 5, 10, 20, 50 and so on, from the lowest that has a client. `peaks` has the highest first. */
function histogramOf(peaks: readonly number[]): { from: number; to: number; clients: number }[] {
  const bars = []
  for (let step = 0, from = 1; from <= peaks[0]!; step++) {
    const to = [1, 2, 5][step % 3]! * 10 ** Math.floor(step / 3)
    const clients = peaks.reduce((sum, peak) => sum + Number(peak >= from && peak <= to), 0)
    if (clients > 0 || bars.length > 0) bars.push({ from, to, clients })
    from = to + 1
  }
  return bars
}

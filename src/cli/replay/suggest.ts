import { MAX_NUMBER } from '../../base/validation.js'
import { SLICES } from '../../core/algorithms/rolling-window.js'
import { shownKey } from '../../core/client-key.js'
import { LIMITED } from '../../core/outcome.js'
import { numberText, type Report, table } from '../report.js'
import type { Fields } from './formats.js'
import { Simulation } from './simulation.js'
import type { Study } from './study.js'

/** The shares of clients to leave alone, in thousandths. */
const SHARES = [990, 999, 1000]
const BAR_WIDTH = 40

/** The default algorithm is exact up to a limit of `SLICES`. Under a higher one it rounds times up, for every client. */
interface Peaks {
  /** One more than `SLICES` if the client went beyond that. */
  exact: number
  sliced: number
}

/**
 * Each client's busiest window: the lowest limit that would have left it alone. Two rules of the real engine
 * measure it, so a policy with a suggested limit does just what the suggestion says.
 */
export class Suggestion implements Study {
  readonly simulation: Simulation
  readonly #peaks = new Map<string, Peaks>()

  constructor(
    private readonly window: string,
    by: readonly string[],
    private readonly count: number,
    reveal: readonly string[],
  ) {
    this.simulation = new Simulation(
      {
        rules: {
          quiet: { by, window, limit: SLICES, dryRun: true },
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
    let peaks = this.#peaks.get(busy.check.key)
    if (!peaks) {
      peaks = { exact: 0, sliced: 0 }
      this.#peaks.set(busy.check.key, peaks)
    }
    peaks.exact = Math.max(peaks.exact, quiet.verdict >= LIMITED ? SLICES + 1 : quiet.used)
    peaks.sliced = Math.max(peaks.sliced, busy.used)
  }

  report(): Report & { data: object } {
    const clients = [...this.#peaks]
      .map(([key, { exact, sliced }]) => ({ key, peak: exact > SLICES ? sliced : exact }))
      .sort((a, b) => b.peak - a.peak)
    const peaks = clients.map(({ peak }) => peak)
    const slicedPeaks = [...this.#peaks.values()].map(({ sliced }) => sliced).sort((a, b) => b - a)
    const limits = SHARES.map((share) => {
      const rank = Math.floor((clients.length * (1000 - share)) / 1000)
      const underIt = peaks[rank]! > SLICES ? slicedPeaks : peaks
      const limit = underIt[rank]!
      return { percent: share / 10, limit, clientsDenied: underIt.indexOf(limit) }
    })
    const histogram = histogramOf(peaks)
    const { counter } = this.simulation.rules[0]!
    const top = clients.slice(0, this.count).map(({ key, peak }) => ({ key: shownKey(counter, key), peak }))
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

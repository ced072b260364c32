import { traitsOf } from '../../core/algorithms/index.js'
import type { Counter } from '../../core/check.js'
import { shownKey } from '../../core/client-key.js'
import { LIMITED } from '../../core/outcome.js'
import { withPolicyFile } from '../../sources/from-file.js'
import { numberText, type Report, ruleText, shareText, table } from '../report.js'
import type { Fields } from './formats.js'
import { Simulation } from './simulation.js'
import type { Study } from './study.js'

interface Client {
  /** It says which parts of the key are secret. On a route, a rule may count by other attributes than elsewhere. */
  readonly counter: Counter
  denied: number
}

/** Whom a policy would have denied. */
export class Denials implements Study {
  readonly simulation: Simulation
  #denied = 0
  #forbidden = 0
  /** By rule, and then by key. */
  readonly #byRule = new Map<string, Map<string, Client>>()

  constructor(
    policyFile: string,
    private readonly count: number,
    reveal: readonly string[],
  ) {
    this.simulation = withPolicyFile(policyFile, (policy) => new Simulation(policy, reveal))
    for (const { name, options } of this.simulation.rules) {
      if (traitsOf(options.algorithm).family !== 'slots') this.#byRule.set(name, new Map())
    }
  }

  add(fields: Fields, now: number): void {
    const { decision, outcomes } = this.simulation.decide(fields, now)
    if (decision.reason === 'forbidden') this.#forbidden++
    else if (!decision.allowed) this.#denied++
    for (const {
      verdict,
      check: { counter, key },
    } of outcomes) {
      const clients = verdict >= LIMITED && this.#byRule.get(counter.rule)
      if (!clients) continue
      const client = clients.get(key)
      if (client) client.denied++
      else clients.set(key, { counter, denied: 1 })
    }
  }

  report(requests: number): Report & { data: object } {
    const rules = [...this.#byRule].map(([rule, clients]) => {
      const all = [...clients].sort(([, a], [, b]) => b.denied - a.denied)
      const isDryRun = this.simulation.rules.every(({ name, options }) => name !== rule || options.dryRun)
      return {
        rule,
        denied: all.reduce((sum, [, { denied }]) => sum + denied, 0),
        clients: all.length,
        top: all
          .slice(0, this.count)
          .map(([key, { counter, denied }]) => ({ key: shownKey(counter, key), denied })),
        ...(isDryRun && { dryRun: true }),
      }
    })
    const totals = rules.map(({ rule, dryRun, denied, clients }) => [
      ruleText({ rule, dryRun }),
      denied,
      shareText(denied, requests),
      clients,
    ])
    const worst = rules.flatMap(({ rule, top }) => top.map(({ key, denied }) => [rule, key, denied]))
    const forbidden =
      this.#forbidden > 0 ? ` Its \`deny\` list would have refused ${numberText(this.#forbidden)} more.` : ''
    return {
      data: { denied: this.#denied, forbidden: this.#forbidden, rules },
      lines: [
        `The policy would have denied ${numberText(this.#denied)} (${shareText(this.#denied, requests)}).${forbidden}`,
        '',
        ...table(['RULE', 'DENIED', 'OF ALL', 'CLIENTS'], totals),
        ...(worst.length > 0 ? ['', ...table(['RULE', 'MOST DENIED', 'DENIED'], worst)] : []),
      ],
      notes: this.#caveats(),
    }
  }

  /** Where a log tells less than the app knew. */
  #caveats(): string[] {
    const caveats = this.simulation.rules.flatMap(({ name, by, options: { algorithm, scope, unit } }) => {
      if (traitsOf(algorithm).family === 'slots')
        return `'${name}' is left out: a log does not say how long requests ran.`
      return [
        ...(scope === 'local'
          ? [`'${name}' counts in each process, but is replayed as if there were one.`]
          : []),
        ...(unit
          ? [
              `'${name}' is charged only the ${unit} that \`routes\` give: a log does not say what was settled.`,
            ]
          : []),
        ...(by.includes('endpoint')
          ? [
              `'${name}' counts by endpoint: a path is its own, unless \`routes\` or the line's \`endpoint\` names it.`,
            ]
          : []),
      ]
    })
    return [...new Set(caveats)]
  }
}

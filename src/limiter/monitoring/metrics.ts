import { type BatchObservableCallback, type Meter, metrics } from '@opentelemetry/api'
import type { Decision } from '../decision.js'
import type { Limiter } from '../limiter.js'

export interface MetricsOptions {
  /** @default metrics.getMeter('headgate') */
  meter?: Meter
  /** Added to every measurement, to tell several limiters apart. */
  attributes?: Readonly<Record<string, string>>
}

const OUTCOMES = [
  'allowed',
  'denied',
  'dry-run-allowed',
  'dry-run-denied',
  'forbidden',
  'store-error',
] as const
const LATENCY_BUCKETS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1]

/**
 * Reports a limiter to OpenTelemetry: `headgate.decisions`, `headgate.redis.duration` and `headgate.breaker.open`.
 * No client key is ever an attribute. Returns a function that stops it.
 * @example instrument(app.limiter)
 */
export function instrument(limiter: Limiter, options: MetricsOptions = {}): () => void {
  const { meter = metrics.getMeter('headgate'), attributes = {} } = options
  const decisions = meter.createObservableCounter('headgate.decisions', {
    description: "Each rule's decisions, by outcome and by whether they were made without Redis",
    unit: '{decision}',
  })
  const breaker = meter.createObservableGauge('headgate.breaker.open', {
    description: '1 while Redis counts as down',
  })
  const latency = meter.createHistogram('headgate.redis.duration', {
    description: 'The round trip of a batch of checks',
    unit: 's',
    advice: { explicitBucketBoundaries: LATENCY_BUCKETS },
  })

  // Counted here and read at collection: a counter's `add` costs more than a decision does.
  const counts = new Map<string, number[]>()
  let open = 0

  function count(rule: string, outcome: number, degraded: boolean): void {
    if (!counts.has(rule)) counts.set(rule, Array(2 * OUTCOMES.length).fill(0))
    counts.get(rule)![2 * outcome + (degraded ? 1 : 0)]!++
  }

  function onDecision({ rules, reason, degraded }: Decision): void {
    for (const { rule, allowed, dryRun } of rules) count(rule, (dryRun ? 2 : 0) + (allowed ? 0 : 1), degraded)
    if (reason === 'forbidden' || reason === 'store-error') count('', OUTCOMES.indexOf(reason), degraded)
    else if (degraded && rules.length === 0) count('', 0, true)
  }
  const onRoundTrip = (ms: number) => latency.record(ms / 1000, attributes)
  const onDegraded = () => (open = 1)
  const onRecovered = () => (open = 0)

  const collect: BatchObservableCallback = (result) => {
    result.observe(breaker, open, attributes)
    for (const [rule, tallies] of counts) {
      for (const [i, tally] of tallies.entries()) {
        if (tally > 0)
          result.observe(decisions, tally, {
            ...attributes,
            rule,
            outcome: OUTCOMES[i >> 1],
            degraded: i % 2 === 1,
          })
      }
    }
  }

  const listen = (method: 'on' | 'off') => {
    limiter[method]('decision', onDecision)[method]('roundtrip', onRoundTrip)
    limiter[method]('degraded', onDegraded)[method]('recovered', onRecovered)
  }
  listen('on')
  meter.addBatchObservableCallback(collect, [decisions, breaker])
  return () => {
    listen('off')
    meter.removeBatchObservableCallback(collect, [decisions, breaker])
  }
}

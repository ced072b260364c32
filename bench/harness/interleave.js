import { calls } from '../drivers/calls.js'
import { command } from '../drivers/command.js'
import { footprint } from '../drivers/footprint.js'
import { http } from '../drivers/http.js'
import { replay } from '../drivers/replay.js'
import { describe, identity, withDefaults } from '../workload/run.js'

const drivers = { calls, command, footprint, http, replay }

function median(values) {
  const sorted = values.toSorted((a, b) => a - b)
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2
}

const medians = (samples) =>
  Object.fromEntries(Object.keys(samples[0]).map((name) => [name, median(samples.map((s) => s[name]))]))

function showProgress(text) {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text.slice(0, process.stderr.columns - 1)}`)
}

/** Makes every distinct run once a round, and maps each one's identity to `{ run, ...its medians }`. */
export async function interleave(runs, rounds, context) {
  const entries = [...new Map(runs.map((run) => [identity(run), { run, samples: [] }])).values()]
  for (let round = 1; round <= rounds; round++) {
    // Every other round goes backwards, so that a machine that drifts favours nobody.
    for (const { run, samples } of round % 2 ? entries : entries.toReversed()) {
      if (samples.length === rounds) continue
      const stretches = run.warmsUpOnce ? rounds : 1
      const name = `${run.contender} (${describe(run)})`
      showProgress(`round ${round} of ${rounds}: ${name}`)
      try {
        samples.push(...[await drivers[run.driver](withDefaults(run), { ...context, stretches })].flat())
      } catch (cause) {
        throw new Error(`This run does not count: ${name}`, { cause })
      }
    }
  }
  showProgress('')
  return new Map(entries.map(({ run, samples }) => [identity(run), { run, ...medians(samples) }]))
}

import { appendTemplate, fillSlots } from '../template.js'
import { algorithms, describeDecision } from './catalog.js'

/** Builds the side panel. Returns the function that explains a run's latest request in it. */
export function createPanel(panel) {
  const items = algorithms.map(({ title }) => appendTemplate(panel.querySelector('ul'), 'verdict', { title }))

  return ({ sent, latestMs, lanes }) => {
    const request = sent
      ? `Number ${sent}, at ${(latestMs / 1000).toFixed(3)} s`
      : 'None yet. Try the burst across a window edge.'
    fillSlots(panel, { request })
    for (const [index, algorithm] of algorithms.entries()) {
      const verdict = sent
        ? describeDecision(algorithm, lanes[index].decision, latestMs)
        : { outcome: '', reason: algorithm.about }
      fillSlots(items[index], verdict)
      items[index].dataset.outcome = verdict.outcome
    }
  }
}

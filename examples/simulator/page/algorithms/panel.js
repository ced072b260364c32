import { appendTemplate, fillSlots } from '../template.js'
import { algorithms } from './catalog.js'

/** Builds the side panel. Returns the function that explains a run's latest request in it. */
export function createPanel(panel) {
  const items = algorithms.map(({ title }) => appendTemplate(panel.querySelector('ul'), 'verdict', { title }))

  return ({ sent, latestMs, lanes }) => {
    const request = sent
      ? `Number ${sent}, at ${(latestMs / 1000).toFixed(3)} s`
      : 'None yet. Each will be explained here.'
    fillSlots(panel, { request })
    for (const [index, { verdict }] of lanes.entries()) {
      fillSlots(items[index], verdict)
      items[index].dataset.outcome = verdict.outcome
    }
  }
}

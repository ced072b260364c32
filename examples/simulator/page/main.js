import { connectAddress } from './address.js'
import { createAlgorithmsView } from './algorithms/view.js'
import { runFrames } from './frames.js'
import { createRetriesView } from './retries/view.js'

const views = {
  algorithms: createAlgorithmsView(document.querySelector('#algorithms')),
  retries: createRetriesView(document.querySelector('#retries')),
}
const shownPanelId = connectAddress(document.querySelector('[role=tablist]'))

runFrames((elapsedMs) => views[shownPanelId()].frame(elapsedMs))

import { watchSettings } from '../settings.js'
import { createBoard } from './board.js'
import { createPanel } from './panel.js'
import { Run } from './run.js'

/** The first view: connects its controls to a run, and the run to the board and the panel. */
export function createAlgorithmsView(section) {
  const showOnBoard = createBoard(section.querySelector('.board'))
  const showOnPanel = createPanel(section.querySelector('.latest'))
  let settings
  let run
  let paused = false

  function reset() {
    run?.close()
    run = new Run(settings)
    run.traffic.setRandom(settings.background, 0)
  }

  watchSettings(section.querySelector('form'), (changed) => {
    settings = changed
    if (run?.limit !== settings.limit || run.burst !== settings.burst) reset()
    else run.traffic.setRandom(settings.background, run.nowMs)
  })

  const actions = {
    'send-one': () => run.traffic.send(1, run.nowMs),
    'send-ten': () => run.traffic.send(10, run.nowMs),
    'send-edge': () => run.traffic.sendAcrossEdge(run.limit, run.nowMs),
    pause({ target }) {
      paused = !paused
      target.textContent = paused ? 'Resume' : 'Pause'
      section.classList.toggle('paused', paused)
    },
    reset,
  }
  const buttons = [...section.querySelectorAll('.actions button')]
  for (const button of buttons) button.addEventListener('click', actions[button.id])
  document.addEventListener('keydown', ({ key, ctrlKey, metaKey, altKey }) => {
    if (section.hidden || ctrlKey || metaKey || altKey) return
    buttons.find((button) => button.getAttribute('aria-keyshortcuts') === key.toUpperCase())?.click()
  })

  return {
    async frame(elapsedMs) {
      await run.advance(paused ? 0 : elapsedMs)
      showOnBoard(run)
      showOnPanel(run)
    },
  }
}

import { watchSettings } from '../settings.js'
import { fillSlots } from '../template.js'
import { createBoard } from './board.js'
import { createCodeDialog } from './code.js'
import { lessonOf } from './edge-burst.js'
import { createPanel } from './panel.js'
import { Run } from './run.js'

/** The first view: connects its controls to a run, and the run to the board and the panel. */
export function createAlgorithmsView(section) {
  const dialog = document.querySelector('dialog')
  const showCode = createCodeDialog(dialog)
  const showOnBoard = createBoard(section.querySelector('.board'), (algorithm) =>
    showCode(algorithm, settings),
  )
  const showOnPanel = createPanel(section.querySelector('.latest'))
  let settings
  let run

  function reset() {
    run?.close()
    run = new Run(settings)
    run.traffic.setRandom(settings.traffic, 0)
  }

  watchSettings(section.querySelector('form'), (changed) => {
    settings = changed
    if (run?.limit !== settings.limit || run.burst !== settings.burst) reset()
    else run.traffic.setRandom(settings.traffic, run.nowMs)
  })

  const actions = {
    'send-one': () => run.send(1),
    'send-ten': () => run.send(10),
    'send-edge': () => run.sendAcrossEdge(),
    pause() {
      run.paused = !run.paused
    },
    reset,
  }
  const buttons = [...section.querySelectorAll('.actions button')]
  for (const button of buttons) button.addEventListener('click', actions[button.id])
  document.addEventListener('keydown', ({ key, ctrlKey, metaKey, altKey }) => {
    if (section.hidden || dialog.open || ctrlKey || metaKey || altKey) return
    buttons.find((button) => button.getAttribute('aria-keyshortcuts') === key.toUpperCase())?.click()
  })

  function showOnControls() {
    const waitMs = run.edgeBurst?.startMs - run.nowMs
    fillSlots(section, {
      lesson: lessonOf(run),
      edge: waitMs > 0 ? `Burst starts in ${(waitMs / 1000).toFixed(1)} s` : 'Burst across a window edge',
      pause: run.paused ? 'Resume' : 'Pause',
    })
    section.classList.toggle('paused', run.paused)
  }

  return {
    async frame(elapsedMs) {
      await run.advance(elapsedMs)
      showOnBoard(run)
      showOnPanel(run)
      showOnControls()
    },
  }
}

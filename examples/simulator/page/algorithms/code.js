import { fillSlots } from '../template.js'
import { ruleOf } from './catalog.js'

const LEAKY_WAIT = '\nawait new Promise((resolve) => setTimeout(resolve, decision.delayMs))'

/** For each way of using the library, the code around a rule's options. */
const snippets = {
  express: (options) => `import express from 'express'
import rateLimit from 'headgate/express'

const app = express()
app.use(rateLimit(${options}))`,

  fastify: (options) => `import Fastify from 'fastify'
import rateLimit from 'headgate/fastify'

const app = Fastify()
await app.register(rateLimit, ${options})`,

  plain: (options, { algorithm }) => `import { createLimiter } from 'headgate'

const limiter = createLimiter(${options})

const decision = await limiter.consume('alice')
if (!decision.allowed) throw new Error('Too many requests')${algorithm === 'leaky-bucket' ? LEAKY_WAIT : ''}`,
}

function optionsText(rule) {
  const lines = Object.entries({ name: 'api', ...rule }).map(
    ([field, value]) => `  ${field}: ${typeof value === 'string' ? `'${value}'` : value},\n`,
  )
  return `{\n${lines.join('')}  // To share the count between servers:\n  // redis: 'redis://localhost:6379',\n}`
}

/** Sets up the dialog with an algorithm's code. Returns the function that opens it. */
export function createCodeDialog(dialog) {
  const code = dialog.querySelector('code')
  let rule

  function showCode() {
    const snippet = snippets[dialog.querySelector(':checked').value]
    fillSlots(dialog, { code: snippet(optionsText(rule), rule), copied: '' })
  }

  async function copy() {
    try {
      await navigator.clipboard.writeText(`${code.textContent}\n`)
      fillSlots(dialog, { copied: 'Copied.' })
    } catch {
      // Browsers keep the clipboard from pages that are served over plain HTTP.
      getSelection().selectAllChildren(code)
      fillSlots(dialog, { copied: 'The browser did not allow it. The code is selected for you to copy.' })
    }
  }

  dialog.addEventListener('change', showCode)
  dialog.querySelector('#copy').addEventListener('click', copy)
  dialog.querySelector('#close').addEventListener('click', () => dialog.close())
  // Only a click on the backdrop has the dialog itself as its target.
  dialog.addEventListener('click', ({ target }) => target === dialog && dialog.close())

  return (algorithm, settings) => {
    rule = ruleOf(algorithm, settings)
    fillSlots(dialog, { title: algorithm.title, about: algorithm.about })
    dialog.querySelector('#details').hash = algorithm.anchor ?? algorithm.name
    showCode()
    dialog.showModal()
  }
}

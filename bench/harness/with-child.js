import { fork } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { describe } from '../workload/run.js'

const here = (path) => fileURLToPath(new URL(path, import.meta.url))

/** Node's flags for leaving a CPU profile of this run. */
export function profileFlags(run) {
  const name = `${run.contender} ${describe(run)}`.replace(/\W+/g, '-').slice(0, 150)
  const dir = here('../profiles')
  console.error(`Profile: ${dir}/${name}.cpuprofile`)
  return ['--cpu-prof', `--cpu-prof-dir=${dir}`, `--cpu-prof-name=${name}.cpuprofile`]
}

/** Sets up child/`role`.js in a new process, on an empty store, and lets `use` call what it offers. */
export async function withChild(role, run, { servers, profile }, use) {
  const { nodes, address } = await servers.fresh(run.store)
  const child = fork(here('../child/main.js'), {
    execArgv: ['--expose-gc', ...(profile ? profileFlags(run) : [])],
    env: { ...process.env, NODE_ENV: 'production' },
    stdio: ['ignore', process.stderr, process.stderr, 'ipc'],
  })
  const exited = once(child, 'exit')
  const ask = async (method, ...args) => {
    child.send({ method, args })
    const answered = once(child, 'message')
    const [reply] = await Promise.race([answered, exited.then(() => [])])
    if (!reply) throw new Error(`Its process ended during "${method}", for the reason above.`)
    return reply.result
  }
  try {
    await ask('setUp', role, run, address)
    return await use(ask, nodes)
  } finally {
    if (child.connected) child.disconnect()
    await exited
  }
}

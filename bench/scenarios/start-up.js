import { run } from './runs.js'

const node = (contender, args, work) => run(contender, { driver: 'command', args, ...work })

const importing = (contender, ...specifiers) =>
  node(contender, ['--input-type=module', '-e', specifiers.map((name) => `import '${name}';`).join('')])

const timed = (name, ours, against) => ({
  name,
  measure: 'wallMs',
  ours,
  against,
  over: importing('Node alone'),
})

/** Each of `peers` lists what its user imports. */
const imported = (entry, ...peers) => ({
  ...timed(
    `import/${entry}`,
    importing('headgate', `BUILD/esm/${entry}.js`),
    peers.map((specifiers) => importing(specifiers[0], ...specifiers)),
  ),
  absolute: true,
  must: 40,
  aim: 20,
})

const command = (name, args, work) =>
  timed(`command/${name}`, node('headgate', ['BUILD/esm/cli/main.js', ...args], work))

export const startUp = {
  title: 'Start-up',
  rows: [
    imported('index', ['rate-limiter-flexible']),
    imported('fastify', ['@fastify/rate-limit'], ['@joint-ops/hitlimit/fastify']),
    imported('express', ['express-rate-limit', 'rate-limit-redis'], ['@joint-ops/hitlimit']),
    command('help', ['--help']),
    command('top', ['top', '--redis', 'URL']),
    command('check-small-policy', ['policy', 'check', 'FILE']),
    command('check-10000-overrides', ['policy', 'check', 'FILE'], { policy: ['overrides'] }),
  ],
}

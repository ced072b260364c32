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

const imported = (entry, ...peer) =>
  timed(`import/${entry}`, importing('headgate', `../dist/esm/${entry}.js`), importing(peer[0], ...peer))

const command = (name, args, work) =>
  timed(`command/${name}`, node('headgate', ['../dist/esm/cli/main.js', ...args], work))

export const startUp = {
  title: 'Start-up',
  rows: [
    imported('index', 'rate-limiter-flexible'),
    imported('fastify', '@fastify/rate-limit'),
    imported('express', 'express-rate-limit', 'rate-limit-redis'),
    command('help', ['--help']),
    command('top', ['top', '--redis', 'URL']),
    command('check-small-policy', ['policy', 'check', 'FILE']),
    command('check-10000-overrides', ['policy', 'check', 'FILE'], { policy: ['overrides'] }),
  ],
}

// The process of one contender. It answers its parent's calls, and any error ends it.
import { connect } from './connect.js'

const modules = {
  'no limiter': 'none',
  'bare round trips': 'bare-round-trips',
  'bare script': 'bare-script',
  'headers alone': 'headers-alone',
  '@nestjs/throttler': 'nestjs-throttler',
  '@fastify/rate-limit': 'fastify-rate-limit',
}

const methods = {
  async setUp(role, run, address) {
    const contender = await import(`../contenders/${modules[run.contender] ?? run.contender}.js`)
    const { setUp } = await import(`./${role}.js`)
    Object.assign(methods, await setUp(contender, run, () => connect(run, address)))
  },
}

process.on('message', async ({ method, args }) => process.send({ result: await methods[method](...args) }))
process.on('disconnect', () => process.exit())

// The multi-tenant example, running for the length of one test.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { startExample } from './example.js'
import { startRedis } from './redis.js'

const SCRIPTS = { express: 'examples/multi-tenant/express.js', fastify: 'examples/multi-tenant/fastify.js' }
const MOST_ROUNDS = 500

export async function startApi(framework: keyof typeof SCRIPTS, env = {}) {
  const api = await startExample(SCRIPTS[framework], { POLICY: undefined, POLICY_FILE: undefined, ...env })
  onTestFinished(async () => void (await api.stop()))

  async function send(key: string, route = 'GET /reports') {
    const [method, path] = route.split(' ')
    const response = await fetch(api.url + path, { method, headers: { 'x-api-key': key } })
    const header = (name) => JSON.parse(response.headers.get(`x-ratelimit-${name}`) ?? 'null')
    const body = await response.json()
    return { status: response.status, limit: header('limit'), remaining: header('remaining'), body }
  }
  return { ...api, send }
}

/** One process of each framework. */
export const startBoth = (env) => Promise.all([startApi('express', env), startApi('fastify', env)])

/** A Redis, and a path for a policy file. */
export async function startSurroundings() {
  const redis = await startRedis()
  const folder = mkdtempSync(join(tmpdir(), 'headgate-policy-'))
  onTestFinished(async () => {
    await redis.stop()
    rmSync(folder, { recursive: true })
  })
  return { REDIS_URL: redis.url, file: join(folder, 'policy.yaml') }
}

/** Sends one caller's requests to every process until `isDone(latest answers)`, and resolves with all answers. */
export async function sendUntil(apis, key: string, isDone, pauseMs = 20) {
  const answers = []
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const latest = await Promise.all(apis.map((api) => api.send(key)))
    answers.push(...latest)
    if (isDone(latest)) return answers
    await sleep(pauseMs)
  }
  throw new Error(`Still ${JSON.stringify(answers.slice(-apis.length))} after ${MOST_ROUNDS} rounds`)
}

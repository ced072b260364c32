// The bytes that release 0.1.0 pinned in its own tests, with the short values that the recording lacks.
import { readFileSync } from 'node:fs'
import { expect } from 'vitest'
import { clientNamed } from '../support/clients.js'
import { test } from '../support/rig.js'
import { restore } from './restore.js'
import { clockOn, START } from './scenarios.js'

const { counters } = JSON.parse(readFileSync('test/fixtures/format-1.json', 'utf8'))
// The values hold their expiry, so Redis's real clock must be earlier than this.
const WRITTEN_AT = Date.UTC(2031, 0, 1)

test.for(counters)(
  '$title opens from format 1',
  async ({ options, requests, stored, remaining }, { rig }) => {
    const { redis } = rig.open(clientNamed('ioredis 6'), await rig.redis())
    const [ms, subject] = requests.at(-1)
    await restore(redis, stored)
    clockOn(redis).at(WRITTEN_AT - START + ms)
    const limiter = rig.limiter({ redis, prefix: 'hg', timeout: '10s', ...options })
    expect(await limiter.peek(subject)).toMatchObject({ remaining, degraded: false })
  },
)

import { expect } from 'vitest'
import { test } from '../support/rig.js'

const MB = 2 ** 20

async function measure(rig, options, checks, beforehand = () => {}) {
  const { child, message } = rig.process('heap.js', { options, checks }, ['--expose-gc'])
  await message()
  beforehand()
  child.send('go')
  return message()
}

test.concurrent('2 million distinct keys stay within maxKeys, and a limited client stays limited', async ({
  rig,
}) => {
  const maxKeys = 100_000
  const { bytes, ...earlier } = await measure(rig, { limit: 5, window: '1h', maxKeys }, 2_000_000)
  expect(earlier).toEqual({ deniedBefore: true, deniedAfter: true })
  expect(Math.max(...bytes) - bytes[0]).toBeLessThan(maxKeys * 400)
  expect(bytes[4] - bytes[1]).toBeLessThan(5 * MB)
})

test.concurrent('memory stays flat while Redis is frozen', async ({ rig }) => {
  const server = await rig.redis()
  const { bytes } = await measure(rig, { redis: server.url, limit: 5, window: '1h' }, 400_000, () =>
    server.freeze(),
  )
  expect(Math.max(...bytes) - bytes[0]).toBeLessThan(2 * MB)
})

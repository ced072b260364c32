import { randomBytes } from 'node:crypto'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { expect, onTestFinished, test } from 'vitest'
import { cleanAddress } from '../../src/base/address.js'
import { createLimiter } from '../../src/index.js'
import { frameworks, serve } from '../support/apps.js'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

function bytesInUse() {
  collectGarbage()
  return process.memoryUsage().heapUsed
}

test.each(frameworks)('on %s, nothing keeps a replaced policy alive', async (framework) => {
  const app = await serve(framework, {}, { routes: ['GET /a', 'GET /b/:id', 'GET /c'] })
  const references = []
  function reload() {
    // Only the compiled policy holds this entry, whose route is never requested.
    const unused = { limit: () => 1, window: '1h' }
    references.push(new WeakRef(unused.limit))
    app.limiter.setPolicy({
      rules: { api: { limit: 9, window: '1h' } },
      routes: { '/b/1': { cost: 2 }, '/c': unused },
    })
  }
  for (const target of ['GET /a', 'GET /b/1', 'GET /nope']) {
    reload()
    await app.send(target)
  }
  app.limiter.setPolicy({ rules: {} })
  await nextTurn()
  collectGarbage()
  expect(references.map((reference) => reference.deref())).toEqual([undefined, undefined, undefined])
})

test('a count or a lockout does not keep alive the header that its key was cut from', async () => {
  const limiter = createLimiter({ limit: 1, window: '1h', blockFor: '1h' })
  onTestFinished(() => limiter.close())
  const before = bytesInUse()
  for (let i = 0; i < 500; i++) {
    const key = randomBytes(20_000).toString('hex').slice(0, 16)
    await limiter.consume(key)
    expect((await limiter.consume(key)).reason).toBe('blocked')
  }
  // The headers come to 20 MB.
  expect(bytesInUse() - before).toBeLessThan(5_000_000)
})

test('a parsed address does not keep alive the header that it was cut from', () => {
  cleanAddress('::1')
  const before = bytesInUse()
  for (let i = 1000; i < 1500; i++) {
    const header = `${randomBytes(20_000).toString('hex')}, 2001:db8::${i}`
    expect(cleanAddress(header.slice(-14))).toBe(`2001:db8::${i}`)
  }
  // The headers come to 20 MB.
  expect(bytesInUse() - before).toBeLessThan(5_000_000)
})

import { getEventListeners, once } from 'node:events'
import { createServer } from 'node:http'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { build } from 'esbuild'
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { backoffDelayMs, fetchWithBackoff } from '../src/client.js'

const quick = { baseDelay: '1ms' }

/** A server that records each request and leaves the answer to `answer(res, count, req)`. */
async function serve(answer) {
  const seen = []
  const server = createServer(async (req, res) => {
    const atMs = performance.now()
    seen.push({ atMs, method: req.method, url: req.url, headers: req.headers, body: await text(req) })
    answer(res, seen.length, req)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.close().closeAllConnections()
  })
  return { url: `http://127.0.0.1:${server.address().port}/`, seen }
}

function denying(times, { status = 429, headers = {} } = {}) {
  return serve((res, count) => (count > times ? res.end('done') : res.writeHead(status, headers).end('wait')))
}

/** The wait that a denial with these headers leads to, without the random part and without waiting. */
async function plannedDelayMs(headers) {
  vi.spyOn(Math, 'random').mockReturnValue(0)
  const { url } = await serve((res) => {
    res.sendDate = false
    res.writeHead(429, headers).end()
  })
  const onRetry = (retry) => Promise.reject(retry)
  return fetchWithBackoff(url, { retry: { onRetry } }).catch((retry) => retry.delayMs)
}

async function delaysUntilGivingUp(random, retry, headers = {}) {
  vi.spyOn(Math, 'random').mockReturnValue(random)
  const { url } = await denying(Infinity, { headers })
  const delays = []
  await fetchWithBackoff(url, { retry: { ...retry, onRetry: ({ delayMs }) => delays.push(delayMs) } })
  return delays
}

afterEach(() => {
  vi.restoreAllMocks()
  vi.useRealTimers()
  vi.unstubAllEnvs()
})

describe('the delay', () => {
  test('doubles with each try, up to its cap', () => {
    const delays = [1, 2, 3, 4, 5, 6, 7, 5000].map((tries) => backoffDelayMs({ tries }, 0.5))
    expect(delays).toEqual([500, 1000, 2000, 4000, 8000, 15_000, 15_000, 15_000])
  })

  test('comes on top of Retry-After, even one above the cap', () => {
    const backoff = { tries: 2, retryAfterMs: 60_000, baseDelayMs: 100, maxDelayMs: 150 }
    expect([0, 0.5, 0.999].map((random) => backoffDelayMs(backoff, random))).toEqual([60_000, 60_075, 60_150])
  })

  test('follows baseDelay and maxDelay', async () => {
    expect(await delaysUntilGivingUp(0.5, { baseDelay: '4ms', maxDelay: '20ms' })).toEqual([2, 4, 8, 10])
  })
})

describe('what is retried', () => {
  test.each([
    [429, 'GET', 2],
    [429, 'POST', 2],
    [429, 'PATCH', 2],
    [503, 'GET', 2],
    [503, 'HEAD', 2],
    [503, 'OPTIONS', 2],
    [503, 'put', 2],
    [503, 'DELETE', 2],
    [503, 'POST', 1],
    [503, 'PATCH', 1],
    [500, 'GET', 1],
    [403, 'GET', 1],
    [200, 'GET', 1],
  ])('a %i to a %s makes %i requests', async (status, method, requests) => {
    const { url, seen } = await denying(1, { status })
    const response = await fetchWithBackoff(url, { method, retry: quick })
    expect([seen.length, response.status]).toEqual([requests, requests === 2 ? 200 : status])
  })

  test('a POST that was carried out is not repeated when the page it redirects to is denied', async () => {
    const { url, seen } = await serve((res, _count, req) =>
      (req.method === 'POST' ? res.writeHead(303, { location: '/receipt' }) : res.writeHead(429)).end(),
    )
    const response = await fetchWithBackoff(url, { method: 'POST', body: 'pay', retry: quick })
    expect(response.status).toBe(429)
    expect(seen.map(({ method }) => method)).toEqual(['POST', 'GET'])
  })

  test('a broken connection rejects, as with fetch', async () => {
    const { url, seen } = await serve((res) => res.destroy())
    await expect(fetchWithBackoff(url, { retry: quick })).rejects.toThrow('fetch failed')
    expect(seen).toHaveLength(1)
  })
})

describe('Retry-After', () => {
  const date = 'Sun, 06 Nov 1994 08:49:30 GMT'

  test.each([
    ['7', 7000],
    ['1.5', 1500],
    ['0', 0],
    ['Sun, 06 Nov 1994 08:49:37 GMT', 7000],
    ['Sunday, 06-Nov-94 08:49:37 GMT', 7000],
    ['Sun Nov  6 08:49:37 1994', 7000],
    ['Sun, 06 Nov 1994 08:00:00 GMT', 0],
    ['soon', 0],
    ['-5', 0],
    ['', 0],
  ])("of '%s' is %i ms by the server's clock, in any time zone", async (value, delayMs) => {
    vi.stubEnv('TZ', 'Asia/Tokyo')
    expect(await plannedDelayMs({ date, 'retry-after': value })).toBe(delayMs)
  })

  test('as a date is read by the local clock when the server gives none', async () => {
    vi.setSystemTime(new Date(date))
    expect(await plannedDelayMs({ 'retry-after': 'Sun, 06 Nov 1994 08:49:33 GMT' })).toBe(3000)
  })

  test('200 clients denied together return spread out, and none early', async () => {
    const held = []
    let deniedAtMs = 0
    const { url, seen } = await serve((res, count) => {
      if (count > 200) return res.end()
      if (held.push(res) < 200) return
      deniedAtMs = performance.now()
      for (const each of held) each.writeHead(429, { 'retry-after': '1' }).end()
    })
    const delays = []
    const retry = { onRetry: ({ delayMs }) => delays.push(delayMs) }
    const clients = Array.from({ length: 200 }, (_, id) => fetchWithBackoff(`${url}${id}`, { retry }))
    expect((await Promise.all(clients)).map(({ status }) => status)).toEqual(Array(200).fill(200))

    // Each tenth of the second after Retry-After expects 20. Chance leaves 1 to 59 less than once in 10^8.
    const tenths = Array.from({ length: 10 }, (_, tenth) =>
      delays.filter((delayMs) => Math.ceil((delayMs - 1000) / 100) === tenth + 1),
    )
    for (const { length } of tenths) expect(length).toSatisfy((count) => count > 0 && count < 60)

    // A busy machine can only make a client later, so this holds however the test is scheduled.
    const returns = seen.slice(200).map(({ atMs }) => atMs - deniedAtMs)
    delays.sort((a, b) => a - b)
    expect(returns).toHaveLength(200)
    expect(delays[0]).toBeGreaterThanOrEqual(1000)
    expect(returns.filter((afterMs, rank) => afterMs < delays[rank])).toEqual([])
  })
})

describe('giving up', () => {
  test.each([
    [undefined, 5],
    [3, 3],
    [1, 1],
  ])('maxTries %s sends %i requests and returns the last response unread', async (maxTries, requests) => {
    const { url, seen } = await denying(Infinity)
    const response = await fetchWithBackoff(url, { retry: { ...quick, maxTries } })
    expect([seen.length, response.status, await response.text()]).toEqual([requests, 429, 'wait'])
  })

  test.each([
    ['121', undefined],
    ['31', '30s'],
    ['9'.repeat(400), '24d'],
    ['0', '0s'],
  ])(
    'a Retry-After that maxWait has no room for returns the response at once (%#)',
    async (value, maxWait) => {
      const { url, seen } = await denying(1, { headers: { 'retry-after': value } })
      const onRetry = vi.fn()
      const response = await fetchWithBackoff(url, { retry: { maxWait, onRetry } })
      expect([seen.length, response.status, await response.text()]).toEqual([1, 429, 'wait'])
      expect(onRetry).not.toHaveBeenCalled()
    },
  )

  test('a quota that is reset in an hour is not tried again', async () => {
    const headers = { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': Math.ceil(Date.now() / 1000) + 3600 }
    const { url, seen } = await denying(1, { headers })
    expect([(await fetchWithBackoff(url, { retry: quick })).status, seen.length]).toEqual([429, 1])
  })

  test('maxWait caps the sum of the waits, and the last is still random', async () => {
    const retry = { baseDelay: '20ms', maxWait: '50ms', maxTries: 100 }
    expect(await delaysUntilGivingUp(0.5, retry)).toEqual([10, 20, 10])
    expect(await delaysUntilGivingUp(0.5, { ...retry, maxWait: '70ms' })).toEqual([10, 20, 40])
  })

  test('a Retry-After that just fits is waited for', async () => {
    expect(await delaysUntilGivingUp(0.5, { maxWait: '50ms' }, { 'retry-after': '0.05' })).toEqual([50])
  })
})

describe('aborting', () => {
  test.each([
    ['the options', (url, signal, retry) => fetchWithBackoff(url, { signal, retry })],
    ['a Request', (url, signal, retry) => fetchWithBackoff(new Request(url, { signal }), { retry })],
  ])('a signal in %s ends the wait with its reason', async (_where, call) => {
    const { url, seen } = await denying(1, { headers: { 'retry-after': '60' } })
    const controller = new AbortController()
    const reason = new Error('no longer needed')
    const onRetry = () => void setImmediate(() => controller.abort(reason))
    await expect(call(url, controller.signal, { onRetry })).rejects.toBe(reason)
    expect(seen).toHaveLength(1)
  })

  test('an abort just before the wait is not missed', async () => {
    const { url } = await denying(1, { headers: { 'retry-after': '60' } })
    const controller = new AbortController()
    const call = fetchWithBackoff(url, {
      signal: controller.signal,
      retry: { onRetry: () => controller.abort() },
    })
    await expect(call).rejects.toMatchObject({ name: 'AbortError' })
  })

  test('an abort ends a retry that is in flight', async () => {
    const controller = new AbortController()
    const { url } = await serve((res, count) => (count === 1 ? res.writeHead(429).end() : controller.abort()))
    const call = fetchWithBackoff(url, { signal: controller.signal, retry: quick })
    await expect(call).rejects.toMatchObject({ name: 'AbortError' })
  })

  test('a finished wait leaves no listener on the signal', async () => {
    const { signal } = new AbortController()
    vi.spyOn(globalThis, 'fetch').mockImplementation(async () => new Response(null, { status: 429 }))
    const listeners = []
    const onRetry = () => listeners.push(getEventListeners(signal, 'abort').length)
    await fetchWithBackoff((await denying(0)).url, { signal, retry: { ...quick, onRetry } })
    expect(listeners).toEqual(Array(4).fill(listeners[0]))
  })
})

describe('request bodies', () => {
  const form = new FormData()
  form.set('field', 'a=1')
  const stream = () => new Blob(['a=1']).stream()

  test.each([
    ['text', 'a=1'],
    ['bytes', new TextEncoder().encode('a=1')],
    ['a Blob', new Blob(['a=1'])],
    ['URLSearchParams', new URLSearchParams({ a: '1' })],
    ['FormData', form],
  ])('%s is sent whole each time', async (_kind, body) => {
    const { url, seen } = await denying(2)
    await fetchWithBackoff(url, { method: 'POST', body, retry: quick })
    expect(seen[0].body).toContain('a=1')
    expect(seen).toMatchObject(Array(3).fill({ body: seen[0].body, headers: seen[0].headers }))
  })

  test('a Request is sent whole each time, and used up as by fetch', async () => {
    const { url, seen } = await denying(2, { status: 503 })
    const request = new Request(url, { method: 'PUT', body: 'a=1', headers: { key: 'k' } })
    expect((await fetchWithBackoff(request, { retry: quick })).status).toBe(200)
    const headers = { key: 'k', 'content-length': '3', 'content-type': 'text/plain;charset=UTF-8' }
    expect(seen).toMatchObject(Array(3).fill({ method: 'PUT', body: 'a=1', headers }))
    await expect(fetchWithBackoff(request)).rejects.toThrow(TypeError)
    expect(seen).toHaveLength(3)
  })

  const streaming = (body) => ({ method: 'POST', body, duplex: 'half', retry: quick })
  test.each([
    ['a web stream', (url) => fetchWithBackoff(url, streaming(stream()))],
    ['a Node stream', (url) => fetchWithBackoff(url, streaming(Readable.from([Buffer.from('a=1')])))],
    ['a stream in a Request', (url) => fetchWithBackoff(new Request(url, streaming(stream())))],
  ])('%s is sent once, and its 429 returned', async (_kind, call) => {
    const { url, seen } = await denying(1)
    const response = await call(url)
    expect([response.status, await response.text()]).toEqual([429, 'wait'])
    expect(seen.map(({ body }) => body)).toEqual(['a=1'])
  })

  test('the body and the signal outlast garbage collection between tries', async () => {
    setFlagsFromString('--expose-gc')
    const collect = runInNewContext('gc')
    const { url, seen } = await serve((res, count) =>
      count < 4 ? res.writeHead(429).end() : res.write('more'),
    )
    const controller = new AbortController()
    const init = { method: 'POST', body: 'a=1', signal: controller.signal }
    const response = await fetchWithBackoff(url, { ...init, retry: { ...quick, onRetry: () => collect() } })
    expect(seen.map(({ body }) => body)).toEqual(Array(4).fill('a=1'))
    collect()
    controller.abort()
    await expect(response.text()).rejects.toMatchObject({ name: 'AbortError' })
  })

  test('changing the URL, headers or bytes after the call does not change a retry', async () => {
    const server = await denying(1)
    const url = new URL('?page=1', server.url)
    const init = { method: 'POST', headers: { page: '1' }, body: Buffer.from('1'), retry: quick }
    const call = fetchWithBackoff(url, init)
    url.search = '?page=2'
    init.headers.page = '2'
    init.body.write('2')
    await call
    expect(server.seen).toMatchObject(Array(2).fill({ url: '/?page=1', headers: { page: '1' }, body: '1' }))
  })
})

describe('discarded responses', () => {
  async function denyingWithoutEnd() {
    const closed = []
    const { url } = await serve((res, count) => {
      if (count > 3) return res.end()
      closed.push(once(res, 'close'))
      res.writeHead(429).write('a body that never ends')
    })
    return { url, closed }
  }

  test('give their connections back', async () => {
    const { url, closed } = await denyingWithoutEnd()
    // Kept, so that the garbage collector cannot be what releases them.
    const discarded = []
    await fetchWithBackoff(url, { retry: { ...quick, onRetry: ({ response }) => discarded.push(response) } })
    expect(await Promise.all(closed)).toHaveLength(3)
    expect(discarded.map(({ bodyUsed }) => bodyUsed)).toEqual([true, true, true])
  })

  test('are released when onRetry throws', async () => {
    const { url, closed } = await denyingWithoutEnd()
    const onRetry = ({ response }) => Promise.reject(response)
    await expect(fetchWithBackoff(url, { retry: { onRetry } })).rejects.toMatchObject({ bodyUsed: true })
    expect(await Promise.all(closed)).toHaveLength(1)
  })

  test('can be read by onRetry first', async () => {
    const { url } = await denying(2)
    const read = []
    const onRetry = async ({ tries, response }) => read.push(`${tries}: ${await response.text()}`)
    expect((await fetchWithBackoff(url, { retry: { ...quick, onRetry } })).status).toBe(200)
    expect(read).toEqual(['1: wait', '2: wait'])
  })
})

test.each([
  [3, /retry is 3.*maxTries/],
  [null, /retry is null/],
  [{ retries: 3 }, /retry\.retries is 3.*no such option.*maxTries/],
  [{ maxTries: 0 }, /retry\.maxTries is 0.*whole number from 1/],
  [{ maxTries: 1.5 }, /retry\.maxTries is 1\.5/],
  [{ maxTries: '3' }, /retry\.maxTries is '3'/],
  [{ maxTries: Number.NaN }, /retry\.maxTries is NaN/],
  [{ maxWait: 5000 }, /retry\.maxWait.*5000/],
  [{ maxWait: '25d' }, /retry\.maxWait.*25d/],
  [{ baseDelay: '0ms' }, /retry\.baseDelay.*0ms/],
  [{ maxDelay: 'a while' }, /retry\.maxDelay.*a while/],
  [{ onRetry: true }, /retry\.onRetry is true.*function/],
])('retry: %j is refused before anything is sent', async (retry, message) => {
  const { url, seen } = await denying(0)
  const error = await fetchWithBackoff(url, { retry }).catch((error) => error)
  expect(error).toBeInstanceOf(TypeError)
  expect(error.message).toMatch(message)
  expect(seen).toEqual([])
})

test('it bundles for a browser, with no Node import and none of the limiter', async () => {
  const options = { bundle: true, platform: 'browser', write: false, metafile: true }
  const { metafile } = await build({ ...options, entryPoints: ['src/client.ts'] })
  const packages = Object.keys(metafile.inputs).filter((path) => !path.startsWith('src/'))
  expect(packages).toEqual(['node_modules/ms/index.js'])
  expect(Object.keys(metafile.inputs)).not.toContain('src/limiter/limiter.ts')
})

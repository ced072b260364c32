import { execFile } from 'node:child_process'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import type { Browser } from 'playwright-core'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { launchChromium } from './support/browser.js'
import { runExample, startExample } from './support/example.js'

const EDGE = 'Burst across a window edge'
let browser: Browser
let serverUrl: string

beforeAll(async () => {
  browser = await launchChromium()
  return () => browser.close()
})
beforeAll(async () => {
  const server = await startExample('examples/start.js')
  serverUrl = server.url
  return () => server.stop()
})

/** Replaces animation frames with `runFor(ms)`, so that time in the page passes only when a test says. */
function takeOverFrames() {
  let nowMs = 0
  let waiting: (timeMs: number) => unknown
  window.requestAnimationFrame = (callback) => {
    waiting = callback
  }
  window.runFor = async (ms) => {
    await waiting(nowMs)
    for (const untilMs = nowMs + ms; nowMs < untilMs;) {
      nowMs = Math.min(nowMs + 100, untilMs)
      await waiting(nowMs)
    }
  }
}

/** Opens the page, and fails the test if it logs an error or asks for anything from elsewhere. */
async function open({ url = `${serverUrl}/`, hash = '', realTime = false, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, ...options })
  const faults = []
  page.on('pageerror', (error) => faults.push(error.message))
  page.on('console', (message) => message.type() === 'error' && faults.push(message.text()))
  page.on(
    'request',
    (request) => request.url().startsWith(new URL('.', url).href) || faults.push(request.url()),
  )
  onTestFinished(async () => {
    await page.close()
    expect(faults).toEqual([])
  })
  if (!realTime) await page.addInitScript(takeOverFrames)
  await page.goto(url + hash)

  const runFor = (ms) => page.evaluate((ms) => window.runFor(ms), ms)
  return {
    page,
    runFor,
    async press(name, thenMs = 0) {
      await page.getByRole('button', { name, exact: true }).click()
      await runFor(thenMs)
    },
    text: (slot) => page.locator(`[data-slot=${slot}]`).textContent(),
    /** Each algorithm's [allowed, rejected, most in any 1 s]. */
    figures: () =>
      page.$$eval('[data-algorithm]', (rows) =>
        Object.fromEntries(
          rows.map((row) => [
            row.dataset.algorithm,
            [...row.querySelectorAll('dd')].map(({ textContent }) => Number(textContent)),
          ]),
        ),
      ),
  }
}

/** How many pixels of a row's timeline have each of the theme's colours. */
function paint(page, algorithm) {
  return page.$eval(`[data-algorithm=${algorithm}] canvas`, (canvas) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
    const count = (name) => {
      const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`)
      const rgb = hex.match(/\w\w/g).map((pair) => Number.parseInt(pair, 16))
      const matches = (at) => rgb.every((value, channel) => Math.abs(data[at + channel] - value) < 8)
      let pixels = 0
      for (let at = 0; at < data.length; at += 4) if (data[at + 3] > 100 && matches(at)) pixels++
      return pixels
    }
    return { green: count('green'), red: count('red'), accent: count('accent') }
  })
}

/** How many separate shapes of one of the theme's colours a row's timeline shows. */
function shapes(page, algorithm, colour) {
  return page.$eval(
    `[data-algorithm=${algorithm}] canvas`,
    (canvas, colour) => {
      const { width, height } = canvas
      const { data } = canvas.getContext('2d').getImageData(0, 0, width, height)
      const hex = getComputedStyle(canvas).getPropertyValue(`--${colour}`)
      const rgb = hex.match(/\w\w/g).map((pair) => Number.parseInt(pair, 16))
      /** Erases the shape at a pixel, and tells whether there was one. */
      function erase(pixel) {
        const at = 4 * pixel
        if (!(data[at + 3] > 200 && rgb.every((value, i) => Math.abs(data[at + i] - value) < 40)))
          return false
        data[at + 3] = 0
        for (const step of [-1, 1, -width, width]) erase(pixel + step)
        return true
      }
      let count = 0
      for (let pixel = 0; pixel < width * height; pixel++) if (erase(pixel)) count++
      return count
    },
    colour,
  )
}

describe('the algorithms', () => {
  test('across a window edge the fixed window lets twice the limit through, and the logs the limit', async () => {
    const { press, figures } = await open()
    await press(EDGE, 3000)
    expect(await figures()).toEqual({
      'rolling-window': [5, 5, 5],
      'fixed-window': [10, 0, 10],
      'sliding-log': [5, 5, 5],
      'sliding-counter': [6, 4, 6],
      'token-bucket': [5, 5, 5],
      gcra: [5, 5, 5],
      'leaky-bucket': [6, 4, 5],
    })
  })

  test('the same holds in real time', async () => {
    const { page, figures } = await open({ realTime: true })
    await page.getByRole('button', { name: EDGE }).click()
    await page.getByText('Number 10,').waitFor()
    expect(await figures()).toMatchObject({ 'fixed-window': [10, 0, 10], 'rolling-window': [5, 5, 5] })
  })

  test('the edge burst follows the limit, and waits for a window that is still unused', async () => {
    const { page, press, figures } = await open()
    await page.locator('#limit').fill('12')
    await press('Send one')
    await press(EDGE, 3000)
    expect(await figures()).toMatchObject({ 'fixed-window': [25, 0, 24], 'sliding-log': [13, 12, 12] })
  })

  test('the bucket size governs the buckets alone', async () => {
    const { page, press, figures } = await open()
    await page.getByLabel('Bucket size').fill('8')
    await press('Send 10 in 0.1 s', 2000)
    const marked = page.locator('[data-algorithm]', { hasText: 'Bucket size 8' }).locator('h3')
    expect(await marked.allTextContents()).toEqual(['Token bucket', 'GCRA', 'Leaky bucket'])
    expect(await figures()).toMatchObject({
      'rolling-window': [5, 5, 5],
      'token-bucket': [8, 2, 8],
      gcra: [8, 2, 8],
      'leaky-bucket': [9, 1, 5],
    })
  })

  test.each([1, 7])(
    'at %i a second the queue takes a burst whole and lets it out at that rate',
    async (limit) => {
      const { page, press, figures } = await open()
      await page.locator('#limit').fill(String(limit))
      await page.locator('#burst').fill('15')
      await press('Send 10 in 0.1 s', 2000)
      expect((await figures())['leaky-bucket']).toEqual([10, 0, limit])
    },
  )

  test('the timeline shows green for passes, red for rejections, and lines for the queue', async () => {
    const { page, press, runFor } = await open()
    await runFor(0)
    const empty = await paint(page, 'leaky-bucket')
    expect(empty).toMatchObject({ green: 0, red: 0 })

    await press(EDGE, 2500)
    const [fixed, log, leaky] = await Promise.all(
      ['fixed-window', 'sliding-log', 'leaky-bucket'].map((algorithm) => paint(page, algorithm)),
    )
    expect(fixed).toMatchObject({ red: 0, accent: empty.accent })
    expect(Math.round(fixed.green / log.green)).toBe(2)
    expect(log.red).toBeGreaterThan(0)
    expect(leaky.accent).toBeGreaterThan(empty.accent + 100)

    await runFor(500)
    await press('Resume', 5000)
    expect(await paint(page, 'leaky-bucket')).toEqual(empty)
  })

  test.each([1360, 320])('no mark hides another at the highest limit, %i pixels wide', async (width) => {
    const viewport = { width, height: 900 }
    const { page, press } = await open({ hash: '#algorithms?limit=15', viewport, deviceScaleFactor: 2 })
    await press(EDGE, 3000)
    expect(await shapes(page, 'fixed-window', 'green')).toBe(30)
    expect(await shapes(page, 'token-bucket', 'green')).toBe(8)
    expect(await shapes(page, 'token-bucket', 'red')).toBe(22)
  })

  test('the edge burst counts down, then stays on screen with its lesson', async () => {
    const { page, press, runFor, text } = await open()
    await press('Send one')
    await press(EDGE, 100)
    await press('Burst starts in 1.8 s', 1000)
    expect(await text('edge')).toBe('Burst starts in 0.8 s')

    await runFor(6000)
    const lesson = /^10 requests .* limit of 5, the fixed window allowed 10, .* rolling window allowed 5\.$/
    expect(await text('lesson')).toMatch(lesson)
    expect([await text('sent'), await text('clock'), await text('pause')]).toEqual(['11', '4.0 s', 'Resume'])
    expect((await paint(page, 'sliding-log')).red).toBeGreaterThan(0)

    await press('Send one', 100)
    expect(await text('lesson')).toMatch(lesson)
    expect(await page.getByText('twice the limit can cross an edge').isVisible()).toBe(true)
  })

  test('sending while paused starts the clock', async () => {
    const { press, text } = await open()
    await press('Pause')
    await press('Send 10 in 0.1 s', 100)
    expect([await text('sent'), await text('pause')]).toEqual(['10', 'Pause'])
  })

  test('the side panel explains the latest request with each limiter’s numbers', async () => {
    const { page, press, runFor, text } = await open()
    const verdicts = () =>
      page.$$eval('#verdicts li', (items) =>
        items.map((item) =>
          [...item.children].map((part) => part.textContent.replace(/\s/g, ' ')).join(' | '),
        ),
      )
    await press('Send 10 in 0.1 s', 40)
    expect(await text('request')).toBe('Number 5, at 0.040 s')
    expect(await verdicts()).toEqual([
      'Rolling window | allowed | Counted as 5 of 5 in the last second. That was the last place.',
      'Fixed window | allowed | Counted as 5 of 5 in this window. That was the last place.',
      'Sliding log | allowed | Logged as entry 5 of 5. That was the last place.',
      'Sliding counter | allowed | Counted: 5 in this window + 96% of 0 in the last rounds down to 5 of 5.',
      'Token bucket | allowed | Took the last token. The bucket is full again in 960 ms.',
      'GCRA | allowed | Puts the client 960 ms ahead of schedule. That was the last place.',
      'Leaky bucket | queued | Joined the queue, and leaves in 760 ms. Room for 1 more.',
    ])

    await runFor(1210)
    expect(await text('request')).toBe('Number 10, at 0.090 s')
    expect(await verdicts()).toEqual([
      'Rolling window | rejected | No room: the last second already holds 5. Retry in 910 ms.',
      'Fixed window | rejected | No room: this window already holds 5. Retry in 910 ms.',
      'Sliding log | rejected | No room: the log is full until its oldest entry is a second old. Retry in 910 ms.',
      'Sliding counter | rejected | No room: 5 in this window + 91% of 0 in the last fills the limit. Retry in 911 ms.',
      'Token bucket | rejected | No token to take: the bucket is empty. Retry in 110 ms.',
      'GCRA | rejected | Too early: the client is already 910 ms ahead of schedule. Retry in 110 ms.',
      'Leaky bucket | rejected | No room: the queue is full, with 5 waiting. Retry in 110 ms.',
    ])

    await press('Send one')
    await press('Send one')
    expect(await verdicts()).toEqual(
      expect.arrayContaining([
        'Sliding counter | allowed | Counted: 2 in this window + 75% of 5 in the last rounds down to 5 of 5.',
        'Leaky bucket | queued | Joined the queue, and leaves in 200 ms. Room for 4 more.',
      ]),
    )
  })

  test('random traffic reaches every row alike, and stops when turned off', async () => {
    const { page, runFor, text, figures } = await open()
    await page.getByLabel('12/s').check()
    await runFor(20_000)
    const sent = Number(await text('sent'))
    // 240 are expected, give or take 15.5. This allows six times that.
    expect(sent).toSatisfy((count) => count > 147 && count < 333)
    const rows = await figures()
    expect(Object.values(rows).map(([allowed, rejected]) => allowed + rejected)).toEqual(Array(7).fill(sent))
    expect([rows['rolling-window'][2], rows['leaky-bucket'][2]]).toEqual([5, 5])
    expect(rows.gcra).toEqual(rows['token-bucket'])

    await page.getByLabel('Off', { exact: true }).check()
    await runFor(3000)
    expect(await text('sent')).toBe(String(sent))
  })

  test('pausing stops the clock, and a reset starts afresh', async () => {
    const { press, text, figures } = await open()
    await press('Send 10 in 0.1 s', 500)
    await press('Pause', 2000)
    expect(await text('clock')).toBe('0.5 s')
    await press('Resume', 200)
    expect(await text('clock')).toBe('0.7 s')
    await press('Reset')
    await press('Send one')
    expect(await text('clock')).toBe('0.0 s')
    expect(Object.values(await figures())).toEqual(Array(7).fill([1, 0, 1]))
  })

  test('the clock stops while the page is hidden', async () => {
    const { page, runFor, text } = await open()
    const setHidden = (value) =>
      page.evaluate((value) => {
        Object.defineProperty(document, 'hidden', { value, configurable: true })
        document.dispatchEvent(new Event('visibilitychange'))
      }, value)
    await runFor(1000)
    await setHidden(true)
    await runFor(60_000)
    await setHidden(false)
    await runFor(500)
    expect(await text('clock')).toBe('1.5 s')
  })
})

test('choosing an algorithm gives code that runs with the current settings, and a link to its docs', async () => {
  const permissions = ['clipboard-read', 'clipboard-write']
  const { page, press } = await open({ hash: '#algorithms?limit=7&burst=12', permissions })
  await press('Code for Token bucket')
  const copied = []
  for (const framework of ['Express', 'Fastify', 'Without HTTP']) {
    await page.getByLabel(framework).check()
    await press('Copy')
    await page.getByText('Copied.').waitFor()
    copied.push(await page.evaluate(() => navigator.clipboard.readText()))
  }
  const endings = [
    "app.get('/', (req, res) => res.json(req.rateLimit.limit)); const server = app.listen(0, '127.0.0.1', " +
      "async () => { console.log(await (await fetch('http://127.0.0.1:' + server.address().port)).text()); process.exit() })",
    "app.get('/', async (request) => request.rateLimit.limit); console.log((await app.inject('/')).body)",
    'console.log(String(decision.limit))',
  ]
  const runs = copied.map((code, i) =>
    promisify(execFile)(process.execPath, ['--input-type=module', '--eval', code + endings[i]]),
  )
  expect((await Promise.all(runs)).map(({ stdout }) => stdout)).toEqual(Array(3).fill('12\n'))
  for (const code of copied) expect(code).toMatch(/algorithm: 'token-bucket',\s+limit: 7,\s+window: '1s'/)

  await page.getByRole('link', { name: 'How it counts' }).click()
  expect(await page.locator(':target').textContent()).toBe('token-bucket and gcra')
})

test('the docs and the simulator link to each other', async () => {
  const { page } = await open()
  for (const name of ['Docs', 'Retry as a client', 'Simulator']) {
    await page.getByRole('link', { name, exact: true }).click()
  }
  expect(await page.getByRole('tabpanel').getAttribute('id')).toBe('algorithms')
})

describe('the retries', () => {
  test('Retry-After saves requests, backoff alone only delays the waves, and jitter breaks them up', async () => {
    const { page, runFor } = await open()
    const totals = async (strategy) =>
      (await page.locator(`[data-strategy=${strategy}] dd`).allTextContents()).join(' ').replace(/\s/g, ' ')
    const finding = async (strategy) =>
      (await page.locator(`[data-strategy=${strategy}] .finding`).textContent()).replace(/\s/g, ' ')
    await page.getByRole('tab', { name: 'Retries' }).click()
    await runFor(0)
    expect(await totals('at-once')).toBe('360 9,200 9.0 s')
    // 200 + 180 + ... + 20 requests, a second apart.
    expect(await totals('exact')).toBe('180 1,100 9.0 s')
    expect(await totals('backoff')).toBe('180 1,100 24.5 s')
    const [wave, requests] = (await totals('jitter')).split(' ').map(Number)
    expect(wave).toBeLessThan(100)
    expect(requests).toBeLessThan(1000)
    expect(await finding('jitter')).toContain(`${1100 - requests} requests fewer`)

    await page.getByLabel('Clients').fill('50')
    await runFor(0)
    expect(await totals('exact')).toBe('30 90 2.0 s')
    expect(await finding('backoff')).toBe(
      'Compared with “At Retry-After”: just as many requests. ' +
        'The biggest wave is the same, and the last client is through 1.5 s later.',
    )
  })

  test('a finished chart is drawn again only when its size changes', async () => {
    const { page, runFor } = await open({ hash: '#retries?clients=50' })
    await runFor(0)
    await page.evaluate(() => {
      window.cleared = 0
      CanvasRenderingContext2D.prototype.clearRect = () => window.cleared++
    })
    await runFor(5000)
    expect(await page.evaluate(() => window.cleared)).toBe(0)
    await page.setViewportSize({ width: 900, height: 900 })
    await runFor(1000)
    expect(await page.evaluate(() => window.cleared)).toBe(4)
  })
})

test('each tab and its settings have an address', async () => {
  const { page } = await open({ hash: '#algorithms?limit=9&burst=lots&traffic=7&other=1' })
  const shown = () => page.getByRole('tabpanel').locator('output').allTextContents()
  expect(await shown()).toEqual(['9', '5'])

  await page.getByRole('tab', { name: 'Retries' }).click()
  await page.getByLabel('Clients').fill('50')
  expect(new URL(page.url()).hash).toBe('#retries?clients=50&limit=20&maxDelayMs=4000')
  await page.reload()
  expect(await shown()).toEqual(['50', '20'])
  await page.goBack()
  await expect.poll(shown).toEqual(['9', '5'])
})

test('it works by keyboard alone', async () => {
  const { page, runFor, text, figures } = await open()
  const type = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key)
    await runFor(100)
  }
  await type('Tab', 'Tab', 'Tab', 'ArrowRight', 'Tab', 'Tab', 'Tab', 'Tab', 'Enter')
  expect((await figures())['sliding-log']).toEqual([6, 4, 6])
  await type('r', '1', 'p')
  expect([await text('sent'), await text('clock')]).toEqual(['1', '0.0 s'])
  await type(...Array(5).fill('Shift+Tab'), 'ArrowRight')
  expect(await page.getByRole('tabpanel').getAttribute('id')).toBe('retries')
})

test.each([320, 390, 768])('both views fit a touch screen %i pixels wide', async (width) => {
  const { page, runFor } = await open({ viewport: { width, height: 800 }, hasTouch: true })
  for (const name of ['Retries', 'Algorithms']) {
    await page.getByRole('tab', { name }).tap()
    await runFor(0)
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width)
  }
})

test('it follows the system from light to dark, timelines included', async () => {
  const { page, press, runFor } = await open({ colorScheme: 'light' })
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor)
  await press('Send one', 500)
  expect(await background()).toBe('rgb(244, 246, 249)')
  await page.emulateMedia({ colorScheme: 'dark' })
  await runFor(0)
  expect(await background()).toBe('rgb(11, 17, 27)')
  expect((await paint(page, 'gcra')).green).toBeGreaterThan(0)
})

test('the static build runs straight from disk', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'headgate-simulator-'))
  onTestFinished(() => rm(folder, { recursive: true }))
  expect(await runExample('examples/simulator/build.js', {}, [folder])).toMatchObject({ code: 0 })
  const { page, press, figures } = await open({ url: pathToFileURL(join(folder, 'index.html')).href })
  await press(EDGE, 1200)
  expect((await figures())['fixed-window']).toEqual([10, 0, 10])
  await page.getByRole('link', { name: 'Docs' }).click()
  await page.getByRole('heading', { name: 'The headgate manual' }).waitFor()
})

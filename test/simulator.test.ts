import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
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
    for (const untilMs = nowMs + ms; nowMs < untilMs; ) {
      nowMs = Math.min(nowMs + 100, untilMs)
      await waiting(nowMs)
    }
  }
}

/** Opens the page, and fails the test if it logs an error or asks for anything from elsewhere. */
async function open({ url = `${serverUrl}/`, realTime = false, ...options } = {}) {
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
  await page.goto(url)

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

    await runFor(5000)
    expect(await paint(page, 'leaky-bucket')).toEqual(empty)
  })

  test('the side panel explains the latest request with each limiter’s numbers', async () => {
    const { page, press, text } = await open()
    const verdicts = () =>
      page.$$eval('#verdicts li', (items) =>
        items.map((item) =>
          [...item.children].map((part) => part.textContent.replace(/\s/g, ' ')).join(' | '),
        ),
      )
    await press('Send 10 in 0.1 s', 1250)
    expect(await text('request')).toBe('Number 10, at 0.090 s')
    expect(await verdicts()).toEqual([
      'Rolling window | rejected | 5 of 5 used in the last second. The oldest leaves in 910 ms. Retry in 910 ms.',
      'Fixed window | rejected | 5 of 5 used in this window, which ends in 910 ms. Retry in 910 ms.',
      'Sliding log | rejected | The log holds 5 of 5 entries. The oldest leaves in 910 ms. Retry in 910 ms.',
      'Sliding counter | rejected | 5 in this window + 91% of 0 in the last rounds down to 5 of 5. Retry in 911 ms.',
      'Token bucket | rejected | 0 of 5 tokens left. The bucket is full again in 910 ms. Retry in 110 ms.',
      'GCRA | rejected | The client is 910 ms ahead of schedule, with room for no more. Retry in 110 ms.',
      'Leaky bucket | rejected | The queue is full, with 5 waiting. Retry in 110 ms.',
    ])

    await press('Send one')
    await press('Send one')
    expect(await verdicts()).toEqual(
      expect.arrayContaining([
        'Sliding counter | allowed | 2 in this window + 75% of 5 in the last rounds down to 5 of 5.',
        'Leaky bucket | queued | Leaves in 200 ms. Places free in the queue: 4 of 5.',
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

test('clients that obey Retry-After exactly return in waves, and jitter breaks the waves up', async () => {
  const { page, runFor } = await open()
  const totals = (strategy) => page.locator(`[data-strategy=${strategy}] dd`).allTextContents()
  await page.getByRole('tab', { name: 'Retries' }).click()
  await runFor(0)
  // 200 + 180 + ... + 20 requests, a second apart.
  expect(await totals('exact')).toEqual(['180', '1,100', '9.0 s'])
  const [wave, requests] = (await totals('jitter')).map(Number)
  expect(wave).toBeLessThan(100)
  expect(requests).toBeLessThan(1000)

  await page.getByLabel('Clients').fill('50')
  await runFor(0)
  expect(await totals('exact')).toEqual(['30', '90', '2.0 s'])
})

test('it works by keyboard alone', async () => {
  const { page, runFor, text, figures } = await open()
  const type = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key)
    await runFor(100)
  }
  await type('Tab', 'Tab', 'ArrowRight', 'Tab', 'Tab', 'Tab', 'Tab', 'Enter')
  expect((await figures())['sliding-log']).toEqual([6, 4, 6])
  await type('r', 'p', '1')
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
  const { press, figures } = await open({ url: pathToFileURL(join(folder, 'index.html')).href })
  await press(EDGE, 1200)
  expect((await figures())['fixed-window']).toEqual([10, 0, 10])
})

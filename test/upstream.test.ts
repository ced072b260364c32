import { expect, test, vi } from 'vitest'
import { upstreamWaitMs } from '../src/base/upstream.js'

const date = 'Wed, 11 Feb 2026 15:00:00 GMT'
const unix = Date.parse(date) / 1000
const spent = (reset) => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': String(reset) })

test.each([
  ['seconds', spent(30)],
  ['a Unix time', spent(unix + 30)],
  ['a Unix time in milliseconds', spent(unix * 1000 + 30_000)],
  ['an HTTP date', spent('Wed, 11 Feb 2026 15:00:30 GMT')],
  ['an ISO date', spent('2026-02-11T16:00:30+01:00')],
  ['an ISO date without a zone', spent('2026-02-11T15:00:30')],
  ['a duration in parts', spent('0m29.5s500ms')],
  ['x-rate-limit-*', { 'X-Rate-Limit-Remaining': '0', 'X-Rate-Limit-Reset': `${unix + 30}` }],
  ['reset-after, which is more exact', { ...spent(unix + 31), 'x-ratelimit-reset-after': '30.000' }],
  [
    'the spent one of two units',
    {
      'x-ratelimit-remaining-requests': '59',
      'x-ratelimit-reset-requests': '6m0s',
      'x-ratelimit-remaining-tokens': '0',
      'x-ratelimit-reset-tokens': '30s',
    },
  ],
  [
    "a vendor's prefix",
    {
      'acme-ratelimit-input-tokens-remaining': '0',
      'acme-ratelimit-input-tokens-reset': '2026-02-11T15:00:30Z',
    },
  ],
  ['IETF draft 6', { 'ratelimit-remaining': '0', 'ratelimit-reset': '30' }],
  ['IETF draft 7', { ratelimit: 'limit=100, remaining=0, reset=30' }],
  ['IETF draft 10', { ratelimit: '"burst";r=0;t=1, "minute"; r=0; t=30, "day";r=9;t=5000' }],
  ['IETF draft 12', { ratelimit: '"a, \\"r=0;t=99";a=5;w=60, "minute";a=0;w=30' }],
])('a limit with nothing left is waited for: %s', (_form, headers) => {
  vi.stubEnv('TZ', 'Asia/Tokyo')
  expect(upstreamWaitMs(200, { date, ...headers })).toBe(30_000)
  expect(upstreamWaitMs(429, new Headers({ date, ...headers }))).toBe(30_000)
  vi.unstubAllEnvs()
})

test.each([
  ['something is left', 429, { ...spent(30), 'x-ratelimit-remaining': '1' }, 0],
  ['the reset is past', 429, spent(unix - 5), 0],
  ['the reset is unreadable', 429, spent('soon'), 0],
  ['a 429 gives only the reset', 429, { 'x-ratelimit-reset': '30' }, 30_000],
  ['a 200 gives only the reset', 200, { 'x-ratelimit-reset': '30' }, 0],
  ['Retry-After is sooner than the reset', 429, { ...spent(30), 'retry-after': '2' }, 2000],
  ['Retry-After is unreadable', 429, { ...spent(30), 'retry-after': 'soon' }, 30_000],
  ['retry-after-ms is more exact', 429, { 'retry-after': '1', 'retry-after-ms': '250' }, 250],
  ['Retry-After comes with a 202', 202, { 'retry-after': '2' }, 0],
  ['values are lists or numbers', 403, { ratelimit: ['"a";r=1;t=9', '"b";r=0;t=3'], age: 4 }, 3000],
])('when %s', (_case, status, headers, waitMs) => {
  expect(upstreamWaitMs(status, { date, ...headers })).toBe(waitMs)
})

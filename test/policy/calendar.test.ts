import * as fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { Calendars, PERIODS } from '../../src/policy/calendar.js'

const DAY = 86_400_000
const iso = (ms) => new Date(ms).toISOString().replace(':00.000', '')

/** The next `count` edges after `from`. */
function edges(period, anchor, zone, from, count = 3) {
  const calendar = new Calendars(period, 'calls').get(anchor, zone)
  let ms = Date.parse(from)
  return Array.from({ length: count }, () => {
    ms = calendar.endAfter(ms)
    return iso(ms)
  }).join(' ')
}

describe('periods', () => {
  test.each([
    ['day', '2026-02-12T00:00Z 2026-02-13T00:00Z'],
    ['week', '2026-02-16T00:00Z 2026-02-23T00:00Z'],
    ['month', '2026-03-01T00:00Z 2026-04-01T00:00Z'],
    ['year', '2027-01-01T00:00Z 2028-01-01T00:00Z'],
  ])('a %s starts at midnight in UTC when anchor and zone are missing', (period, expected) => {
    for (const missing of [undefined, null, '']) {
      expect(edges(period, missing, missing, '2026-02-11T15:00Z', 2)).toBe(expected)
    }
  })

  test('from 31 January, months start on the last day that they have', () => {
    expect(edges('month', '2026-01-31T09:00Z', 'UTC', '2026-02-01')).toBe(
      '2026-02-28T09:00Z 2026-03-31T09:00Z 2026-04-30T09:00Z',
    )
  })

  test('from a leap day, years start on 28 February until the next', () => {
    expect(edges('year', '2024-02-29', 'UTC', '2026-03-01')).toBe(
      '2027-02-28T00:00Z 2028-02-29T00:00Z 2029-02-28T00:00Z',
    )
  })

  test('a time that clocks skip comes an hour later, and one that they repeat comes once', () => {
    expect(edges('day', '2026-01-01T02:30', 'Europe/Berlin', '2026-03-28')).toBe(
      '2026-03-28T01:30Z 2026-03-29T01:30Z 2026-03-30T00:30Z',
    )
    expect(edges('day', '2026-01-01T02:30', 'Europe/Berlin', '2026-10-24')).toBe(
      '2026-10-24T00:30Z 2026-10-25T00:30Z 2026-10-26T01:30Z',
    )
  })

  test('the day that Samoa skipped is no period', () => {
    expect(edges('day', undefined, 'Pacific/Apia', '2011-12-29', 4)).toBe(
      '2011-12-29T10:00Z 2011-12-30T10:00Z 2011-12-31T10:00Z 2012-01-01T10:00Z',
    )
  })
})

describe('anchors and zones', () => {
  test.each([
    new Date('2026-01-14T18:15:00Z'),
    '2026-01-14T18:15:00.000Z',
    '2026-01-14 18:15:00.000000+00',
    '2026-01-14T13:15-05:00',
    '2026-01-15T00:00:00+0545',
    '2026-01-15T00:00',
    '2026-01-15',
    '2031-07-15',
  ])('%s is midnight on the 15th in Kathmandu', (anchor) => {
    expect(edges('month', anchor, 'asia/kathmandu', '2026-03-01', 1)).toBe('2026-03-14T18:15Z')
  })

  test.each([
    '2026-02-30',
    '2026-13-01',
    '2026-01-01T25:00Z',
    '1/2/2026',
    '15',
    0,
    true,
    {},
    new Date(Number.NaN),
  ])('the anchor %s is refused', (anchor) => {
    const calendars = new Calendars('month', 'calls')
    calendars.get(new Date(0), 'UTC')
    expect(() => calendars.get(anchor, 'UTC')).toThrow(/the anchor of rule 'calls' is .*: use a Date/)
  })

  test.each(['Europe/Berln', 'BST', '+02:00', 'local', 2])('the zone %s is refused', (zone) => {
    expect(() => new Calendars('day', 'calls').get(undefined, zone)).toThrow(
      /timeZone of rule 'calls' .*IANA/,
    )
  })

  test('anchors that have the same place in the cache keep their own periods', () => {
    const calendars = new Calendars('month', 'calls')
    const endOf = (ms) => calendars.get(new Date(ms), 'UTC').endAfter(ms) - 31 * DAY
    expect([0, 1_073_741_789, 0].map(endOf)).toEqual([0, 1_073_741_789, 0])
  })

  test('callers with the same anchor and zone share a calendar, until there are too many', () => {
    const calendars = new Calendars('month', 'calls')
    const first = calendars.get('2026-01-31', 'UTC')
    for (let i = 1; i < 200_000; i++) calendars.get(new Date(i), 'UTC').endAfter(i)
    calendars.get(new Date(1), 'UTC').endAfter(1)
    expect(calendars.get('2026-01-31', 'UTC')).toBe(first)
    calendars.get(new Date(-1), 'UTC').endAfter(0)
    expect(calendars.get('2026-01-31', 'UTC')).not.toBe(first)
  })
})

describe('against Temporal', () => {
  const AWKWARD = [
    'America/New_York',
    'America/Santiago',
    'America/Havana',
    'America/St_Johns',
    'Europe/Berlin',
    'Europe/Dublin',
    'Asia/Kathmandu',
    'Australia/Lord_Howe',
    'Pacific/Chatham',
    'Antarctica/Troll',
  ]
  const zones = fc.oneof(
    fc.constantFrom(...AWKWARD),
    fc.constantFrom('UTC', ...Intl.supportedValuesOf('timeZone')),
  )
  const instants = fc.noBias(fc.integer({ min: Date.UTC(2012, 0), max: Date.UTC(2036, 0) }))
  const zoned = (ms, zone) => Temporal.Instant.fromEpochMilliseconds(ms).toZonedDateTimeISO(zone)

  function expectedEnd(period, anchor, nowMs) {
    const startOf = (index) => anchor.add({ [`${period}s`]: index }).epochMilliseconds
    const days = { day: 1, week: 7, month: 30.44, year: 365.25 }[period]
    let index = Math.floor((nowMs - anchor.epochMilliseconds) / days / DAY) - 1
    while (startOf(index) <= nowMs) index++
    return startOf(index)
  }

  /** Compares at `nowMs`, and on both sides of the edge that follows, going back and forth. */
  function compare(period, anchor, nowMs) {
    const calendar = new Calendars(period, 'calls').get(new Date(anchor.epochMilliseconds), anchor.timeZoneId)
    const endMs = expectedEnd(period, anchor, nowMs)
    const nextMs = expectedEnd(period, anchor, endMs)
    const answers = [nowMs, endMs, nextMs, endMs - 1, nextMs - 1].map((ms) => calendar.endAfter(ms))
    expect(answers).toEqual([endMs, nextMs, expectedEnd(period, anchor, nextMs), endMs, nextMs])
  }

  const runs = { seed: 15, numRuns: Number(process.env.CALENDAR_RUNS ?? 300) }
  const periods = fc.constantFrom(...PERIODS)

  test('any anchor, zone and time', async () => {
    await fc.assert(
      fc.property(periods, zones, instants, instants, (period, zone, anchorMs, nowMs) =>
        compare(period, zoned(anchorMs, zone), nowMs),
      ),
      runs,
    )
  })

  test('anchors at the end of a month, and on leap days', async () => {
    const dates = fc.record({ month: fc.constantFrom(1, 2, 3, 8, 12), day: fc.constantFrom(28, 29, 30, 31) })
    await fc.assert(
      fc.property(
        fc.constantFrom('month', 'year'),
        zones,
        dates,
        instants,
        instants,
        (period, zone, date, at, nowMs) =>
          compare(period, zoned(at, zone).with({ year: 2024, ...date }), nowMs),
      ),
      runs,
    )
  })

  test('edges and anchors within two hours of a change of daylight saving', async () => {
    const near = fc.record({
      quarters: fc.integer({ min: -8, max: 8 }),
      back: fc.integer({ min: 0, max: 3 }),
    })
    await fc.assert(
      fc.property(
        periods,
        fc.constantFrom(...AWKWARD),
        instants,
        near,
        (period, zone, ms, { quarters, back }) => {
          const change = zoned(ms, zone).getTimeZoneTransition('previous')
          // By the wall clock from some periods before, so that skipped times are reached too.
          const anchor = change.subtract({ [`${period}s`]: back }).add({ minutes: 15 * quarters })
          compare(period, anchor, change.epochMilliseconds - DAY / 2)
        },
      ),
      runs,
    )
  })
})

import { expect, test, vi } from 'vitest'
import { Pace } from '../../src/stores/redis/pace.js'

/** Redis's clock less ours. */
const AHEAD = 5000
const HEAVY = 128
const NEVER = Number.POSITIVE_INFINITY

/** With a timeout of 240 ms, after one reply that took no time. */
function knowingTheClock() {
  const pace = new Pace(240, 32)
  pace.onTime(0, AHEAD, 0, false)
  return pace
}
const patienceOf = (pace) => pace.deadline(0, NEVER, HEAVY) - AHEAD

test("no batch can be charged until Redis's clock is known", () => {
  expect(new Pace(240, 32).deadline(0, 240, HEAVY)).toBe(0)
  const pace = knowingTheClock()
  pace.forgetClock()
  expect(pace.deadline(0, 240, HEAVY)).toBe(0)
})

test('a deadline is at a quarter of the timeout, and never after we may have given up', () => {
  expect(knowingTheClock().deadline(1000, 1240, HEAVY)).toBe(AHEAD + 1060)
  expect(knowingTheClock().deadline(1000, 1030, HEAVY)).toBe(AHEAD + 1030)
})

test('a light load gets the whole timeout', () => {
  expect(knowingTheClock().deadline(1000, 1240, 5)).toBe(AHEAD + 1240)
})

test('a reply that was held back does not move the clock, and a clock that was set back does', () => {
  const pace = knowingTheClock()
  pace.onTime(1000, AHEAD + 1000, 1100, false)
  expect(patienceOf(pace)).toBe(60)
  pace.onTime(2000, AHEAD + 2000 - 3000, 2000, false)
  expect(patienceOf(pace)).toBe(60 - 3000)
})

test('a Redis that is far away gets the time that it needs from the first reply on', () => {
  const pace = new Pace(240, 32)
  pace.onTime(0, AHEAD + 100, 200, false)
  expect(pace.deadline(1000, 1240, HEAVY)).toBe(AHEAD + 1000 + 100 + 15)
})

test('room grows only while batches wait for it, and is gone when one is late', () => {
  const pace = knowingTheClock()
  expect(pace.room).toBe(1)
  for (let reply = 0; reply < 40; reply++) pace.onTime(0, AHEAD, 0, true)
  expect(pace.room).toBe(32)
  pace.late(0, AHEAD + 130, 130)
  expect(pace.room).toBe(1)
})

test('a channel that keeps coming late waits longer each time, and then gets the time it needs', ({
  onTestFinished,
}) => {
  const random = vi.spyOn(Math, 'random').mockReturnValue(0.5)
  onTestFinished(() => random.mockRestore())
  const pace = knowingTheClock()
  const rounds = [1000, 2000, 3000, 4000, 5000].map((at) => {
    const pauseMs = pace.late(at, AHEAD + at + 200, at + 200)
    // Another batch of the same round.
    expect(pace.late(at, AHEAD + at + 201, at + 201)).toBe(0)
    return `${pauseMs} ${patienceOf(pace)}`
  })
  expect(rounds).toEqual(['0 60', '120 60', '240 215', '480 230', '480 245'])
})

test('in a crowd, where the delay varies, the deadline stays early until a channel has long been late', () => {
  const pace = knowingTheClock()
  const patiences = [1000, 2000, 3000, 4000, 5000, 6000, 7000].map((at) => {
    pace.late(at, AHEAD + at + 150, at + 150)
    if (at > 1000) pace.heartbeat(at + 200, AHEAD + at + 230, at + 230)
    return patienceOf(pace)
  })
  expect(patiences).toEqual([60, 60, 60, 60, 60, 60, 165])
})

test('a reply that was just in time moves the deadline out, but not in a crowd', () => {
  const pace = knowingTheClock()
  for (const at of [1000, 2000]) pace.late(at, AHEAD + at + 150, at + 150)
  pace.heartbeat(2200, AHEAD + 2230, 2230)
  pace.onTime(3000, AHEAD + 3055, 3055, true)
  expect(patienceOf(pace)).toBe(60)
  pace.rest()
  pace.onTime(4000, AHEAD + 4055, 4055, true)
  expect(patienceOf(pace)).toBe(70)
})

test('a queue on our own connection earns a deadline past the timeout, until it is gone', () => {
  const pace = knowingTheClock()
  for (const at of [1000, 2000]) expect(pace.late(at, AHEAD + at + 600, at + 600)).toBe(0)
  expect(pace.deadline(3000, 3240, HEAVY)).toBe(AHEAD + 3000 + 1200)
  pace.rest()
  expect(pace.deadline(3000, 3240, HEAVY)).toBe(AHEAD + 3240)
})

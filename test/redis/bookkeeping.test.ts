import { expect, test } from 'vitest'
import { Flight, Flights } from '../../src/stores/redis/flights.js'
import { hashOf } from '../../src/stores/redis/keys.js'
import { MAX_CHECKS } from '../../src/stores/redis/layouts.js'
import { LockPlaces } from '../../src/stores/redis/lock-places.js'
import { SeenKeys } from '../../src/stores/redis/seen-keys.js'

test('batches are sent again in their first order, and before new ones', () => {
  const flights = new Flights()
  for (const name of ['a', 'b', 'c']) flights.add(new Flight(name))
  const [a, b] = [flights.next(), flights.next()]
  flights.sendAgain(b)
  flights.sendAgain(a)
  expect([1, 2, 3].map(() => flights.next().batch)).toEqual(['a', 'b', 'c'])
})

test('a reply that knows of no locks is believed only if none was expected since its batch left', () => {
  const places = new LockPlaces()
  const earlier = places.version
  places.expectLocks(1)
  places.hear(1, false, earlier)
  expect(places.mayHaveLocks(1)).toBe(true)
  places.hear(1, false, places.version)
  expect(places.mayHaveLocks(1)).toBe(false)
})

test('the fullest batch lists each key once, even if all their hashes meet at the last place', () => {
  const clients = []
  for (let i = 0; clients.length < MAX_CHECKS; i++)
    if (hashOf(`user-${i}`) % 512 === 511) clients.push(`user-${i}`)
  const numbers = clients.map((_, i) => i + 1)
  for (const batch of [clients, clients.toReversed()]) {
    const [seen, states, locks] = [new SeenKeys(), [], []]
    for (let pass = 0; pass < 2; pass++) {
      expect(batch.map((client) => seen.numberOf('a=', client, states))).toEqual(numbers)
      expect(batch.map((client) => seen.numberOf('a!', client, locks))).toEqual(numbers)
    }
    expect([states, locks]).toEqual(['a=', 'a!'].map((start) => batch.map((client) => start + client)))
  }
})

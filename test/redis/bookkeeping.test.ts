import { expect, test } from 'vitest'
import { Flight, Flights } from '../../src/stores/redis/flights.js'
import { LockPlaces } from '../../src/stores/redis/lock-places.js'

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

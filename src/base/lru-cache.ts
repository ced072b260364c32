import { LRUCache } from 'lru-cache'

export type Lru<V extends {}> = LRUCache<string, V>

/** Holds up to `count` entries. `maxSize`, unlike `max`, allocates as it fills. */
export const lruOf = <V extends {}>(count: number): Lru<V> =>
  new LRUCache({ maxSize: count, sizeCalculation: () => 1 })

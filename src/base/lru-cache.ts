// Not the package's main file. Node 20.19 cannot `require` an ES module that a pending `import` has loaded, so an
// app would fail to start if we and a CommonJS library, such as Apollo Server, both used that file.
import { LRUCache } from 'lru-cache/raw'

export type Lru<V extends {}> = LRUCache<string, V>

/** Holds up to `count` entries. `maxSize`, unlike `max`, allocates as it fills. */
export const lruOf = <V extends {}>(count: number): Lru<V> =>
  new LRUCache({ maxSize: count, sizeCalculation: () => 1 })

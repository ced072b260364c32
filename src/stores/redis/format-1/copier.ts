import { lruOf } from '../../../base/lru-cache.js'
import { SLICES } from '../../../core/algorithms/rolling-window.js'
import { type Counter, idOf } from '../../../core/check.js'
import { shownKey, storedKey } from '../../../core/client-key.js'
import { lockPlaceOf, lockStart, setStart, stateStart, tagIndex } from '../keys.js'
import {
  checkKeyOf,
  copyRecordKey,
  type FoundKey,
  hiddenClientOf,
  isShortened,
  namesOf,
  type OldKey,
  oldClientOf,
  oldIdOf,
} from './names.js'
import type { Steps } from './steps.js'
import { convertState, endOf, type Member, type OldValue, parseOldValue } from './values.js'

/** One client under one counter, as a check has them. */
export interface Target {
  readonly counter: Counter
  readonly key: string
}

interface Copy {
  readonly value: Buffer
  /** Its set has been sent. That is costly, and only the first copy of one is used. */
  readonly withSet: boolean
  readonly done: Promise<unknown>
}

const MAX_REMEMBERED = 10_000

/** What to do when both formats have counted: see `merged` in lua/format-1/steps.lua. */
function mergeOf({ traits }: Counter): string {
  if (traits.hasSet) return 'once'
  if (traits.family === 'aligned') return 'add'
  return traits.family === 'bucket' ? 'later' : 'higher'
}

/**
 * Copies counts and lockouts into format 2. On Cluster the two may be on different servers, so it reads and then
 * writes, and a record beside the new key keeps anything from being added twice.
 */
export class Copier {
  /** The last copy that this process made of each old key, by the names of both. */
  readonly #copies = lruOf<Copy>(MAX_REMEMBERED)

  constructor(private readonly shards: () => readonly Steps[]) {}

  /** Where format 1 may have the target: under its own name, and under the one that a sweep gives it. */
  oldKeysOf({ counter, key }: Target, id = oldIdOf(counter)): OldKey[] {
    const client = oldClientOf(key)
    // A key from a listing has digests for values, so it does not tell which hash tag the values had.
    const isListed = key.includes('#') && !isShortened(key)
    const shards = isListed ? [...this.shards().keys()] : [this.#indexOf(client)]
    const clients = [...new Set([client, hiddenClientOf(client)])]
    return shards.flatMap((shard) => clients.map((each) => ({ shard, id, client: each })))
  }

  /** Tells one target from all others, and is short however long its key is. */
  nameOf({ counter, key }: Target): string {
    return `${oldIdOf(counter)}:${oldClientOf(key)}`
  }

  /** The steps that reach the new keys of a stored client key. */
  #homeOf(stored: string): Steps {
    return this.shards()[this.#indexOf(stored)]!
  }

  /** Tells whether there was anything to copy. */
  async copy(old: OldKey, target: Target): Promise<boolean> {
    return (await this.#copy(old, target)).length > 0
  }

  /** Copies only the lockout of a key under another window or algorithm. The key stays, with its count. */
  async copyLock(old: OldKey, target: Target): Promise<void> {
    const from = this.shards()[old.shard]!
    const value = parseOldValue(await from.read(old))
    if (!value?.lock) return
    await this.#send({ ...value, state: undefined }, undefined, target, old.id)
  }

  /** As `copyLock`, for a key from a scan, if its name tells who the client is. */
  async copyFoundLock(old: FoundKey, counter: Counter): Promise<void> {
    const key = old.isSet ? undefined : checkKeyOf(counter, old.client)
    if (key !== undefined) await this.copyLock(old, { counter, key })
  }

  /** Copies, and then removes the old key. Unless `always`, it stays if an old server has changed it meanwhile. */
  async move(old: OldKey, target: Target, always = false): Promise<boolean> {
    const value = await this.#copy(old, target)
    // A set may have lost its value.
    if (value.length === 0 && !target.counter.traits.hasSet) return false
    const from = this.shards()[old.shard]!
    const [removed] = await from.run('remove', namesOf(from.start, old), always ? [] : [value])
    if (value.length > 0 && String(removed) === 'yes') {
      const { counter, key } = target
      const stored = storedKey(counter, key)
      const home = this.#homeOf(stored)
      await home.run('forget', [copyRecordKey(home.start, idOf(counter.identity), stored)])
    }
    return value.length > 0
  }

  /** For how much longer an old key locks its client out. Undefined if it holds nothing. */
  async blockedMsOf(old: OldKey): Promise<number | undefined> {
    const from = this.shards()[old.shard]!
    const value = parseOldValue(await from.read(old))
    if (!value?.lock) return value && 0
    return Math.max(0, endOf(value.lock) - (await from.now()))
  }

  /** Resolves with the old value, which is empty if there is none. */
  async #copy(old: OldKey, target: Target): Promise<Buffer> {
    const from = this.shards()[old.shard]!
    const names = namesOf(from.start, old)
    const value = await from.read(old)
    const parsed = parseOldValue(value)
    if (!parsed) return value

    const id = `${target.counter.identity}${names[0]}`
    let copy = this.#copies.get(id)
    if (!copy?.value.equals(value)) {
      const needsSet = target.counter.traits.hasSet && parsed.state !== undefined && !copy?.withSet
      const done = needsSet ? this.#writeWithSet(old, target) : this.#write(parsed, undefined, target)
      // A copy of the bytes, since a reply shares its memory with many others.
      copy = { value: Buffer.from(value), withSet: needsSet || copy?.withSet === true, done }
      this.#copies.set(id, copy)
      done.catch(() => this.#copies.delete(id))
    }
    await copy.done
    return value
  }

  async #writeWithSet(old: OldKey, target: Target): Promise<unknown> {
    const from = this.shards()[old.shard]!
    const names = namesOf(from.start, old)
    const [value, ...flat] = await from.run('readWithSet', names, [target.counter.traits.family])
    // Another server may have renamed it since the value was read.
    const client = hiddenClientOf(old.client)
    if (value!.length === 0 && client !== old.client) return this.#copy({ ...old, client }, target)
    const members = flat.flatMap((member, i): Member[] => (i % 2 ? [] : [[member, Number(flat[i + 1])]]))
    return this.#write(parseOldValue(value!), members, target)
  }

  async #write(
    old: OldValue | undefined,
    members: readonly Member[] | undefined,
    target: Target,
  ): Promise<unknown> {
    return old && this.#send(old, members, target, idOf(target.counter.identity))
  }

  #send(old: OldValue, members: readonly Member[] | undefined, target: Target, recordId: string) {
    const { counter, key } = target
    const isWhole = !counter.traits.hasSet || members !== undefined
    const [state = '', set = []] =
      (isWhole && old.state && convertState(counter, old.state, members ?? [])) || []
    const stored = storedKey(counter, key)
    const shown = Buffer.from(stored === key ? '' : shownKey(counter, key))
    const grainMs = counter.period ? 0 : Math.floor(counter.windowMs / SLICES)

    const home = this.#homeOf(stored)
    const keys = [stateStart, lockStart, setStart].map((startOf) => startOf(home.start, counter) + stored)
    return home.run(
      'copy',
      [...keys, copyRecordKey(home.start, recordId, stored)],
      [
        state,
        old.lock ? Buffer.concat([old.lock, shown]) : '',
        mergeOf(counter),
        lockPlaceOf(counter.rule),
        grainMs,
        old.expiresAt + grainMs,
        ...set.flatMap(([member, score]) => [score, member]),
      ],
    )
  }

  #indexOf(client: string): number {
    return this.shards().length === 1 ? 0 : tagIndex(client)
  }
}

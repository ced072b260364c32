import { type Leftovers, leftoversOf, SECRETS, SERVERS } from './leftovers.js'
import { type FoundKey, hiddenClientOf, namesOf, RECEIPT_MS } from './names.js'
import type { Page } from './scanner.js'
import type { Steps } from './steps.js'
import { parseOldValue } from './values.js'

/** An app's own key can have a name like ours. */
export async function isOurs(steps: Steps, key: FoundKey): Promise<boolean> {
  if (key.isSet) return String(await steps.run('isSet', [namesOf(steps.start, key)[1]])) === 'yes'
  return parseOldValue(await steps.read(key)) !== undefined
}

/** What some pages of a scan add up to. */
export class Survey {
  readonly left: Leftovers & Set<string> = new Set()
  /** How long ago an old server last decided something. */
  quietMs = Number.POSITIVE_INFINITY

  constructor(private readonly shards: readonly Steps[]) {}

  async add({ keys, receipts, tallies, shard }: Page): Promise<void> {
    const steps = this.shards[shard]!
    if (tallies.length > 0) this.left.add(SECRETS)
    await Promise.all([
      ...keys.map((key) => this.#addKey(steps, key)),
      ...receipts.map((name) => this.#addReceipt(steps, name)),
    ])
  }

  async #addKey(steps: Steps, key: FoundKey): Promise<void> {
    // A set goes with its value, unless the sweep must find it for the secret in its name.
    const entries = leftoversOf(key)
    if (entries.every((entry) => this.left.has(entry)) || (key.isSet && !entries.includes(SECRETS))) return
    if (await isOurs(steps, key)) {
      for (const entry of entries) this.left.add(entry)
      return
    }
    // Another server may have renamed it since the scan.
    const client = hiddenClientOf(key.client)
    if (client !== key.client) await this.#addKey(steps, { ...key, client })
  }

  async #addReceipt(steps: Steps, name: string): Promise<void> {
    const lifeMs = Number(await steps.run('lifeMs', [name]))
    if (lifeMs < 0 || lifeMs > RECEIPT_MS) return
    this.left.add(SERVERS)
    this.quietMs = Math.min(this.quietMs, RECEIPT_MS - lifeMs)
  }
}

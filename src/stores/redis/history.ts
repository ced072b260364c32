import { MINUTE_MS } from '../../base/duration.js'
import type { Catalog } from '../../core/catalog.js'
import { type History, MAX_RECORD_BYTES } from '../../core/history.js'
import { cannotRead } from './causes.js'
import type { Connection } from './connection.js'
import { mergingKey, recordKey } from './keys.js'
import { HISTORY_ADD, HISTORY_READ } from './lua.generated.js'

/** Shared by every server with the same prefix. */
export class RedisHistory implements History {
  constructor(
    private readonly connection: Connection,
    private readonly prefix: string,
    private readonly catalog: Catalog,
  ) {}

  async add(
    rule: string,
    minute: number,
    record: string,
    keptMinutes: number,
    background: boolean,
  ): Promise<boolean> {
    const keys = [recordKey(this.prefix, rule, minute), mergingKey(this.prefix)]
    const args = [record, MAX_RECORD_BYTES, keptMinutes * MINUTE_MS, Number(background)].map(String)
    const [done] = await this.connection.call(HISTORY_ADD, keys, args, { background })
    return done === '1'
  }

  read(rule: string, minutes: readonly number[]): Promise<string[]> {
    const keys = minutes.map((minute) => recordKey(this.prefix, rule, minute))
    return this.connection.call(HISTORY_READ, keys, []).catch(cannotRead('the rejections'))
  }

  async rules(): Promise<string[]> {
    const entries = await this.catalog.read().catch(({ cause }: Error) => cannotRead('the rejections')(cause))
    return entries.map(({ description }) => JSON.parse(description).rule)
  }
}

import { type History, merged } from '../../core/history.js'

export class MemoryHistory implements History {
  /** The records by minute, oldest first, and then by rule. */
  readonly #minutes = new Map<number, Map<string, string>>()

  async add(rule: string, minute: number, record: string, keptMinutes: number): Promise<boolean> {
    for (const oldest of this.#minutes.keys()) {
      if (Math.abs(minute - oldest) < keptMinutes) break
      this.#minutes.delete(oldest)
    }
    const records = this.#minutes.get(minute) ?? new Map<string, string>()
    this.#minutes.set(minute, records.set(rule, merged(records.get(rule), record)))
    return true
  }

  async read(rule: string, minutes: readonly number[]): Promise<string[]> {
    return minutes.map((minute) => this.#minutes.get(minute)?.get(rule) ?? '')
  }

  async rules(): Promise<string[]> {
    return [...this.#minutes.values()].flatMap((records) => [...records.keys()])
  }
}

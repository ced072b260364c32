import { cleanAddress } from '../../base/address.js'
import type { AttributeValue } from '../../core/subject.js'
import { countText } from '../report.js'

const MAX_SHOWN_LENGTH = 80

/** Reads the client's address from what a log has in its place, and keeps count of where that was in doubt. */
export class Addresses {
  /** By what was done about them: how many lines, and what the first had. */
  readonly #doubts = new Map<string, { lines: number; first: string }>()

  read(logged: AttributeValue): AttributeValue {
    if (typeof logged !== 'string') return logged
    const address = cleanAddress(logged)
    if (address) return address
    const first = cleanAddress(logged.split(',', 1)[0])
    this.#doubt(
      first
        ? 'a list of addresses, of which the first was taken'
        : 'no address, and was counted as it stands',
      logged,
    )
    return first ?? logged
  }

  notes(): string[] {
    return Array.from(
      this.#doubts,
      ([what, { lines, first }]) =>
        `In ${countText(lines, 'line')} the client is ${what}, such as '${first}'.`,
    )
  }

  #doubt(what: string, logged: string): void {
    const known = this.#doubts.get(what)
    if (known) known.lines++
    else this.#doubts.set(what, { lines: 1, first: logged.slice(0, MAX_SHOWN_LENGTH) })
  }
}

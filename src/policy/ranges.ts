import type { Range } from '../base/address.js'

/** A number where that is exact, as for all of IPv4, since numbers compare several times faster. */
type Bits = number | bigint

const compact = (bits: bigint) => (bits <= Number.MAX_SAFE_INTEGER ? Number(bits) : bits)

interface Node {
  readonly first: Bits
  readonly last: Bits
  readonly ids: number[]
  /** The smallest range around this one. */
  readonly parent: Node | undefined
}

/** Finds the CIDR ranges around an address in logarithmic time. Two such ranges are either apart or nested. */
export class Ranges {
  readonly #nodes: Node[] = []

  constructor(ranges: readonly (readonly [Range, id: number])[]) {
    const sorted = ranges.toSorted(([a], [b]) => Number(a[0] - b[0] || b[1] - a[1]))
    for (const [range, id] of sorted) {
      const first = compact(range[0])
      const last = compact(range[1])
      const parent = around(this.#nodes.at(-1), last)
      if (parent?.first === first && parent.last === last) parent.ids.push(id)
      else this.#nodes.push({ first, last, ids: [id], parent })
    }
  }

  /** The smallest range that holds `bits`. Its parents are the others. */
  find(bits: Bits): Node | undefined {
    let low = 0
    let high = this.#nodes.length
    while (low < high) {
      const middle = (low + high) >>> 1
      if (this.#nodes[middle]!.first <= bits) low = middle + 1
      else high = middle
    }
    return low > 0 ? around(this.#nodes[low - 1], bits) : undefined
  }
}

function around(start: Node | undefined, bits: Bits): Node | undefined {
  let node = start
  while (node && node.last < bits) node = node.parent
  return node
}

/** One for each character. The longest key in a table has 1,535: sixteen short values with every character escaped. */
const FACTORS = 2048

let sharedFactors: Int32Array | undefined

/** Secret, so that no client can pick keys with one hash. Made on first use: some runtimes give no random numbers on import. */
export function randomFactors(): Int32Array {
  sharedFactors ??= crypto.getRandomValues(new Int32Array(FACTORS))
  return sharedFactors
}

/** A sum of random multiples of the last `span` characters. Keys that differ there are unlikely to share its top bits. */
export function keyHash(key: string, factors: Int32Array, span = key.length): number {
  const last = key.length - 1
  const count = Math.min(span, key.length)
  let hash = 0
  for (let i = 0; i < count; i++)
    hash = (hash + Math.imul(factors[i % FACTORS]!, key.charCodeAt(last - i) + 1)) | 0
  // Keys that count upwards give evenly spaced sums, which under some factors crowd together in the top bits.
  return Math.imul(hash ^ (hash >>> 16), 0x9e3779b1)
}

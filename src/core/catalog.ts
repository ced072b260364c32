/**
 * Where servers describe the rules that they use, so that the command can act on rules that exist only in code.
 */
export interface Catalog {
  /**
   * Resolves with the ids that it did not have. With `unlessFresh`, it does next to nothing if some server has
   * just added the same list.
   */
  add(entries: readonly CatalogEntry[], unlessFresh: boolean): Promise<string[]>
  /** Like `add`, but leaves the descriptions that it has. */
  extend(entries: readonly CatalogEntry[]): Promise<unknown>
  read(): Promise<KeptEntry[]>
}

export interface KeptEntry {
  readonly id: string
  readonly description: string
  /** Since it was last added. */
  readonly ageMs: number
}

export interface CatalogEntry {
  readonly id: string
  readonly description: string
  /** It is kept for at least this long. */
  readonly lifeMs: number
}

/** How often a server that has traffic adds its rules again. */
export const RENEW_MS = 60_000

import type { Counter } from './check.js'

/** `top` covers this minute and the five before it. */
export const MINUTES = 6
export const MAX_TOP = 200
export const KEPT_PER_MINUTE = 500

/** Rejections by client key, as it may be shown. */
export type Counts = readonly (readonly [key: string, count: number])[]

/** The rejections of recent minutes, by rule. */
export interface History {
  /** `description` is what the command needs to rebuild the counter's rule. */
  add(
    counter: Counter,
    description: string,
    minute: number,
    counts: Counts,
    background: boolean,
  ): Promise<unknown> | undefined
  rules(): Promise<string[]>
  read(rule: string, minute: number): Promise<Counts>
}

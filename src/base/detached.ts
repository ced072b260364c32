/** V8 copies a shorter piece of a string, and makes a longer one point into the whole. */
const SHORTEST_VIEW = 13

/** A copy of `text` to keep. The original may keep alive a whole header that it was cut from. */
export function detached(text: string): string {
  return text.length < SHORTEST_VIEW ? text : [text.slice(0, 1), text.slice(1)].join('')
}

/** Finds the stretch of `spanMs` that holds the most of the times added, which must come in order. */
export class BusiestSpan {
  count = 0
  startMs = 0
  #recent = []

  constructor(spanMs) {
    this.spanMs = spanMs
  }

  add(atMs) {
    this.#recent.push(atMs)
    while (this.#recent[0] <= atMs - this.spanMs) this.#recent.shift()
    if (this.#recent.length < this.count) return
    this.count = this.#recent.length
    this.startMs = this.#recent[0]
  }
}

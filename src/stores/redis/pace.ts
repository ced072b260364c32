/** Further batches wait in the channel, where an outage can drop them, and not in the client or the socket. */
export const MAX_IN_FLIGHT = 32
/** A connection with less than this in flight, in plain checks, is no part of a crowd, and gets the whole `timeout`. */
const LIGHT_LOAD = 32
/** After this many late rounds in a row, even a channel in a crowd gets the time that it needs. */
const MAX_LATE_ROUNDS = 6

/**
 * Works out the deadlines of one channel's batches, and how many may be in flight.
 *
 * Redis sends no reply until it has served every connection that has something to say. When a whole fleet bursts,
 * such a round can take longer than `timeout`, and to each connection a healthy Redis looks frozen. So a deadline
 * comes early: Redis then skips what is late, and gets to its replies in time. It is a quarter of `timeout`, because
 * a batch can wait out one round and then its own. Those who were late send less, and wait their turn. The deadline
 * moves out again for a Redis that is far away or always slow, which shows in a steady delay. In a crowd the delay
 * varies, and later deadlines would only make the rounds longer.
 *
 * Times named `…At` are on `elapsedMs()`, and `redisNow` is on Redis's clock.
 */
export class Pace {
  /** How many batches may be in flight. It grows as it is needed, doubling with each round trip. */
  room = 1
  /** Redis's clock less ours, erring low. */
  #offsetMs: number | undefined
  /** How long a batch may take to reach its turn in Redis. */
  #patienceMs: number
  #lateRounds = 0
  #lateAt = 0
  /** The shortest and the longest delay of these late rounds. */
  #leastDelayMs = 0
  #mostDelayMs = 0
  #isCrowded = false

  constructor(
    private readonly timeoutMs: number,
    private readonly maxRoom: number,
  ) {
    this.#patienceMs = timeoutMs / 4
  }

  /**
   * For a batch that leaves now, and brings what is in flight to `load`. Redis must not charge it once we may have
   * given up, at `givesUpAt`. While its clock is unknown this is 0, so the batch only brings back the time.
   */
  deadline(sentAt: number, givesUpAt: number, load: number): number {
    if (this.#offsetMs === undefined) return 0
    const graceMs = Math.max(0, this.#patienceMs - this.timeoutMs)
    const latest = givesUpAt + graceMs
    return (load < LIGHT_LOAD ? latest : Math.min(sentAt + this.#patienceMs, latest)) + this.#offsetMs
  }

  /** Redis's time at `at`, erring low; or 0 while its clock is unknown. */
  redisNow(at: number): number {
    return this.#offsetMs === undefined ? 0 : Math.floor(at + this.#offsetMs)
  }

  /** The next reply may come from another server, with another clock. */
  forgetClock(): void {
    this.#offsetMs = undefined
    this.room = 1
  }

  /** Nothing is waiting. The queue that called for a deadline past `timeout` may be gone by the next request. */
  rest(): void {
    this.#isCrowded = false
    this.#patienceMs = Math.min(this.#patienceMs, this.timeoutMs)
  }

  /** Takes note of a reply that kept its deadline, or had none. `backlog` says that more batches are waiting. */
  onTime(sentAt: number, redisNow: number, receivedAt: number, backlog: boolean): void {
    const delayMs = this.#delayOf(sentAt, redisNow, receivedAt)
    this.#lateRounds = 0
    const neededMs = this.#isCrowded
      ? Math.min(this.#patienceMs, delayMs + this.timeoutMs / 4)
      : delayMs + this.timeoutMs / 16
    this.#patienceMs = Math.max(this.timeoutMs / 4, neededMs)
    if (backlog && this.room < this.maxRoom) this.room++
  }

  /** Takes note of a reply that missed its deadline, and returns how long to wait before sending again. */
  late(sentAt: number, redisNow: number, receivedAt: number): number {
    const delayMs = this.#delayOf(sentAt, redisNow, receivedAt)
    // Batches that were in flight together are late together, and count once.
    if (sentAt < this.#lateAt) return 0
    this.#lateAt = receivedAt
    this.room = 1
    // Once is usually our own doing: the event loop was blocked, or a clock was set.
    if (++this.#lateRounds === 1) return 0
    if (this.#lateRounds === 2) this.#leastDelayMs = this.#mostDelayMs = delayMs
    this.#compare(delayMs)
    if (delayMs > this.timeoutMs) {
      // We have not given up, so Redis was answering the commands ahead of ours on this connection.
      this.#patienceMs = 2 * delayMs
      return 0
    }
    if (this.#lateRounds > (this.#isCrowded ? MAX_LATE_ROUNDS : 2))
      this.#patienceMs = Math.max(this.#patienceMs, delayMs) + this.timeoutMs / 16
    return Math.random() * this.timeoutMs * Math.min(4, 2 ** (this.#lateRounds - 2))
  }

  /** Takes note of the reply to a heartbeat, which is sent between two late rounds. */
  heartbeat(sentAt: number, redisNow: number, receivedAt: number): void {
    this.#compare(this.#delayOf(sentAt, redisNow, receivedAt))
  }

  #compare(delayMs: number): void {
    this.#leastDelayMs = Math.min(this.#leastDelayMs, delayMs)
    this.#mostDelayMs = Math.max(this.#mostDelayMs, delayMs)
    this.#isCrowded ||= this.#mostDelayMs - this.#leastDelayMs > this.timeoutMs / 16
  }

  /** Sets our idea of Redis's clock by a reply, and returns how long its batch took to reach its turn. */
  #delayOf(sentAt: number, redisNow: number, receivedAt: number): number {
    // Redis read its clock, in whole milliseconds, between our two. An earlier reply may have told us more exactly.
    const least = redisNow - receivedAt
    const most = redisNow + 1 - sentAt
    const known = this.#offsetMs
    this.#offsetMs = known !== undefined && known > least && known <= most ? known : least
    return redisNow - this.#offsetMs - sentAt
  }
}

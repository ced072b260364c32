import { elapsedMs } from '../../base/timers.js'
import type { Connection } from './connection.js'
import type { Flight } from './flights.js'

/** Finds out why a channel's oldest batch has no reply yet: it is queueing, its slot is moving, or Redis has failed. */
export class Diagnosis {
  #movingAt = Number.NEGATIVE_INFINITY

  /** `sent` holds the batches that await a reply, oldest first. */
  constructor(
    private readonly connection: Connection,
    private readonly sent: readonly Flight[],
    private readonly timeoutMs: number,
  ) {}

  /** The client may be shared. While Redis answers what others sent before us, we are only queueing. */
  isMovingUp(): boolean {
    const oldest = this.sent[0]
    if (!oldest) return false
    oldest.isMovingUp ??= this.connection.client.follow(oldest.command!.keys[0]!, oldest.command!.args[0]!)
    return oldest.isMovingUp()
  }

  /** Call when Redis has said that it is moving the slot. */
  slotIsMoving(): void {
    this.#movingAt = elapsedMs()
  }

  /**
   * A Cluster client may keep TRYAGAIN to itself, and send the batch again and again. A script with a single key
   * is not held up by a move, so it then overtakes the batch.
   */
  lookForMove(): void {
    const oldest = this.sent[0]
    const { client } = this.connection
    if (!oldest || !client.cluster || this.connection.notReady()) return
    client.run('eval', 'return 1', oldest.command!.keys.slice(0, 1), []).then(
      () => this.sent[0] === oldest && this.slotIsMoving(),
      // The batch meets the same error, and reports it.
      () => {},
    )
  }

  /** Why no reply has come within the timeout. */
  cause(): Error {
    const isMoving = elapsedMs() - this.#movingAt < this.timeoutMs
    return (
      this.connection.notReady() ??
      new Error(isMoving ? 'TRYAGAIN a hash slot is being moved' : `no reply within ${this.timeoutMs} ms`)
    )
  }
}

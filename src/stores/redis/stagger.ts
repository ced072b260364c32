import { setImmediate } from '../../base/timers.js'

/** A reply of this many bytes answers enough requests to keep Redis busy with what their callers ask next. */
const LARGE_BYTES = 500

/**
 * For a client that writes only at the end of a turn of the event loop. If all its replies were handed on in one
 * turn, all the next batches would leave together, and Node and Redis would take turns at working. So the replies
 * that follow a large one wait until the client has written.
 */
export function staggering(): (reply: unknown) => unknown {
  let written: Promise<void> | undefined
  return (reply) => {
    if (written) return written.then(() => reply)
    if (!(reply instanceof Uint8Array) || reply.length < LARGE_BYTES) return reply
    // The client's own `setImmediate` comes after the first of these.
    written = new Promise((resolve) =>
      setImmediate(() =>
        setImmediate(() => {
          written = undefined
          resolve()
        }),
      ),
    )
    return reply
  }
}

import { isMissingScript, isRefusedInScript } from './causes.js'
import { type Connection, shaOf } from './connection.js'
import type { Flight } from './flights.js'

const PADDING_STEP = 8

/** Runs batches in a form that this server takes, which it learns from the server's errors. */
export class Sender {
  /** The scripts that have been sent whole, with their digests. */
  readonly #scripts = new Map<string, string>()
  #clockFromTtl = false
  #padding = ''

  constructor(private readonly connection: Connection) {}

  /** A script goes whole the first time, so that no batch is overtaken while Redis asks for it. */
  run(flight: Flight): Promise<unknown> {
    flight.clockFromTtl ||= this.#clockFromTtl
    flight.command = flight.batch.encode(flight)
    const { script, keys, args } = flight.command
    const sha = this.#scripts.get(script)
    if (sha) return this.connection.client.run('evalsha', sha, keys, args)
    const whole = script + this.#padding
    this.#scripts.set(script, shaOf(whole))
    return this.connection.client.run('eval', whole, keys, args)
  }

  /**
   * Call when a connection has dropped. The next may lead to a server without our scripts, and a NOSCRIPT reply
   * would restart the watchdog. They go with another length too, since Twemproxy hangs up on a script that happens
   * to end at the edge of its buffer.
   */
  afterDrop(): void {
    this.forgetScripts()
    this.#padding = ' '.repeat((this.#padding.length + PADDING_STEP) % (3 * PADDING_STEP))
  }

  /** Call when Redis has taken a flight as it was sent. */
  worked(flight: Flight): void {
    this.#clockFromTtl ||= flight.clockFromTtl
  }

  /** Tells whether a flight that failed can be sent in another form, which Redis may take. */
  adapt(flight: Flight, error: unknown): boolean {
    if (isMissingScript(error)) {
      this.forgetScripts()
      return true
    }
    if (flight.batch.adapt?.(error)) return true
    // The command that was refused may be TIME. A batch that could have written something is not tried twice.
    if (flight.clockFromTtl || !isRefusedInScript(error) || !(flight.isProbe || flight.deadline === 0))
      return false
    flight.clockFromTtl = true
    return true
  }

  forgetScripts(): void {
    this.#scripts.clear()
  }
}

import { printable } from './errors.js'
import { ignoreRejection } from './synchronous.js'

/** A pino-style logger. `console` is one. */
export interface Logger {
  warn(message: string): void
  info(message: string): void
}

/** Writes one printable line per message. */
export class Log {
  readonly #logger: Logger
  readonly #said = new Set<string>()

  constructor(logger: Logger) {
    this.#logger = logger
  }

  info(message: string): void {
    ignoreRejection(this.#logger.info(`headgate: ${printable(message)}`))
  }

  warn(message: string): void {
    ignoreRejection(this.#logger.warn(`headgate: ${printable(message)}`))
  }

  /** Warns the first time that `topic` comes up. */
  warnOnce(topic: string, message = topic): void {
    if (this.#said.has(topic)) return
    this.#said.add(topic)
    this.warn(message)
  }
}

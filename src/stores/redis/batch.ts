// What a channel needs to know of a script call, and what it tells it.

/** What the channel tells a batch each time that it sends it. */
export interface Stamp {
  /** The same on every sending of one batch, and never used for another. */
  readonly serial: number
  /** Which receipt it writes. No two batches in flight have the same. */
  readonly slot: number
  /** Redis's time, as far as it is known here. It errs low. */
  readonly now: number
  /** On Redis's clock. After it, the script must change nothing and only tell the time. */
  readonly deadline: number
  /** This server refuses TIME in scripts. */
  readonly clockFromTtl: boolean
}

export interface Command {
  readonly script: string
  readonly keys: string[]
  /** The first tells this command from others. */
  readonly args: [string, ...(string | Buffer)[]]
}

export interface Reading {
  /** Redis's time, if the script reads it. */
  readonly now: number | undefined
  /** The batch was not decided, and must be sent again. */
  readonly again: boolean
}

/** One script call. The channel does not know what is in it. */
export interface Batch {
  /** How long it holds Redis, in plain checks. */
  readonly weight: number
  /** Called for each sending. Nothing may join the batch after the first. */
  encode(stamp: Stamp): Command
  /** Throws if the reply is to some other command. */
  read(reply: unknown, serial: number): Reading
  /** Tells whether it can be sent in another form, after an error that changed nothing. */
  adapt?(error: unknown): boolean
  /** Called once, last: after the reply that decided it, or when there will be none. */
  finish(failure?: Error): void
}

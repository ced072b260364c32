import type { Decision } from '../limiter/decision.js'

/** Response headers, by their names in lower case. `undefined` means that the header must be removed. */
export type HeaderChanges = Readonly<Record<string, string | undefined>>

/** What an adapter must do with a request. */
export interface Result<Req, Res> {
  /** Covers earlier stages and limiters too. Handlers read it. */
  readonly decision: Decision
  /** For the response, whether it is the app's or the refusal. */
  readonly headers: HeaderChanges
  /** If present, send it and do not run the handler. */
  readonly refusal: Refusal<Req, Res> | undefined
  /** How long to wait before the handler runs, under `leaky-bucket`. */
  readonly delayMs: number
  /** Whether the request holds a concurrency slot, so that `finish` must wait for the end of a streamed body. */
  readonly holdsSlot: boolean
  /** Whether `finish` also wants a call as soon as the status is sent, with `continues`. */
  readonly awaitsStatus: boolean
  /** If present, call it when the response has ended or the client has left. */
  readonly finish: ((ending: Ending<Res>) => void) | undefined
}

export interface Refusal<Req, Res> {
  readonly status: number
  /** JSON text, or undefined for no body. */
  readonly body: string | undefined
  /** Close the connection instead of answering. */
  readonly closes: boolean
  /** The user's function, which may replace the body. */
  readonly onLimit: ((req: Req, res: Res, decision: Decision) => unknown) | undefined
}

/** How a request ended. */
export interface Ending<Res> {
  /** Undefined if the app gave no whole answer, as when the client left first. */
  readonly answer: { readonly status: number; readonly res: Res } | undefined
  /** The last decision about the request, which a later stage or limiter may have made. */
  readonly decision: Decision | undefined
  /** Only the status has been sent so far. */
  readonly continues?: boolean
}

import { DAY_MS, type Duration, toMs } from '../base/duration.js'
import { invalid } from '../base/errors.js'
import { upstreamWaitMs } from '../base/upstream.js'

export interface RetryOptions {
  /** The most requests to send, the first included. Default 5. */
  maxTries?: number
  /** The most time to spend waiting between tries, in all. Default `'2m'`. */
  maxWait?: Duration
  /** The span of the first random delay. It doubles with each try. Default `'1s'`. */
  baseDelay?: Duration
  /** Where the span stops doubling. `Retry-After` comes on top of it. Default `'30s'`. */
  maxDelay?: Duration
  /** Called before each wait, while the response's body can still be read. An error ends the call. */
  onRetry?: (retry: { tries: number; delayMs: number; response: Response }) => unknown
}

export interface Backoff {
  /** How many requests have been denied so far, from 1. */
  tries: number
  /** What the server asked for. Default 0. */
  retryAfterMs?: number
  /** Default 1,000. */
  baseDelayMs?: number
  /** Default 30,000. */
  maxDelayMs?: number
}

const OPTIONS = ['maxTries', 'maxWait', 'baseDelay', 'maxDelay', 'onRetry']
const IDEMPOTENT_METHODS = ['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']
/** Timers overflow a little under 25 days. */
const LONGEST_WAIT_MS = 24 * DAY_MS

/**
 * How long to wait before the next try: `Retry-After`, plus a random part of a span that doubles with
 * each try. The two are added because taking the larger would bring clients back together at `Retry-After`.
 *
 * @param random from 0 up to 1; given this, the function is pure
 * @example
 * backoffDelayMs({ tries: 3, retryAfterMs: 1000 }, 0.5) // 1000 + 0.5 × 4000
 */
export function backoffDelayMs(
  { tries, retryAfterMs = 0, baseDelayMs = 1000, maxDelayMs = 30_000 }: Backoff,
  random: number = Math.random(),
): number {
  return Math.ceil(retryAfterMs + random * Math.min(maxDelayMs, baseDelayMs * 2 ** (tries - 1)))
}

/**
 * `fetch`, trying again after a 429, or a 503 to an idempotent method, no sooner than its headers
 * ask. When the tries or the time run out, it resolves with the last response.
 *
 * @example
 * const response = await fetchWithBackoff(url, { signal, retry: { maxTries: 3, maxWait: '10s' } })
 */
export async function fetchWithBackoff(
  input: string | URL | Request,
  init?: RequestInit & { retry?: RetryOptions },
): Promise<Response> {
  const { maxTries, maxWaitMs, baseDelayMs, maxDelayMs, onRetry } = readOptions(init?.retry)
  const { send, repeatable, method, signal } = await prepare(input, init)
  if (!repeatable) return send()

  let leftMs = maxWaitMs
  for (let tries = 1; ; tries++) {
    const response = await send()
    if (tries === maxTries || leftMs === 0 || !isRetryable(response, method)) return response
    const retryAfterMs = upstreamWaitMs(response.status, response.headers)
    if (retryAfterMs > leftMs) return response

    let delayMs = backoffDelayMs({ tries, retryAfterMs, baseDelayMs, maxDelayMs })
    if (delayMs <= leftMs) {
      leftMs -= delayMs
    } else {
      // One last try, drawn from the time that is left. Clipping would bring clients back together.
      delayMs = backoffDelayMs({ tries: 1, retryAfterMs, baseDelayMs: leftMs - retryAfterMs, maxDelayMs })
      leftMs = 0
    }

    try {
      await onRetry?.({ tries, delayMs, response })
    } finally {
      // An unread body holds its connection. This fails, harmlessly, if `onRetry` has read it.
      response.body?.cancel().catch(() => {})
    }
    await sleep(delayMs, signal)
  }
}

function readOptions(retry: RetryOptions = {}) {
  if (typeof retry !== 'object' || retry === null || Array.isArray(retry)) {
    throw invalid('retry', retry, 'use an object, such as { maxTries: 3 }')
  }
  for (const [name, value] of Object.entries(retry)) {
    if (OPTIONS.includes(name)) continue
    throw invalid(`retry.${name}`, value, `there is no such option; use one of ${OPTIONS.join(', ')}`)
  }
  const { maxTries = 5, maxWait = '2m', baseDelay, maxDelay, onRetry } = retry
  if (!Number.isSafeInteger(maxTries) || maxTries < 1) {
    throw invalid('retry.maxTries', maxTries, 'use a whole number from 1, which counts the first request')
  }
  if (onRetry !== undefined && typeof onRetry !== 'function') {
    throw invalid('retry.onRetry', onRetry, 'use a function')
  }
  const spanMs = (name: string, text: unknown) =>
    text === undefined ? undefined : toMs(name, text, 1, LONGEST_WAIT_MS)
  return {
    maxTries,
    maxWaitMs: toMs('retry.maxWait', maxWait, 0, LONGEST_WAIT_MS),
    baseDelayMs: spanMs('retry.baseDelay', baseDelay),
    maxDelayMs: spanMs('retry.maxDelay', maxDelay),
    onRetry,
  }
}

/** Takes the request as it is now, as fetch does, so the caller may go on to change its URL or buffer. */
async function prepare(input: string | URL | Request, init: RequestInit | undefined) {
  const request = new Request(input, init)
  const { method, referrer, referrerPolicy } = request
  // The caller's own signal: in Node, that of a copy stops following it once the copy is collected.
  const signal = init?.signal === undefined && input instanceof Request ? input.signal : init?.signal
  const body = init?.body instanceof Blob ? init.body : await readBody(request)
  // `init` goes again for the fields that a Request does not keep, such as a framework's own.
  const rest = { ...init, body, headers: undefined, referrer, referrerPolicy, signal }
  return { send: () => fetch(request, rest), repeatable: body !== undefined, method, signal }
}

/**
 * Null if there is no body, and undefined for a stream, which is left unread.
 * `request.clone()` will not do: it would keep a whole stream in memory.
 */
function readBody(request: Request): Promise<Blob> | null | undefined {
  if (request.body === null || request.method === 'GET' || request.method === 'HEAD') return null
  try {
    // The Fetch standard refuses this mode to a body that came from a stream. Nothing else tells them apart.
    return new Request(request, { method: 'POST', mode: 'no-cors' }).blob()
  } catch {
    return undefined
  }
}

function isRetryable({ status, redirected }: Response, method: string): boolean {
  if (IDEMPOTENT_METHODS.includes(method)) return status === 429 || status === 503
  // After a redirect the POST itself may have been carried out, and only the page it led to denied.
  return status === 429 && !redirected
}

function sleep(delayMs: number, signal: AbortSignal | null | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted()
    const abort = () => {
      clearTimeout(timer)
      reject(signal?.reason)
    }
    // Node's timers can fire up to a millisecond early.
    const timer = setTimeout(() => {
      signal?.removeEventListener('abort', abort)
      resolve()
    }, delayMs + 1)
    signal?.addEventListener('abort', abort, { once: true })
  })
}

import type { ServerResponse } from 'node:http'
import type { Result } from '../../http/result.js'
import type { Decision } from '../../limiter/decision.js'
import { onEnd } from './response-end.js'
import { onStatus } from './response-status.js'

/** A request that was allowed, on a server whose handlers return a `Response`. */
export interface Exchange {
  readonly request: Request
  /** Node's response, where the server has one. Its events are the most exact sign that the request has ended. */
  readonly outgoing?: ServerResponse | undefined
  /** The last decision about the request. */
  decision(): Decision | undefined
  handle(): Promise<Response>
}

/** The usual status in logs for a request whose client has left. */
const CLIENT_LEFT = 499

/** Runs the handler when its turn comes, and reports how the request ends. */
export async function follow(
  { finish, delayMs, holdsSlot, awaitsStatus }: Result<never, Response>,
  { request, outgoing, decision, handle }: Exchange,
): Promise<Response> {
  let response: Response | undefined
  let ended = false
  let stopWaiting: (() => void) | undefined

  function end(answered: boolean): void {
    if (ended) return
    ended = true
    stopWaiting?.()
    const res = answered ? response : undefined
    finish?.({ answer: res && { status: outgoing?.statusCode ?? res.status, res }, decision: decision() })
  }

  if (outgoing) onEnd(outgoing, end)
  else if (request.signal.aborted) end(false)
  else request.signal.addEventListener('abort', () => end(false))

  if (delayMs > 0 && !ended) {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, delayMs)
      stopWaiting = () => resolve(clearTimeout(timer))
    })
  }
  // A client that has left has given up its slot or its turn, so its handler must not run.
  if (ended) return new Response(null, { status: CLIENT_LEFT })

  try {
    response = await handle()
  } catch (error) {
    end(false)
    throw error
  }
  if (ended) return response
  const res = response
  const sent = (status: number) =>
    finish?.({ answer: { status, res }, decision: decision(), continues: true })
  if (outgoing) {
    if (awaitsStatus) onStatus(outgoing, sent)
    return response
  }
  if (holdsSlot && response && request.method !== 'HEAD') {
    // The headers first: the Response class of @hono/node-server forgets changes to them when its body is read.
    const { headers, status, statusText, body } = response
    if (body && awaitsStatus) sent(status)
    if (body) return new Response(watched(body, end), { headers, status, statusText })
  }
  end(true)
  return response
}

/** The same bytes, with a call when they end, fail or are cancelled. */
function watched(body: ReadableStream, end: (answered: boolean) => void): ReadableStream {
  const reader = body.getReader()
  reader.closed.catch(() => end(false))
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await reader.read()
        if (!done) return controller.enqueue(value)
        end(true)
        controller.close()
      },
      cancel(reason) {
        end(false)
        return reader.cancel(reason)
      },
    },
    // Reading two chunks ahead finds the end of a body that is not a stream, even if nobody reads it.
    { highWaterMark: 2 },
  )
}

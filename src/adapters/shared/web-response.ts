import { JSON_TYPE } from '../../http/refusal.js'
import type { HeaderChanges, Result } from '../../http/result.js'
import type { Decision } from '../../limiter/decision.js'

// Results as the `Response` objects of the Fetch standard.

/** The response to a denied request. `onLimit` may return another, or a body for it. */
export async function refusalOf<Req>(
  { refusal, headers, decision }: Result<Req, Response>,
  req: Req,
): Promise<Response> {
  const { status, body: json, closes, onLimit } = refusal!
  const fields = new Headers()
  change(fields, headers, true)
  // Nothing here can drop a connection. This asks the server to.
  if (closes) fields.set('connection', 'close')
  if (json !== undefined) fields.set('content-type', JSON_TYPE)
  const usual = new Response(json, { status, headers: fields })

  const own = await onLimit?.(req, usual, decision)
  if (own === undefined) return usual
  if (isResponse(own)) return withHeaders(own, headers, false)
  const init = { status, headers: new Headers(usual.headers) }
  if (!isBody(own)) return new Response(JSON.stringify(own), init)
  init.headers.delete('content-type')
  return new Response(own, init)
}

/** Adds the quota headers to the app's response. `latest` is another decision if an inner limiter has made one. */
export function withQuota(
  response: Response,
  { headers, decision }: Result<never, never>,
  latest?: Decision,
): Response {
  // An inner limiter's headers cover this one's rules too, and its refusal is complete.
  if (latest === decision) return withHeaders(response, headers, true)
  return latest?.allowed === false ? response : withHeaders(response, headers, false)
}

/** Changes the response, or a copy if its headers are immutable, as after `fetch` or `Response.redirect`. */
function withHeaders(response: Response, headers: HeaderChanges, overwrites: boolean): Response {
  try {
    change(response.headers, headers, overwrites)
    return response
  } catch {
    // The answer to a WebSocket handshake cannot be copied, and on Bun there is none.
    if (!isResponse(response) || response.status < 200) return response
    const copy = new Response(response.body, response)
    change(copy.headers, headers, overwrites)
    return copy
  }
}

function change(fields: Headers, headers: HeaderChanges, overwrites: boolean): void {
  for (const name in headers) {
    const value = headers[name]
    if (value === undefined) fields.delete(name)
    else if (overwrites || !fields.has(name)) fields.set(name, value)
  }
}

/** Not `instanceof`, since some servers replace the global class with one of their own. */
const isResponse = (value: unknown): value is Response =>
  typeof (value as Response | undefined)?.headers?.get === 'function'

const isBody = (value: unknown): value is string | Uint8Array | Blob | ReadableStream =>
  typeof value === 'string' || [Uint8Array, Blob, ReadableStream].some((type) => value instanceof type)

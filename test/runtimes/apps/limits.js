import rateLimit from 'headgate/fetch'

export const twoAnHour = (redis) => ({ redis, name: 'api', limit: 2, window: '1h' })

export const answer = (request) => Response.json(request.rateLimit)

/** A handler that holds the only slot with a body that never ends. */
export function endless(redis) {
  const options = { ...twoAnHour(redis), name: 'slot', by: 'global', limit: 1, algorithm: 'concurrency' }
  const start = (controller) => controller.enqueue(new TextEncoder().encode('first'))
  return rateLimit(options)(() => new Response(new ReadableStream({ start })))
}

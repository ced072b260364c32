// The response, for peers that leave it to their user. `setHeader` names the framework's cheapest method.

export function quotaHeaders(response, setHeader, limit, remaining, resetMs) {
  response[setHeader]('x-ratelimit-limit', limit)
  response[setHeader]('x-ratelimit-remaining', remaining)
  response[setHeader]('x-ratelimit-reset', Math.ceil((Date.now() + resetMs) / 1000))
}

export function tooManyRequests(response, setHeader, retryAfterMs) {
  response[setHeader]('retry-after', Math.ceil(retryAfterMs / 1000))
  response.status(429).send('Too Many Requests')
}

// A quota of words: a request reserves the most that it may use, and is then charged what it did use.
// Run: node examples/metered-quota.js    Settings: PORT (3000) and REDIS_URL (without it, in process).
import Fastify from 'fastify'
import rateLimit from 'headgate/fastify'

const app = Fastify()
await app.register(rateLimit, {
  redis: process.env.REDIS_URL || false,
  // A real API takes the customer from its authentication.
  identify: { customer: (request) => request.headers['x-customer'] },
  rules: {
    words: { by: 'customer', limit: 1000, window: '1h', unit: 'words' },
    requests: { by: 'customer', limit: 60, window: '1m' },
  },
})

const body = {
  type: 'object',
  required: ['text'],
  properties: {
    text: { type: 'string' },
    maxWords: { type: 'integer', minimum: 1, maximum: 1000, default: 500 },
  },
}
const config = { rateLimit: { cost: (request) => ({ words: request.body.maxWords }) } }

app.post('/excerpt', { schema: { body }, config }, async (request) => {
  const words = (request.body.text.match(/\S+/g) ?? []).slice(0, request.body.maxWords)
  await app.limiter.settle(request.rateLimit, { words: words.length })
  return { excerpt: words.join(' '), charged: words.length }
})

const url = await app.listen({ port: Number(process.env.PORT || 3000), host: '127.0.0.1' })
console.log(`Each of these reserves 700 words of 1,000, and all pass because each settles for 3:

  curl -s -w "\\n" -H "x-customer: demo" --json '{"text":"one two three","maxWords":700}' "${url}/excerpt?try=[1-3]"
`)

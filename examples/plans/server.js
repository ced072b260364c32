// An API sold by plan: monthly calls from each customer's billing day, and a streamed endpoint metered in tokens.
// Run: node examples/plans/server.js    Settings: PORT (3000) and REDIS_URL (without it, in process).
import { setTimeout } from 'node:timers/promises'
import Fastify from 'fastify'
import rateLimit from 'headgate/fastify'
import { findCustomer } from './database.js'

const app = Fastify()
app.decorateRequest('customer', null)

const monthly = {
  by: 'customer',
  window: 'month',
  anchor: (request) => request.customer.billedSince,
  timeZone: (request) => request.customer.zone,
  notifyAt: [0.8],
}

await app.register(rateLimit, {
  redis: process.env.REDIS_URL || false,
  identify: { customer: (request) => request.customer.id },
  rules: {
    calls: { ...monthly, limit: (request) => request.customer.monthlyCalls },
  },
  routes: {
    // Looking at usage costs nothing, and works when the quota is spent.
    'GET /usage': false,
    'POST /chat': {
      // The answer's length is not known yet, so `output` is left out and paid for afterwards.
      cost: (request) => ({ input: tokensIn(request.body.prompt).length }),
      rules: {
        input: { ...monthly, unit: 'input', limit: (request) => request.customer.inputTokens },
        output: { ...monthly, unit: 'output', limit: (request) => request.customer.outputTokens },
        streams: { by: 'customer', algorithm: 'concurrency', limit: 2, window: '30s' },
      },
    },
  },
})

app.addHook('onRequest', async (request, reply) => {
  request.customer = await findCustomer(request.headers['x-api-key'] ?? '')
  if (!request.customer) return reply.code(401).send({ message: 'Send a valid x-api-key' })
})

// Only the server whose charge crosses the mark hears of it, so this is the place to send an email.
app.limiter.on('threshold', ({ subject, rule, used, limit }) => {
  console.log(`alert: ${subject.customer} has used ${used} of ${limit} ${rule}`)
})

app.get('/usage', (request) => app.limiter.usage(request))
app.get('/forecast', async () => ({ tomorrow: 'rain' }))

const body = { type: 'object', required: ['prompt'], properties: { prompt: { type: 'string' } } }

app.post('/chat', { schema: { body } }, async (request, reply) => {
  const stream = reply.hijack().raw.writeHead(200, { 'content-type': 'text/event-stream' })
  let output = 0
  try {
    for await (const token of answer(request.body.prompt)) {
      if (stream.destroyed) break
      stream.write(`data: ${JSON.stringify(token)}\n\n`)
      output++
    }
  } finally {
    // A client that leaves halfway pays for what it was sent.
    await app.limiter.settle(request.rateLimit, { output })
    stream.end()
  }
})

const tokensIn = (text) => text.match(/\S+/g) ?? []

/** Stands in for a language model: it says the prompt backwards. */
async function* answer(prompt) {
  for (const token of tokensIn(prompt).reverse()) yield setTimeout(10, token)
}

const url = await app.listen({ port: Number(process.env.PORT || 3000), host: '127.0.0.1' })
console.log(`Stream an answer, use up the ten calls of the starter plan, and look at the usage:

  curl -si -H "x-api-key: acme-key" --json '{"prompt":"one two three"}' ${url}/chat
  curl -s -w "\\n" -H "x-api-key: acme-key" "${url}/forecast?try=[1-10]"
  curl -s -w "\\n" -H "x-api-key: acme-key" ${url}/usage
`)

// Serves on Bun or on Deno, with the adapter that ADAPTER names.
import process from 'node:process'
import fetchRateLimit from 'headgate/fetch'
import honoRateLimit from 'headgate/hono'
import { Hono } from 'hono'
import { answer, endless, twoAnHour } from './limits.js'

const { Bun, Deno } = globalThis
const { ADAPTER, REDIS_URL = false } = process.env
const options = twoAnHour(REDIS_URL)
const ip = Bun
  ? (request, server) => server.requestIP(request)?.address
  : (_request, info) => info.remoteAddr.hostname

const home =
  ADAPTER === 'hono'
    ? new Hono().use(honoRateLimit(options)).get('/', (c) => c.json(c.get('rateLimit'))).fetch
    : fetchRateLimit({ ...options, identify: { ip } })(answer)
const stream = endless(REDIS_URL)
const fetch = (request, more) => (request.url.endsWith('/stream') ? stream : home)(request, more)

const where = { hostname: '127.0.0.1', port: 0 }
const port = Bun ? Bun.serve({ ...where, fetch }).port : Deno.serve(where, fetch).addr.port
console.log(`http://127.0.0.1:${port}`)

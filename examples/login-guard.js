// Five wrong passwords lock an account and address pair out for 15 minutes, then an hour, then a day.
// Run: node examples/login-guard.js    Settings: PORT (3000) and REDIS_URL (without it, in process).
import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto'
import { promisify } from 'node:util'
import express from 'express'
import rateLimit from 'headgate/express'

const salt = randomBytes(16)
const hash = (password) => promisify(scrypt)(password, salt, 32)
const hashes = new Map([['demo', await hash('open sesame')]])

// The guard and the handler must read the account alike, or each spelling of it gets five tries.
const accountOf = (req) =>
  typeof req.body?.account === 'string' ? req.body.account.trim().toLowerCase() : ''

const guard = rateLimit({
  redis: process.env.REDIS_URL || false,
  name: 'login',
  identify: { account: accountOf },
  by: ['account', 'ip'],
  limit: 5,
  window: '1h',
  count: 'failures',
  blockFor: ['15m', '1h', '1d'],
  // So that `headgate history account=demo` can tell what happened, up to a day later.
  history: '24h',
})

const app = express()
app.post('/login', express.json(), guard, async (req, res) => {
  const password = req.body?.password
  const given = await hash(typeof password === 'string' ? password : '')
  const known = hashes.get(accountOf(req))
  if (!known || !timingSafeEqual(given, known))
    return res.status(401).json({ error: 'Wrong account or password' })

  await guard.limiter.reset(req.rateLimit.subject, { rule: 'login' })
  res.json({ account: accountOf(req) })
})

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', (error) => {
  if (error) throw error
  console.log(`The account is 'demo' and its password 'open sesame'. The sixth wrong guess gets a 429:

  curl -s -w "\\n" --json '{"account":"demo","password":"guess"}' "http://127.0.0.1:${server.address().port}/login?try=[1-6]"
`)
})

// A multi-tenant API on Express. The limits are in policy.yaml, and the settings in limits.js.
// Run: PORT=3000 node examples/multi-tenant/express.js
// With ACCESS_LOG=access.jsonl it writes a log, for `headgate replay access.jsonl --policy policy.yaml`.
import { createWriteStream } from 'node:fs'
import express from 'express'
import rateLimit from 'headgate/express'
import { authenticate, unauthorized } from './accounts.js'
import { limits } from './limits.js'

const app = express()

app.use((req, _res, next) => {
  req.user = authenticate(req.headers)
  next()
})
if (process.env.ACCESS_LOG) {
  const log = createWriteStream(process.env.ACCESS_LOG, { flags: 'a' })
  app.use(({ ip, method, url, user = {} }, res, next) => {
    const request = { time: new Date(), ip, method, url, user: user.id, tenant: user.tenant, plan: user.plan }
    res.on('finish', () => log.write(`${JSON.stringify({ ...request, status: res.statusCode })}\n`))
    next()
  })
}
// After the caller is known, and before strangers are turned away: those are counted by address.
app.use(rateLimit(limits))

const requireUser = (req, res, next) => (req.user ? next() : res.status(401).json(unauthorized))

app.get('/health', (_req, res) => res.json({ ok: true }))
app.get('/reports', requireUser, (req, res) => res.json({ user: req.user, rules: req.rateLimit?.rules }))
app.post('/export', requireUser, (req, res) => res.json({ exported: req.user.tenant }))

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', (error) => {
  if (error) throw error
  console.log(`Try: curl -i -H 'x-api-key: acme-1' http://127.0.0.1:${server.address().port}/reports`)
})

// Serves a limiter's metrics for Prometheus to scrape, at /metrics.
// Settings: PORT (3000) and REDIS_URL (without it, counts are kept in process and there is no Redis latency).
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus'
import { MeterProvider } from '@opentelemetry/sdk-metrics'
import express from 'express'
import rateLimit from 'headgate/express'
import { instrument } from 'headgate/metrics'

const limit = rateLimit({
  redis: process.env.REDIS_URL || false,
  rules: {
    perIp: { limit: 5, window: '1m' },
    // Shows in the metrics whom a tighter limit would turn away, and denies nobody.
    tighter: { limit: 2, window: '1m', dryRun: true },
  },
})

const exporter = new PrometheusExporter({ preventServerStart: true })
instrument(limit.limiter, { meter: new MeterProvider({ readers: [exporter] }).getMeter('headgate') })

const app = express()
app.get('/metrics', (req, res) => exporter.getMetricsRequestHandler(req, res))
app.get('/hello', limit, (_req, res) => res.json({ hello: 'world' }))

const server = app.listen(Number(process.env.PORT || 3000), '127.0.0.1', (error) => {
  if (error) throw error
  const url = `http://127.0.0.1:${server.address().port}`
  console.log(`Try: curl -s -w "\\n" "${url}/hello?try=[1-6]" ${url}/metrics`)
})

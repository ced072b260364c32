export { instrument, type MetricsOptions } from './limiter/monitoring/metrics.js'

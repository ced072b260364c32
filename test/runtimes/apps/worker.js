import rateLimit from 'headgate/fetch'
import { answer, twoAnHour } from './limits.js'

const identify = { ip: (request) => request.headers.get('x-real-ip') }

// The bundler fills in REDIS.
export default { fetch: rateLimit({ ...twoAnHour(globalThis.REDIS), identify })(answer) }

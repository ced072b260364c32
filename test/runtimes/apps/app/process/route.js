import rateLimit from 'headgate/fetch'
import { answer, twoAnHour } from '../../limits.js'

const ip = (request) => request.headers.get('x-real-ip')

export const GET = rateLimit({ ...twoAnHour(false), identify: { ip } })(answer)

// Waits for `calls` turns, and reports when each came and how many round trips they took.
import { once } from 'node:events'
import { createLimiter } from 'headgate'

const { options, calls } = JSON.parse(process.argv[2])
const limiter = createLimiter(options)
await limiter.peek('api')
let roundTrips = 0
limiter.on('roundtrip', () => roundTrips++)
process.send('ready')
await once(process, 'message')

const turn = async () => ({ ...(await limiter.acquire('api')), at: Date.now() })
const turns = await Promise.all(Array.from({ length: calls }, turn))
process.send({ turns, roundTrips })
await limiter.close()

// Makes eight checks for each of 24 people, reports the outcomes, and exits without closing the limiter.
import { createLimiter } from 'headgate'

const limiter = createLimiter(JSON.parse(process.argv[2]))
const decisions = await Promise.all(
  Array.from({ length: 8 * 24 }, (_, n) => limiter.consume(`person-${n % 24}`)),
)
const count = (field) => decisions.filter((decision) => decision[field]).length
console.log(JSON.stringify({ allowed: count('allowed'), degraded: count('degraded') }))

// Stands in for your database: two tables, and the one query that the API needs.
import { createHash } from 'node:crypto'

const hashOf = (apiKey) => createHash('sha256').update(apiKey).digest('hex')

const plans = new Map([
  ['starter', { monthlyCalls: 10, inputTokens: 200, outputTokens: 100 }],
  ['enterprise', { monthlyCalls: 'unlimited', inputTokens: 200_000, outputTokens: 100_000 }],
])

const customers = [
  {
    id: 'acme',
    keyHash: hashOf('acme-key'),
    plan: 'starter',
    billedSince: new Date('2026-01-31T08:00Z'),
    zone: 'Europe/Berlin',
  },
  {
    id: 'globex',
    keyHash: hashOf('globex-key'),
    plan: 'enterprise',
    billedSince: new Date('2025-06-14T18:15Z'),
    zone: 'Asia/Kathmandu',
  },
]

/** SELECT * FROM customers JOIN plans USING (plan) WHERE key_hash = $1 */
export async function findCustomer(apiKey) {
  const keyHash = hashOf(apiKey)
  const customer = customers.find((row) => row.keyHash === keyHash)
  return customer && { ...customer, ...plans.get(customer.plan) }
}

import { endless } from '../../limits.js'

export const GET = endless(process.env.REDIS_URL)

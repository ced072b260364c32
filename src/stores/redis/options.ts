import * as v from 'valibot'
import { name } from '../../base/validation.js'
import { problemOfRedis } from './connection.js'

export const DEFAULT_PREFIX = 'hg'

/** The options that say where in Redis to count. */
export const redisFields = {
  redis: v.custom(
    (value) => !problemOfRedis(value),
    ({ input }) => problemOfRedis(input)!,
  ),
  prefix: v.pipe(
    name,
    v.regex(/^[^{}]*$/, 'leave out braces, which on Cluster would put every key in one slot'),
  ),
}

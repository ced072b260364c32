import type * as v from 'valibot'
import { invalid } from '../../base/errors.js'
import { validate } from '../../base/validation.js'
import { type CommonOptions, inlinePolicy } from '../../limiter/options.js'

/** Checks the options of an adapter that cannot see where it is mounted, and so cannot tell equal rules apart. */
export function validateNamed(schema: v.GenericSchema, options: CommonOptions<never, never>): void {
  validate(schema, options, 'the options')
  if (!options.redis || !inlinePolicy(options as CommonOptions<unknown, unknown>).shorthand?.unnamed) return
  const fix =
    "on Redis, only a name tells this rule from an equal one elsewhere; add one, such as name: 'api'"
  throw invalid('name', undefined, fix)
}

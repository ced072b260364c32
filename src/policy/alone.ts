import { validate } from '../base/validation.js'
import { CompiledPolicy } from './compile.js'
import { type Context, DEFAULT_IPV6_PREFIX } from './counter.js'
import type { Policy } from './policy.js'
import { policySchema } from './schema.js'

/** For rules that belong to no running limiter. Any attribute is taken to be supplied. */
const NO_APP: Context = {
  sendsHeaders: false,
  supplied: undefined,
  onStoreError: undefined,
  ipv6Prefix: DEFAULT_IPV6_PREFIX,
  reveal: [],
}

/** Checks all that can be known of a policy without the app that will use it. */
export function compileAlone(policy: unknown): CompiledPolicy {
  validate(policySchema, policy, 'the policy')
  return new CompiledPolicy(policy as Policy, NO_APP, undefined)
}

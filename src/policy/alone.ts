import { validate } from '../base/validation.js'
import { DEFAULT_IPV6_PREFIX } from '../limiter/options.js'
import { CompiledPolicy } from './compile.js'
import type { Context } from './counter.js'
import type { Policy } from './policy.js'
import { policySchema } from './schema.js'

/** For rules that belong to no running limiter. Any attribute is taken to be supplied. */
export const NO_APP: Context = {
  mount: '',
  sendsHeaders: false,
  supplied: undefined,
  onStoreError: undefined,
  ipv6Prefix: DEFAULT_IPV6_PREFIX,
}

/** Checks all that can be known of a policy without the app that will use it. */
export function compileAlone(policy: unknown, context = NO_APP): CompiledPolicy {
  validate(policySchema, policy, 'the policy')
  return new CompiledPolicy(policy as Policy, context, undefined)
}

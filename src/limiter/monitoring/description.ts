import type { CompiledRule } from '../../policy/rule.js'

/** A rule with more overrides is described without them. */
const MAX_DESCRIBED_OVERRIDES = 100

/** What the command needs to rebuild a rule, as JSON, with the limit last seen in place of a function. */
export function describe({ options, origin, context, by }: CompiledRule, lastLimit: number): string {
  const { limit, overrides = [] } = options
  const plain = {
    ...options,
    by: (options.by ?? context.supplied) && (by.length > 0 ? by : 'global'),
    limit: typeof limit === 'function' ? lastLimit : limit,
    overrides: overrides.length <= MAX_DESCRIBED_OVERRIDES ? overrides : [],
  }
  return JSON.stringify({ options: plain, origin, ipv6Prefix: context.ipv6Prefix })
}

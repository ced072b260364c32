import { compileAlone, NO_APP } from '../policy/alone.js'
import { CompiledRule } from '../policy/rule.js'
import { withPolicyFile } from '../sources/from-file.js'
import { readPublished } from '../sources/published.js'
import { RedisHistory } from '../stores/redis/history.js'
import type { Session } from './redis.js'

/**
 * The rules that count in Redis: those of the policy file or else the published policy, and those written in
 * code, which servers describe when they reject someone.
 */
export async function knownRules(
  { connection, prefix }: Session,
  file: string | undefined,
): Promise<CompiledRule[]> {
  const catalog = await new RedisHistory(connection, prefix).catalog()
  const descriptions = catalog.map((description) => JSON.parse(description))
  // A policy does not say how the app groups IPv6 addresses.
  const context = { ...NO_APP, ipv6Prefix: descriptions[0]?.ipv6Prefix ?? NO_APP.ipv6Prefix }

  let rules: CompiledRule[] = []
  if (file) {
    rules = withPolicyFile(file, (policy) => compileAlone(policy, context)).rules
  } else {
    const published = await readPublished(connection, prefix)
    if (published) rules = compileAlone(JSON.parse(published.document!), context).rules
  }
  const inCode = descriptions
    .filter(
      ({ origin }) => !rules.some((rule) => rule.name === origin.name && rule.origin.route === origin.route),
    )
    .map(
      ({ options, origin, ipv6Prefix }) => new CompiledRule(options, origin, { ...NO_APP, ipv6Prefix }, ''),
    )
  return [...rules, ...inCode].filter(
    ({ counter }) => counter.scope === 'shared' || counter.scope === 'leased',
  )
}

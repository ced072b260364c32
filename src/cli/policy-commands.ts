import { printable } from '../base/errors.js'
import { BUILT_IN } from '../core/subject.js'
import { afreshMessage, type RulePlace, startingAfresh } from '../policy/afresh.js'
import { compileAlone } from '../policy/alone.js'
import type { CompiledPolicy } from '../policy/compile.js'
import type { Policy } from '../policy/policy.js'
import { withPublished } from '../sources/format-1-policy.js'
import { withPolicyFile } from '../sources/from-file.js'
import { publishPolicy, readPublished } from '../sources/published.js'
import type { Flags } from './arguments.js'
import type { Session } from './redis.js'
import { countText, jsonText, type Report } from './report.js'

export async function policyCommand(
  command: string,
  [file]: readonly string[],
  flags: Flags,
): Promise<Report> {
  if (command === 'policy check') return check(file!)
  const { withRedis } = await import('./redis.js')
  if (command === 'policy push') {
    const { policy, compiled, needs } = load(file!)
    return withRedis(flags, async (session) => {
      const afresh = await afreshUnder(compiled, session)
      const version = await publishPolicy(session.redis, policy, { prefix: session.prefix })
      return {
        data: { version, ...(afresh.length > 0 && { afresh }) },
        lines: [
          `Published as version ${version}.`,
          ...(afresh.length > 0 ? [printable(`From now on, ${afreshMessage(afresh)}.`)] : []),
        ],
        notes: needs ? [`${needs} Otherwise it keeps its last policy.`] : [],
      }
    })
  }

  const published = await withRedis(flags, ({ connection, prefix }) => readPublished(connection, prefix))
  if (!published) throw new Error('no policy is published under this prefix: use `headgate policy push`')
  const policy: unknown = JSON.parse(published.document!)
  const { version } = published
  return { data: { version, policy }, lines: [jsonText(policy)], notes: [`This is version ${version}.`] }
}

async function afreshUnder(next: CompiledPolicy, { connection, prefix }: Session): Promise<RulePlace[]> {
  try {
    const published = await readPublished(connection, prefix)
    return published ? startingAfresh(withPublished(published.document!, compileAlone), next) : []
  } catch {
    // A damaged policy is one that a push must be able to replace. If Redis is at fault, the push says so.
    return []
  }
}

function check(file: string): Report {
  const { policy, attributes, needs } = load(file)
  const counts = `${countText(Object.keys(policy.rules).length, 'rule')}, ${countText(Object.keys(policy.routes ?? {}).length, 'route')}`
  return {
    data: { valid: true, attributes, policy },
    lines: [printable(`${file} is valid: ${counts}. ${needs}`).trim()],
  }
}

/** A valid policy, and what only the app can check: the attributes that it needs. */
function load(file: string): {
  policy: Policy
  compiled: CompiledPolicy
  attributes: string[]
  needs: string
} {
  return withPolicyFile(file, (policy) => {
    const compiled = compileAlone(policy)
    const attributes = compiled.attributes.filter((attribute) => !BUILT_IN.includes(attribute)).sort()
    const needs = attributes.length > 0 ? `The app's \`identify\` must supply ${attributes.join(', ')}.` : ''
    return { policy: policy as Policy, compiled, attributes, needs }
  })
}

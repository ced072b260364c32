import {
  CORE_SCHEMA,
  defineScalarTag,
  floatCoreTag,
  intCoreTag,
  load,
  mergeTag,
  NOT_RESOLVED,
  YAMLException,
} from 'js-yaml'
import { isMapping } from './validation.js'

export const MAX_POLICY_BYTES = 5 * 1024 * 1024
/** More values than a policy of the largest size can spell out, so only aliases can reach it. */
const MAX_VALUES = 2_000_000
const MAX_DEPTH = 20

const NUMERIC_FIELDS = new Set(['limit', 'burst', 'cost', 'fixedCost'])
const CONDITION_FIELDS = new Set(['when', 'exempt', 'deny'])

/** A number that does not read back as it was written, such as `007`, `1e6` or a 19-digit id. */
class OddNumber {
  constructor(
    readonly source: string,
    readonly value: number,
  ) {}
}

const schema = CORE_SCHEMA.withTags(
  mergeTag,
  [intCoreTag, floatCoreTag].map((tag) =>
    defineScalarTag(tag.tagName, {
      ...tag,
      resolve(source, ...rest) {
        const value = tag.resolve(source, ...rest)
        if (value === NOT_RESOLVED || (Number.isSafeInteger(value) && String(value) === source)) return value
        return new OddNumber(source, value)
      },
    }),
  ),
)

export function requireSize(bytes: number): void {
  if (bytes > MAX_POLICY_BYTES)
    throw new RangeError(`headgate: a policy may be 5 MB at most, not ${bytes} bytes`)
}

/** Reads JSON or YAML, of which JSON is a part. An id means the text that was written, even if it looks like a number. */
export function parseDocument(text: string): unknown {
  let values = 0
  function expand(node: unknown, field: string, inCondition: boolean, depth: number): unknown {
    if (++values > MAX_VALUES || depth > MAX_DEPTH) {
      throw new RangeError('headgate: its YAML aliases expand without bounds: write the repeated parts out')
    }
    if (node instanceof OddNumber) return !inCondition && NUMERIC_FIELDS.has(field) ? node.value : node.source
    if (Array.isArray(node)) return node.map((item) => expand(item, field, inCondition, depth + 1))
    if (!isMapping(node)) return node
    return Object.fromEntries(
      Object.entries(node)
        // As in Compose files, these hold anchors for the rest to use.
        .filter(([key]) => depth > 0 || !key.startsWith('x-'))
        .map(([key, value]) => [key, expand(value, key, CONDITION_FIELDS.has(field), depth + 1)]),
    )
  }

  try {
    return expand(load(text, { schema, maxTotalMergeKeys: MAX_VALUES / 4 }), '', false, 0)
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error
    const place = error.mark ? `line ${error.mark.line + 1}, column ${error.mark.column + 1}: ` : ''
    throw new SyntaxError(`headgate: ${place}${error.reason}: save a whole policy, as JSON or YAML`)
  }
}

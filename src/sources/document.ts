import {
  boolCoreTag,
  CORE_SCHEMA,
  defineScalarTag,
  floatCoreTag,
  intCoreTag,
  load,
  mergeTag,
  NOT_RESOLVED,
  YAMLException,
} from 'js-yaml'
import { invalid } from '../base/errors.js'
import { isMapping } from '../base/validation.js'

const MAX_POLICY_BYTES = 5 * 1024 * 1024
/** More values than a policy of the largest size can spell out, so only aliases can reach it. */
const MAX_VALUES = 2_000_000
const MAX_DEPTH = 20

const CONDITION_FIELDS = new Set(['when', 'exempt', 'deny'])
/** `1e6`, `5.0` and `0.8` can mean one number only. `1.000` and `010` depend on who reads them. */
const UNAMBIGUOUS = /^\+?(?:0?\.\d+|(?:0|[1-9]\d*)(?:\.0{1,2}|(?:\.\d+)?e[+-]?\d+)?)$/i

/** A scalar that does not read back as it was written, such as `007`, `1e6`, `True` or a 19-digit id. */
class Respelled {
  constructor(
    readonly source: string,
    readonly value: number | boolean,
  ) {}
}

const schema = CORE_SCHEMA.withTags(
  mergeTag,
  [intCoreTag, floatCoreTag, boolCoreTag].map((tag) =>
    defineScalarTag<unknown>(tag.tagName, {
      ...tag,
      resolve(source, ...rest) {
        const value = tag.resolve(source, ...rest)
        if (value === NOT_RESOLVED) return value
        const exact = typeof value === 'boolean' || Number.isSafeInteger(value)
        return exact && String(value) === source ? value : new Respelled(source, value)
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
  /** `field` is the key that the node stands under, and `parent` the key above that. */
  function expand(
    node: unknown,
    field: string,
    parent: string,
    inCondition: boolean,
    depth: number,
  ): unknown {
    if (++values > MAX_VALUES || depth > MAX_DEPTH) {
      throw new RangeError('headgate: its YAML aliases expand without bounds: write the repeated parts out')
    }
    if (node instanceof Respelled) {
      // Exporters write the id 42 as 42.0, and people write version 2.0.
      if (inCondition && /^\d+\.0$/.test(node.source)) {
        throw invalid(field, node.source, `write ${node.value} for the number, or use quotes for the text`)
      }
      return !inCondition && (typeof node.value === 'boolean' || UNAMBIGUOUS.test(node.source))
        ? node.value
        : node.source
    }
    if (Array.isArray(node)) return node.map((item) => expand(item, field, parent, inCondition, depth + 1))
    if (!isMapping(node)) return node
    // Under `rules`, the keys are names that the user chose.
    const isCondition = CONDITION_FIELDS.has(field) && parent !== 'rules'
    const kind = parent === 'rules' ? 'a rule' : field
    return Object.fromEntries(
      Object.entries(node)
        // As in Compose files, these hold anchors for the rest to use.
        .filter(([key]) => depth > 0 || !key.startsWith('x-'))
        .map(([key, value]) => [key, expand(value, key, kind, isCondition, depth + 1)]),
    )
  }

  try {
    return expand(load(text, { schema, maxTotalMergeKeys: MAX_VALUES / 4 }), '', '', false, 0)
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error
    const place = error.mark ? `line ${error.mark.line + 1}, column ${error.mark.column + 1}: ` : ''
    throw new SyntaxError(`headgate: ${place}${error.reason}: save a whole policy, as JSON or YAML`)
  }
}

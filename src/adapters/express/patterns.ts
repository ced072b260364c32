import { patternText } from '../../http/endpoint.js'
import { type Layer, type Match, MOUNT_END, matchOf } from './layers.js'

const MAX_PATTERNS = 32

/**
 * Tells the pattern that a Router or a sub-app is mounted at. Before 5.3, Express keeps only a matcher, and the
 * matched text has the client's spelling and values, so the pattern is worked out from the first request.
 */
export class MountPatterns {
  /** A list of paths, or an optional parameter, gives a mount several. */
  readonly #known: { pattern: string; shape: RegExp }[] = []

  constructor(private readonly layer: Layer) {}

  of(match: Match): string {
    if (match.path === '') return ''
    if (match.pattern !== undefined) return patternText(match.pattern)
    const { regexp } = this.layer
    if (regexp && !regexp.source.includes(MOUNT_END)) return patternText(regexp)
    for (const { pattern, shape } of this.#known) if (shape.test(match.path)) return pattern
    if (this.#known.length >= MAX_PATTERNS) return '/(other)'

    const segments = match.path.replace(/\/$/, '').split('/')
    const parts = segments.map(
      (_, i) => this.#parametersIn(segments, i, match) || this.#spelling(segments, i),
    )
    const shape = parts.map((part) => (part.startsWith(':') ? '[^/]*' : RegExp.escape(part)))
    // A wildcard is one parameter over many segments.
    const pattern = parts.filter((part, i) => !part.startsWith(':') || part !== parts[i - 1]).join('/')
    this.#known.push({ pattern, shape: new RegExp(`^${shape.join('/')}/?$`, 'i') })
    return pattern
  }

  /** The parameters that change when segment `i` does, as `:name`. */
  #parametersIn(segments: string[], i: number, { params }: Match): string {
    const segment = segments[i]!
    const names = Object.keys(params).filter((name) => params[name] !== undefined)
    const otherDigits = segment.replace(/\d/g, (digit) => `${(Number(digit) + 1) % 10}`)
    const changed = [`${segment}0`, `${segment}a`, `0${segment}`, `a${segment}`, otherDigits]
      .flatMap((text) => matchOf(this.layer, segments.with(i, text).join('/')) ?? [])
      .filter(({ path }) => path.split('/').length > i)
    const own = names.filter((name) => changed.some((other) => `${other.params[name]}` !== `${params[name]}`))
    // A parameter with a strict constraint accepts none of the changes, and is known by its value.
    const strict = names.filter((name) => params[name] === segment && !this.#isLiteral(segment))
    return (own.length > 0 ? own : strict).map((name) => `:${name}`).join('')
  }

  #isLiteral(segment: string): boolean {
    return this.#inSource(segment) !== undefined || !this.layer.regexp
  }

  /** The app's spelling of a literal segment where that can be known, so that it is never the client's. */
  #spelling(segments: string[], i: number): string {
    const lower = segments[i]!.toLowerCase()
    return (
      this.#inSource(lower) ?? (matchOf(this.layer, segments.with(i, lower).join('/')) ? lower : segments[i]!)
    )
  }

  #inSource(segment: string): string | undefined {
    const literals = this.layer.regexp?.source.match(/(?<=\\\/)[\w-]+/g)
    return literals?.find((literal) => literal.toLowerCase() === segment.toLowerCase())
  }
}

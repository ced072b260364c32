import { patternText } from '../../http/endpoint.js'
import { type Mounted, mountedIn } from './app-map.js'
import { madeOf } from './creation-order.js'
import {
  type App,
  isAloneAtItsPath,
  type Layer,
  limiterIn,
  matchOf,
  mountPathsOf,
  routerOf,
} from './layers.js'
import { MountPatterns } from './patterns.js'

/**
 * Where a limiter is first mounted: its mount paths, its route, and how many equal ones come before it there.
 * That is the same on every server, and '' for the first in an `app.use`. Undefined where it cannot be seen.
 * `path` is that of a request which has reached it.
 */
export function placeOf(limiter: object, apps: readonly App[], path: string): string | undefined {
  // `app.use` hides the inside of a sub-app, so the search starts at the last one that was mounted that way.
  const start = apps.findLastIndex((app, i) => i === 0 || app.parent)
  const subApps = apps.slice(1, start + 1)
  const { identity } = madeOf(limiter)!
  const equals = [...mountedIn(routerOf(apps[start]!))].filter(
    ({ layer }) => madeOf(limiterIn(layer.handle))?.identity === identity,
  )
  const own = equals.filter(({ layer }) => limiterIn(layer.handle) === limiter)
  const [first] = own
  if (!first || !subApps.every(isAloneAtItsPath)) return

  const outer = subApps
    .map(({ mountpath }) => mountpath)
    .join('')
    .replace(/\/$/, '')
  // Before Express 5.3 only a request shows a mount path. That will do if every request must come the same way.
  const isOneWay = own.every(({ mounts }) => isSame(unknownIn(mounts), unknownIn(first.mounts)))
  const innerPath = `/${path.split('/').slice(outer.split('/').length).join('/')}`
  function textFor({ mounts, route, layer }: Mounted): string {
    const shown = isOneWay ? mountPatternsFrom(innerPath, mounts) : undefined
    const paths = mounts.map((mount) => mountPathsOf(mount)?.join(',') ?? shown?.get(mount) ?? '/?')
    const prefix = [outer, ...paths].join('').replace(/:\w+/g, ':').toLowerCase()
    return route ? `${prefix} ${layer.method ?? 'all'} ${patternText(route.path)}` : prefix
  }

  const place = textFor(first)
  const before = equals.slice(0, equals.indexOf(first)).filter((other) => textFor(other) === place)
  const count = new Set(before.map(({ layer }) => limiterIn(layer.handle))).size
  return count > 0 ? `${place} #${count}` : place
}

const unknownIn = (mounts: readonly Layer[]) => mounts.filter((mount) => !mountPathsOf(mount))

const isSame = (a: readonly Layer[], b: readonly Layer[]) =>
  a.length === b.length && a.every((each, i) => each === b[i])

/** The pattern of each mount, as far as they match the path and have only one. */
function mountPatternsFrom(path: string, mounts: readonly Layer[]): Map<Layer, string> {
  const patterns = new Map<Layer, string>()
  let rest = path
  for (const mount of mounts) {
    const probe: Layer = Object.create(mount)
    const match = matchOf(probe, rest)
    if (!match) break
    const [matcher, another] = mount.matchers ?? []
    if (!another && matcher?.name !== 'regexpMatcher') patterns.set(mount, new MountPatterns(probe).of(match))
    rest = rest.slice(match.path.length).replace(/^\/?/, '/')
  }
  return patterns
}

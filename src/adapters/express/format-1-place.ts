import { patternText } from '../../http/endpoint.js'
import { type App, isAloneAtItsPath, isRouter, type Router, routerOf } from './layers.js'

// Where format 1 took a middleware to be. Old counts are found by it, so it must not change.

/** The identity of each middleware's unnamed rule. */
const made = new WeakMap<object, string>()
const counts = new Map<string, number>()

/** Call it as the middleware is made. The result takes its app, after those that the app is mounted in. */
export function format1PlaceOf(middleware: object, identity: string): (apps: readonly App[]) => string {
  const serial = counts.get(identity) ?? 0
  counts.set(identity, serial + 1)
  made.set(middleware, identity)

  return (apps) => {
    const subApps = apps.slice(1)
    const equals = [...handlesOf(routerOf(apps.at(-1)!))].filter(([each]) => made.get(each) === identity)
    const index = equals.findIndex(([handle]) => handle === middleware)
    if (index < 0 || !subApps.every(isAloneAtItsPath)) return `unseen #${serial}`
    const place = equals[index]![1]
    const before = new Set(
      equals.slice(0, index).flatMap(([handle, other]) => (other === place ? [handle] : [])),
    )
    return [...subApps.map(({ mountpath }) => mountpath), place, before.size || ''].join('')
  }
}

function* handlesOf({ stack }: Router): Generator<[handle: object, place: string]> {
  for (const { route, handle } of stack) {
    if (route) {
      for (const layer of route.stack)
        yield [layer.handle, `${layer.method ?? 'all'} ${patternText(route.path)}`]
    } else if (isRouter(handle)) {
      yield* handlesOf(handle)
    } else {
      yield [handle, '']
    }
  }
}

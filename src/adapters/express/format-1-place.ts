import { patternText } from '../../http/endpoint.js'
import { type App, isAloneAtItsPath, isRouter, type Router, routerOf } from './layers.js'

// Where format 1 took a middleware to be. Old counts are found by it, so it must not change.

/** The identity of each middleware's unnamed rule. */
const made = new WeakMap<object, string>()

/**
 * Call it as the middleware is made. `serial` is how many with that identity were made before it.
 * The result takes its app, after those that the app is mounted in.
 */
export function format1PlaceOf(
  middleware: object,
  identity: string,
  serial: number,
): (apps: readonly App[]) => string {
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

import type { IncomingMessage, Server } from 'node:http'
import { type App, handlesOf, isApp, matchOf, mountsApp, routerOf } from './layers.js'

/** The settings of each middleware's unnamed rule, and how many with the same were made before it. */
const made = new WeakMap<object, { settings: string; serial: number }>()
const counts = new Map<string, number>()

export function noteMade(middleware: object, settings: string): void {
  const serial = counts.get(settings) ?? 0
  counts.set(settings, serial + 1)
  made.set(middleware, { settings, serial })
}

/** The app and those that it is mounted in, outermost first. */
export function chainOf(app: App, req: IncomingMessage): App[] {
  if (app.parent) return [...chainOf(app.parent, req), app]
  // An app that a Router mounts has no `parent`, but the server knows the outermost.
  const listeners = (req.socket as { server?: Server }).server?.listeners('request') ?? []
  const holdsApp = (outer: App) => [...handlesOf(routerOf(outer))].some(([handle]) => handle === app)
  return [...(listeners as object[]).filter(isApp).filter(holdsApp), app]
}

/**
 * Where a middleware is first mounted: its route, and how many equal ones come before it there. That is the same
 * on every server, and '' for the first in an `app.use`. Where it cannot be seen, the order of making stands in.
 */
export function mountOf(middleware: object, apps: readonly App[]): string {
  const { settings, serial } = made.get(middleware)!
  const subApps = apps.slice(1)
  const equals = [...handlesOf(routerOf(apps.at(-1)!))].filter(
    ([each]) => made.get(each)?.settings === settings,
  )
  const index = equals.findIndex(([handle]) => handle === middleware)
  if (index < 0 || !subApps.every(isAloneAtItsPath)) return `unseen #${serial}`
  const place = equals[index]![1]
  const before = new Set(
    equals.slice(0, index).flatMap(([handle, other]) => (other === place ? [handle] : [])),
  )
  return [...subApps.map(({ mountpath }) => mountpath), place, before.size || ''].join('')
}

function isAloneAtItsPath({ parent, mountpath }: App): boolean {
  const mounts = parent ? routerOf(parent).stack.filter(mountsApp) : []
  return mounts.filter((layer) => matchOf(Object.create(layer), String(mountpath))).length === 1
}

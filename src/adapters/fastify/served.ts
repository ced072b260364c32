import type { FastifyInstance } from 'fastify'
import type { Served } from '../../http/unserved-keys.js'

/** One line of the tree: its indentation, a piece of a path, and the methods that end there. */
const LINE = /^((?:[│ ] {3})*)(?:[├└]── )?(.*?)(?: \(([A-Z, -]+)\).*)?$/

/** Every route of a server that is ready. Only its printed tree has those that were declared before the plugin. */
export function servedBy(app: FastifyInstance): Served[] {
  const paths: string[] = []
  return app
    .printRoutes()
    .split('\n')
    .flatMap((line) => {
      const [, indent = '', piece = '', methods] = LINE.exec(line) ?? []
      // A line without a branch repeats the one above, for other constraints.
      const depth = indent.length / 4 - (line.includes('── ') ? 0 : 1)
      const path = (paths[depth - 1] ?? '') + piece.replace('(empty root node)', '')
      paths[depth] = path
      return methods?.split(', ').map((method): Served => [method, path.replace(/^\*/, '/*')]) ?? []
    })
}

import { RequestMethod, type Type } from '@nestjs/common'
import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core'
import { RoutePathFactory } from '@nestjs/core/router/route-path-factory.js'
import { methodOf } from '../../http/endpoint.js'
import type { Served } from '../../http/unserved-keys.js'
import type { Handler } from './handlers.js'

/** Where Nest is about to mount a route, with the prefixes of the app, its module and its version. */
export function servedBy(
  { owner, method }: Handler,
  module: Type,
  app: { config: ApplicationConfig; adapter: AbstractHttpAdapter; id: string },
): Served[] {
  const verb: RequestMethod = Reflect.getMetadata('method', method)
  const versioningOptions = app.config.getVersioning()
  const common = {
    globalPrefix: app.config.getGlobalPrefix().replace(/^(?=[^/])/, '/'),
    modulePath: Reflect.getMetadata(`__module_path__${app.id}`, module),
    versioningOptions,
    controllerVersion: Reflect.getMetadata('__version__', owner) ?? versioningOptions?.defaultVersion,
    methodVersion: Reflect.getMetadata('__version__', method),
  }
  const factory = new RoutePathFactory(app.config)
  const name = verb === RequestMethod.ALL ? '' : methodOf(RequestMethod[verb])
  return pathsOn(owner)
    .flatMap((ctrlPath) =>
      pathsOn(method).flatMap((methodPath) => factory.create({ ...common, ctrlPath, methodPath }, verb)),
    )
    .map((path) => [name, app.adapter.normalizePath(path)])
}

const pathsOn = (target: object): string[] => [Reflect.getMetadata('path', target) ?? '/'].flat()

import type { HttpSubject } from './subjects.js'

/** A subject whose `endpoint` is looked up when it is first read, since that means a search of the routers. */
export class LazySubject {
  /** An own property, so that it is copied and serialised. Sharing one getter keeps all subjects in one shape. */
  static readonly #ENDPOINT: PropertyDescriptor = {
    enumerable: true,
    get(this: LazySubject) {
      if (typeof this.#endpoint === 'function') this.#endpoint = this.#endpoint()
      return this.#endpoint
    },
  }

  declare readonly ip: string
  declare readonly method: string
  #endpoint: string | (() => string)

  static of(ip: string, method: string, findEndpoint: () => string): HttpSubject {
    return new LazySubject(ip, method, findEndpoint) as unknown as HttpSubject
  }

  private constructor(ip: string, method: string, findEndpoint: () => string) {
    this.#endpoint = findEndpoint
    this.ip = ip
    Object.defineProperty(this, 'endpoint', LazySubject.#ENDPOINT)
    this.method = method
  }
}

// What a snippet in the manual may use without declaring it.

declare const redis: import('ioredis').Redis
declare const handler: () => void
/** Either framework's, so that a snippet is checked against the one it was written for. */
declare const app: import('fastify').FastifyInstance & import('express').Express

declare namespace Express {
  interface Request {
    user?: Readonly<Record<string, string>>
  }
}

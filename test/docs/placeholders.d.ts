// What a snippet in the manual may use without declaring it.
import type { Express as ExpressApp } from 'express'
import type { FastifyInstance } from 'fastify'
import type { Redis } from 'ioredis'

type User = Readonly<Record<string, string>>

declare global {
  const redis: Redis
  const handler: () => void
  /** Stands for the app of either framework. */
  const app: FastifyInstance & ExpressApp

  namespace Express {
    interface Request {
      user?: User
    }
  }
}

declare module 'fastify' {
  interface FastifyRequest {
    user?: User
  }
}

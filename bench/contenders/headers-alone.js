// What every limiter must do besides deciding: read the address, and send the three headers.
import { quotaHeaders } from './by-hand.js'

const hook =
  ({ limit }, setHeader) =>
  (request, response, next) => {
    quotaHeaders(response, setHeader, limit, limit - request.ip.length, 1000)
    next()
  }

export const fastify = (app, run) => void app.addHook('onRequest', hook(run, 'header'))

export const express = (app, run) => void app.use(hook(run, 'setHeader'))

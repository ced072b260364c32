// The bare app.
export function fastify() {}

export function express() {}

export function nest() {}

export function hono() {}

export function koa() {}

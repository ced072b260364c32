// The bare app.
export function fastify() {}

export function express() {}

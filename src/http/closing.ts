import type { ServerResponse } from 'node:http'
import type { HttpRequest } from './framework.js'

type Socket = HttpRequest['socket']

const pipelined = new WeakMap<Socket, Set<() => void>>()

/** Calls `listener` once the response has ended or its client has left, which may be at once. */
export function onClose(response: ServerResponse, socket: Socket, listener: () => void): void {
  if (response.closed || socket.destroyed) {
    listener()
    return
  }
  response.on('close', listener)
  if (response.socket) return

  // A pipelined response that is waiting for its turn never closes if the client leaves first.
  const waiting = pipelined.get(socket) ?? new Set()
  if (!pipelined.has(socket)) {
    pipelined.set(socket, waiting)
    socket.once('close', () => {
      for (const each of waiting) each()
    })
  }
  waiting.add(listener)
  response.once('socket', () => waiting.delete(listener))
}

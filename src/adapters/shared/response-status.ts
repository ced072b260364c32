import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Socket } from 'node:net'
import { shortLived } from '../../base/short-lived.js'

/** Calls `listener` when the response's status is sent, which for a stream is long before it ends. */
export function onStatus(response: ServerResponse, listener: (status: number) => void): void {
  const { writeHead } = response
  response.writeHead = shortLived(function (this: ServerResponse, ...args: unknown[]) {
    const result = Reflect.apply(writeHead, this, args)
    listener(this.statusCode)
    return result
  })
  const socket = upgradeRequestOf(response)?.socket
  if (socket) onSwitch(socket, () => listener(101))
}

/** The response's request, if it asks for an upgrade, as a WebSocket handshake does. */
export function upgradeRequestOf(response: ServerResponse): IncomingMessage | undefined {
  const request = response.req as (IncomingMessage & { upgrade?: boolean }) | undefined
  return request?.upgrade ? request : undefined
}

/** WebSocket servers accept a handshake by writing to the socket, and the response knows nothing of it. */
function onSwitch(socket: Socket, listener: () => void): void {
  const { write } = socket
  socket.write = shortLived((...args: unknown[]) => {
    socket.write = write
    const result = Reflect.apply(write, socket, args)
    if (String(args[0]).startsWith('HTTP/1.1 101 ')) listener()
    return result
  })
}

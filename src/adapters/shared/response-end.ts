import type { EventEmitter } from 'node:events'
import type { ServerResponse } from 'node:http'
import type { Http2ServerResponse } from 'node:http2'

/** For each connection, the listeners of requests that have not ended. One 'close' listener serves them all. */
const unfinished = new WeakMap<EventEmitter, Set<() => void>>()

const streamOf = (response: ServerResponse) => (response as unknown as Partial<Http2ServerResponse>).stream

/** Whether the response has ended or its client has left. */
export function hasEnded(response: ServerResponse): boolean {
  const stream = streamOf(response)
  if (stream) return stream.closed || stream.destroyed
  return Boolean(response.closed || response.writableEnded || response.req?.socket?.destroyed)
}

/**
 * Calls `listener` once, when the response has ended or its client has left, which may be at once. It is told
 * whether the app gave its whole answer.
 *
 * No one event is enough. Lambda adapters emit only 'finish', and an aborted response only 'close'. A pipelined
 * response that is waiting for its turn emits neither if the client leaves, nor does a HEAD response on HTTP/2.
 */
export function onEnd(response: ServerResponse, listener: (answered: boolean) => void): void {
  const stream = streamOf(response)
  let waiting: Set<() => void> | undefined
  let ended = false

  function end(finished = false): void {
    if (ended) return
    ended = true
    waiting?.delete(end)
    // HTTP/2 ends the response itself, with 'finish', when the client leaves.
    listener(stream ? stream.headersSent && !stream.aborted : finished || response.writableEnded)
  }

  if (hasEnded(response)) {
    end()
  } else if (stream) {
    // A stream that its client resets with NO_ERROR emits no 'close' while it has data to read or to write.
    const endIfClosed = () => stream.closed && end()
    stream
      .on('close', () => end())
      .on('aborted', endIfClosed)
      .on('end', endIfClosed)
  } else {
    response.on('finish', () => end(true)).on('close', () => end())
    if (!response.socket) waiting = waitingOn(response.req?.socket)?.add(end)
  }
}

function waitingOn(socket: EventEmitter | undefined): Set<() => void> | undefined {
  // Lambda adapters give a plain object as the socket.
  if (typeof socket?.once !== 'function') return
  if (!unfinished.has(socket)) {
    unfinished.set(socket, new Set())
    socket.once('close', () => {
      for (const end of unfinished.get(socket)!) end()
    })
  }
  return unfinished.get(socket)
}

import { createReadStream } from 'node:fs'
import { pipeline, type Readable } from 'node:stream'
import { createGunzip } from 'node:zlib'
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js'

export const STDIN = '-'
export const MAX_LINE_LENGTH = 64 * 1024

const GZIP_SIGNATURE = Buffer.of(0x1f, 0x8b)
const LINE_END = /\r\n?|\n/

/**
 * The lines of a log, plain or gzip, a few hundred at a time. A line that is too long comes cut short, but still
 * too long. `onBytes` hears how much of the file has been read.
 */
export async function* linesOf(path: string, onBytes: (bytes: number) => void): AsyncGenerator<string[]> {
  const file = path === STDIN ? process.stdin : createReadStream(path)
  try {
    const [start, stored] = await peek(counted(file, onBytes))
    const isGzip = start.subarray(0, GZIP_SIGNATURE.length).equals(GZIP_SIGNATURE)
    const [head, chunks] = isGzip ? await peek(gunzip(stored)) : [start, stored]
    const decoder = new TextDecoder(getBOMEncoding(head) ?? 'utf-8')
    let unfinished = ''
    let afterReturn = false
    for await (const chunk of chunks) {
      const text = decoder.decode(chunk, { stream: true })
      // A CRLF may be divided between two chunks.
      const lines = (afterReturn && text[0] === '\n' ? text.slice(1) : text).split(
        text.includes('\r') ? LINE_END : '\n',
      )
      afterReturn = text.endsWith('\r')
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop()!.slice(0, MAX_LINE_LENGTH + 1)
      yield lines
    }
    yield [unfinished]
  } finally {
    file.destroy()
  }
}

async function* counted(file: Readable, onBytes: (bytes: number) => void): AsyncGenerator<Buffer> {
  for await (const chunk of file) {
    onBytes(chunk.length)
    yield chunk
  }
}

function gunzip(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  // An error reaches whoever reads the result.
  return pipeline(chunks, createGunzip({ chunkSize: 64 * 1024 }), () => {})
}

/** At least the first three bytes, if there are as many, and then every chunk from the start. */
async function peek(chunks: AsyncIterable<Buffer>): Promise<[Buffer, AsyncIterable<Buffer>]> {
  const rest = chunks[Symbol.asyncIterator]()
  let head: Buffer = Buffer.alloc(0)
  while (head.length < 3) {
    const { value, done } = await rest.next()
    if (done) break
    head = Buffer.concat([head, value])
  }
  async function* all() {
    yield head
    yield* { [Symbol.asyncIterator]: () => rest }
  }
  return [head, all()]
}

import { createWriteStream } from 'node:fs'
import { pipeline } from 'node:stream/promises'
import { ipv4 } from './clients.js'

const START = Date.UTC(2026, 2, 1)
const LINES_PER_SECOND = 200
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0'

/** What the log is replayed under. */
export const LOG_POLICY = {
  rules: { perIp: { limit: 100, window: '1m' } },
  routes: { 'GET /health': false, 'GET /orders/:id': { cost: 2 } },
}

function combined(date, ip, url) {
  const [, day, month, year, time] = date.split(' ')
  return `${ip} - - [${day}/${month}/${year}:${time} +0000] "GET ${url} HTTP/1.1" 200 512 "-" "${AGENT}"\n`
}

function* secondsOf({ lines, keys }) {
  for (let from = 0; from < lines; from += LINES_PER_SECOND) {
    const date = new Date(START + (from / LINES_PER_SECOND) * 1000).toUTCString()
    let text = ''
    for (let i = from; i < Math.min(lines, from + LINES_PER_SECOND); i++) {
      // One line in eleven comes from a client who is over the limit. The others take turns.
      const client = i % 11 === 0 ? 0 : (i * 7919) % keys
      text += combined(date, ipv4(client), i % 3 === 0 ? `/orders/${i}` : `/search?q=${i}`)
    }
    yield text
  }
}

/** Writes `run.lines` lines of the combined format, from `run.keys` addresses. */
export const writeLog = (path, run) => pipeline(secondsOf(run), createWriteStream(path))

import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const script = fileURLToPath(new URL('wrk.lua', import.meta.url))

function wire({ path, headers }) {
  const lines = Object.entries({ host: 'bench', ...headers }).map(([name, value]) => `${name}: ${value}\r\n`)
  return `GET ${path} HTTP/1.1\r\n${lines.join('')}\r\n`
}

/** Sends `requests` round and round: flat out, or at about `perSecond`. wrk takes only whole seconds. */
export async function wrk({ origin, requests, connections, seconds, perSecond }) {
  const pause = perSecond ? [String((connections / perSecond) * 1000)] : []
  const flags = ['-t1', `-c${connections}`, `-d${Math.ceil(seconds)}`, '-s', script]
  const running = promisify(execFile)('wrk', [...flags, origin, ...pause])
  running.child.stdin.on('error', () => {}).end(requests.map(wire).join(''))
  const { stdout } = await running.catch((error) => {
    throw error.code === 'ENOENT' ? new Error('The HTTP scenarios need wrk on PATH.') : error
  })
  const result = JSON.parse(stdout.trim().split('\n').at(-1))
  assert.equal(result.failed, 0, `wrk saw socket errors or timeouts:\n${stdout}`)
  return result
}

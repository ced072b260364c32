import { execFile } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { afterAll } from 'vitest'

const COMMAND = resolve('dist/esm/cli/main.js')

/** Runs the built command to its end, with `input` on its standard input. */
export function runCommand(args: string[], { redis = '', input = '' as string | Buffer, env = {} } = {}) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((done) => {
    const options = { env: { ...process.env, REDIS_URL: redis, ...env } }
    const child = execFile(process.execPath, [COMMAND, ...args], options, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    )
    // A command that fails may not read its input.
    child.stdin!.on('error', () => {}).end(input)
  })
}

/** Returns a function that writes a file and gives its path. The files are removed after the last test. */
export function scratchFiles() {
  const folder = mkdtempSync(join(tmpdir(), 'command-'))
  afterAll(() => rmSync(folder, { recursive: true }))
  let count = 0
  return (content: string | Buffer | object, name = `file-${count++}`) => {
    const isData = typeof content === 'object' && !Buffer.isBuffer(content)
    writeFileSync(join(folder, name), isData ? JSON.stringify(content) : content)
    return join(folder, name)
  }
}

import { spawn } from 'node:child_process'
import { fileURLToPath } from 'node:url'

const root = fileURLToPath(new URL('../..', import.meta.url))

/**
 * Runs a script, named from the project's root, as a user would: in a Node process of its own.
 * It gets PORT=0 and no REDIS_URL, unless `env` says otherwise.
 */
export function spawnExample(script: string, env: NodeJS.ProcessEnv = {}, args: string[] = []) {
  return spawnProgram(process.execPath, [script, ...args], env)
}

/** The same for any program. */
export function spawnProgram(program: string, args: string[], env: NodeJS.ProcessEnv = {}, cwd = root) {
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, PORT: '0', REDIS_URL: undefined, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  const streams = [child.stdout, child.stderr]
  let output = ''
  for (const stream of streams) {
    stream.setEncoding('utf8').on('data', (text) => {
      output += text
    })
  }
  const exited = new Promise<number | null>((resolve) => child.on('close', resolve))

  function stop(signal: NodeJS.Signals = 'SIGKILL') {
    child.kill(signal)
    return exited
  }

  function waitFor(pattern: RegExp, timeoutMs = 15_000) {
    return new Promise<RegExpMatchArray>((resolve, reject) => {
      const timer = setTimeout(stop, timeoutMs)
      const look = () => {
        const match = output.match(pattern)
        if (!match) return
        clearTimeout(timer)
        for (const stream of streams) stream.off('data', look)
        resolve(match)
      }
      for (const stream of streams) stream.on('data', look)
      look()
      exited.then(() => {
        clearTimeout(timer)
        reject(new Error(`${args.join(' ')} did not print ${pattern}. It printed:\n${output}`))
      })
    })
  }

  return {
    pid: child.pid,
    /** All that it has printed so far, on stdout and stderr. */
    output: () => output,
    /** Resolves with the match once the output has one. Stops the script if that takes too long. */
    waitFor,
    /** Resolves with the exit code. */
    exited,
    stop,
  }
}

/** Starts a server and waits for it to print its `http://127.0.0.1:PORT` address. The caller stops it. */
export async function startExample(script: string, env?: NodeJS.ProcessEnv, args?: string[]) {
  const example = spawnExample(script, env, args)
  const [url] = await example.waitFor(/http:\/\/127\.0\.0\.1:\d+(?=\D)/)
  return { ...example, url }
}

/** Runs a script to its end. One that is still running after 15 s is stopped, and its code is null. */
export async function runExample(script: string, env?: NodeJS.ProcessEnv, args?: string[]) {
  const example = spawnExample(script, env, args)
  const timer = setTimeout(example.stop, 15_000)
  const code = await example.exited
  clearTimeout(timer)
  return { code, output: example.output() }
}

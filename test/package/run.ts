import { execFile } from 'node:child_process'

// In the environment, these also reach the npm that builds a git dependency.
const env = { ...process.env, npm_config_prefer_offline: 'true', npm_config_audit: 'false' }

/** Runs a command in `cwd`, and resolves with its standard output. A failure carries all that it printed. */
export function run(cwd: string, command: string, ...args: string[]) {
  return new Promise<string>((resolve, reject) => {
    execFile(command, args, { cwd, env, timeout: 170_000 }, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout}`))
      else resolve(stdout)
    })
  })
}

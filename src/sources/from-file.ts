import { readFileSync, statSync } from 'node:fs'
import { stat } from 'node:fs/promises'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { invalid, messageOf, printable } from '../base/errors.js'
import { parseDocument, requireSize } from './document.js'
import type { PolicySource } from './source.js'

const POLL_MS = 200

/** Reads a policy file and hands it to `use`. Whatever goes wrong in either is reported with the file's name. */
export function withPolicyFile<T>(path: string, use: (policy: unknown) => T): T {
  try {
    requireSize(statSync(path).size)
    return use(parseDocument(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path))))
  } catch (cause) {
    const undecodable = (cause as NodeJS.ErrnoException).code === 'ERR_ENCODING_INVALID_ENCODED_DATA'
    const reason = undecodable ? 'it is not UTF-8: save it in that encoding' : messageOf(cause)
    throw new Error(`headgate: ${printable(`${path}: ${reason}`)}`, { cause })
  }
}

/**
 * A policy from a JSON or YAML file, followed as it changes. A file that is bad at start throws;
 * a bad change is logged, and the last good policy stays in force.
 * @example rateLimit({ redis, identify, policy: fromFile('limits.yaml') })
 */
export function fromFile(file: string | URL): PolicySource {
  if (!(file instanceof URL) && (typeof file !== 'string' || file === '')) {
    throw invalid("fromFile's path", file, 'pass the path of a JSON or YAML file')
  }
  const path = file instanceof URL ? fileURLToPath(file) : resolve(file)
  return {
    kind: 'file',
    watch({ apply, log }) {
      // Polling follows the path, where a watcher would follow the file that an editor or a ConfigMap replaced.
      const stamp = (stats?: { ino: number; size: number; mtimeMs: number; ctimeMs: number }) =>
        stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : 'missing'
      let read = stamp(statSync(path, { throwIfNoEntry: false }))
      let seen = read
      let stopped = false
      withPolicyFile(path, apply)

      const timer = setInterval(async () => {
        const before = seen
        seen = await stat(path).then(stamp, () => stamp())
        // A file is read once it has stood still, so that a write in progress is not taken for the whole.
        if (stopped || seen === read || seen !== before) return
        read = seen
        try {
          withPolicyFile(path, apply)
          log.info(`the policy in ${path} is in force`)
        } catch (error) {
          log.warn(`keeping the last good policy: ${messageOf(error)}`)
        }
      }, POLL_MS).unref()
      return {
        stop() {
          stopped = true
          clearInterval(timer)
        },
      }
    },
  }
}

import { statSync } from 'node:fs'
import { numberText } from '../report.js'
import { STDIN } from './lines.js'
import type { Traffic } from './traffic.js'

const REDRAW_MS = 500

/** On a terminal, keeps one line up to date with how far a long run has come. Returns what clears it. */
export function showProgress(traffic: Traffic, paths: readonly string[]): () => void {
  const { stderr } = process
  if (!stderr.isTTY) return () => {}
  // A pipe has no size.
  const sizes = paths.map((path) => (path === STDIN ? undefined : statSync(path, { throwIfNoEntry: false })))
  const total = sizes.every((file) => file?.isFile()) ? sizes.reduce((sum, file) => sum + file!.size, 0) : 0
  const draw = (text: string) => {
    stderr.cursorTo(0)
    stderr.write(text)
    stderr.clearLine(1)
  }
  const timer = setInterval(() => {
    const share = total > 0 ? `, ${Math.min(100, Math.floor((traffic.bytes / total) * 100))}%` : ''
    draw(`Replaying: ${numberText(traffic.requests)} requests${share}`)
  }, REDRAW_MS)
  return () => {
    clearInterval(timer)
    draw('')
  }
}

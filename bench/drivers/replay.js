import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { mkdtempDisposableSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { profileFlags } from '../harness/with-child.js'
import { LOG_POLICY, writeLog } from '../workload/log.js'

const REPORT_PEAK =
  'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))'

/** Times `headgate replay` on a log of `run.lines` lines, from start to exit. */
export async function replay(run, { profile }) {
  using dir = mkdtempDisposableSync(join(tmpdir(), 'headgate-bench-'))
  const [log, policy] = ['access.log', 'policy.json'].map((name) => join(dir.path, name))
  await writeLog(log, run)
  writeFileSync(policy, JSON.stringify(LOG_POLICY))
  const flags = ['--import', REPORT_PEAK, ...(profile ? profileFlags(run) : [])]
  const args = [...flags, `${run.build}/esm/cli/main.js`, 'replay', log, '--policy', policy, '--json']

  const startedAt = performance.now()
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' })
  const seconds = (performance.now() - startedAt) / 1000
  assert.equal(status, 0, stderr)
  const { requests, rules } = JSON.parse(stdout)
  assert.equal(requests, run.lines)
  assert.equal(rules[0].clients, 1)
  return { perSecond: run.lines / seconds, peakMb: (Number(stderr) * 1024) / 1e6 }
}

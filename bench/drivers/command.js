import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdtempDisposableSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { profileFlags, withChild } from '../harness/with-child.js'
import { policyOf } from '../workload/policy.js'

/** Leaves rejections in Redis for `top` to find. */
async function rejectSome(run, context) {
  const rejected = { ...run, contender: 'headgate', limit: 1, keys: 100 }
  await withChild('calls', rejected, { servers: context.servers }, async (ask) => {
    await ask('drive', 0, 1000)
    await ask('close')
  })
  const { address } = await context.servers.single()
  return address.url
}

/** Times `node ...run.args` from start to exit, in bench/. BUILD, FILE and URL stand for the build, a policy and a Redis. */
export async function command(run, context) {
  using dir = mkdtempDisposableSync(join(tmpdir(), 'headgate-bench-'))
  const standIns = { FILE: join(dir.path, 'policy.json') }
  writeFileSync(standIns.FILE, JSON.stringify(policyOf(run), null, 2))
  if (run.args.includes('URL')) standIns.URL = await rejectSome(run, context)
  const args = run.args.map((arg) => standIns[arg] ?? arg.replace('BUILD', run.build))
  const node = (flags) =>
    execFileSync(process.execPath, [...flags, ...args], { cwd: new URL('..', import.meta.url) })

  const output = node(context.profile ? profileFlags(run) : [])
  if (standIns.URL) assert.match(String(output), /user-\d+/)
  const timeOnce = () => {
    const startedAt = performance.now()
    node([])
    return performance.now() - startedAt
  }
  return { wallMs: Math.min(timeOnce(), timeOnce()) }
}

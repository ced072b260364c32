import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { expect, inject, test } from 'vitest'
import { expectToLimit, install, locked } from '../package/consumer.js'
import { run } from '../package/run.js'

test('installed from a git URL, it builds itself and limits requests on Redis', async () => {
  const folder = await install(`git+${pathToFileURL(inject('packed').repository)}`, locked('express'))
  await expectToLimit(join(folder, 'express.mjs'))
  await expectToLimit(join(folder, 'express.cjs'))

  const entries = ['', '/client', '/express', '/fetch', '/node', '/policy'].map((path) => `headgate${path}`)
  const { imported, required } = JSON.parse(await run(folder, process.execPath, 'names.mjs', ...entries))
  expect([Object.keys(imported), required]).toEqual([entries, imported])

  // The other entries need their frameworks, and are run from the tarball.
  const built = readdirSync(join(folder, 'node_modules/headgate'), { recursive: true })
  expect(built).toEqual(
    expect.arrayContaining(inject('packed').files.filter((file) => file.startsWith('dist/'))),
  )
})

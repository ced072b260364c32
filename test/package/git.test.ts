import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { inject, test } from 'vitest'
import { expectToLimit, install, locked } from './consumer.js'

test('installed from a git URL, it builds itself and limits requests on Redis', async () => {
  const folder = await install(`git+${pathToFileURL(inject('packed').repository)}`, locked('express'))
  await expectToLimit(join(folder, 'express.mjs'))
  await expectToLimit(join(folder, 'express.cjs'))
})

// Vitest's global set-up: packs a copy of the working tree, since packing empties dist/.
import { cpSync, existsSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import type { TestProject } from 'vitest/node'
import { run } from './run.js'

declare module 'vitest' {
  interface ProvidedContext {
    /** A temporary folder, a git repository of the source inside it, and the tarball with its files. */
    packed: { folder: string; repository: string; tarball: string; files: string[] }
  }
}

export default async function pack({ provide }: TestProject) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'headgate-package-')))
  // The space is on purpose: the build has to work from such a path.
  const repository = join(folder, 'working tree')
  const sources = await run('.', 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard')
  for (const file of sources.split('\0').filter(existsSync)) cpSync(file, join(repository, file))

  const identity = ['-c', 'user.name=test', '-c', 'user.email=test@example.com']
  await run(repository, 'git', 'init')
  await run(repository, 'git', 'add', '.')
  await run(repository, 'git', ...identity, 'commit', '--no-verify', '--no-gpg-sign', '-m', 'Copy')

  symlinkSync(resolve('node_modules'), join(repository, 'node_modules'), 'junction')
  const [{ filename, files }] = JSON.parse(await run(repository, 'npm', 'pack', '--json', '--silent'))
  const tarball = join(repository, filename)
  provide('packed', { folder, repository, tarball, files: files.map(({ path }) => path) })
  return () => rmSync(folder, { recursive: true, force: true })
}

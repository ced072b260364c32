// Vitest's global set-up: makes sure that the tests can start Redis servers, or fails saying why.
import { spawnSync } from 'node:child_process'
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const succeeds = (command: string, ...args: string[]) =>
  spawnSync(command, args, { stdio: 'ignore', timeout: 10_000 }).status === 0

const installCommands = {
  'apt-get': ['apt-get update', 'apt-get install -y redis-server'],
  dnf: ['dnf install -y redis'],
  apk: ['apk add redis'],
  brew: ['brew install redis'],
}

function install() {
  const found = Object.entries(installCommands).find(([manager]) => succeeds(manager, '--version'))
  if (found) {
    const [manager, commands] = found
    const sudo = manager === 'brew' || process.getuid?.() === 0 ? '' : 'sudo '
    const line = commands.map((command) => sudo + command).join(' && ')
    console.log(`The tests need redis-server, which is not on PATH. Installing it with: ${line}`)
    spawnSync(line, { shell: true, stdio: 'inherit' })
  }
  if (!succeeds('redis-server', '--version')) {
    throw new Error('The tests need Redis 6.2 or later: install redis-server, or name it in REDIS_SERVER.')
  }
}

/** An idle container on the host's network. The tests start and signal their servers inside it. */
async function startContainer(dir: string) {
  const { GenericContainer, Wait } = await import('testcontainers')
  console.log('redis-server is not on PATH, so the tests run it in Docker.')
  const container = await new GenericContainer('redis:7-alpine')
    .withNetworkMode('host')
    .withUser(String(process.getuid?.() ?? 0))
    .withBindMounts([{ source: dir, target: dir }])
    .withEntrypoint(['sh', '-c'])
    .withCommand(['echo idle; sleep 86400'])
    .withWaitStrategy(Wait.forLogMessage('idle'))
    .start()
  process.env.TEST_REDIS_CONTAINER = container.getId()
  return container
}

/** A test worker that crashed cannot stop its servers, but their pid files are still there. */
function killLeftovers(dir: string) {
  for (const server of readdirSync(dir)) {
    try {
      const pid = Number(readFileSync(join(dir, server, 'pid'), 'utf8'))
      if (pid > 1) process.kill(pid, 'SIGKILL')
    } catch {
      // It has already gone.
    }
  }
}

export default async function findRedis() {
  const named = process.env.REDIS_SERVER
  const present = succeeds(named || 'redis-server', '--version')
  if (named && !present) throw new Error(`REDIS_SERVER is "${named}", but "${named} --version" fails.`)
  const useDocker = !present && succeeds('docker', 'info')
  if (!present && !useDocker) install()

  const dir = mkdtempSync(join(tmpdir(), 'headgate-redis-'))
  process.env.TEST_REDIS_DIR = dir
  const container = useDocker ? await startContainer(dir) : undefined
  return async () => {
    if (container) await container.stop()
    else killLeftovers(dir)
    rmSync(dir, { recursive: true, force: true })
  }
}

// Ports for servers that cannot choose their own.
import { randomInt } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'

/**
 * A port that no other test of this run is given, so a server that is down can count on getting its own back.
 * It is below the ephemeral range, Cluster's bus (port + 10,000) included, so no outgoing connection takes it either.
 */
export function claimPort() {
  const run = process.env.TEST_REDIS_DIR
  for (;;) {
    const port = randomInt(12_000, 22_000)
    // This returns a path only to the worker that made the folder.
    if (!run || mkdirSync(join(run, `port-${port}`), { recursive: true })) return port
  }
}

// What Redis says of itself, summed over the nodes of a Cluster.

export async function info(node, section) {
  const text = await node.call('INFO', section)
  return Object.fromEntries([...text.matchAll(/^(\S+?):(.*)$/gm)].map(([, name, value]) => [name, value]))
}

const readAll = (nodes) => Promise.all(nodes.map((node) => info(node, 'everything')))
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)
const cpuUs = (reports) => sum(reports.map((r) => Number(r.used_cpu_user) + Number(r.used_cpu_sys))) * 1e6

/** One field of the EVAL and EVALSHA lines of a section: `calls` in `cmdstat_evalsha:calls=5,usec=…`. */
const ofScripts = (reports, section, field) =>
  reports.flatMap((report) =>
    ['eval', 'evalsha'].map((command) => {
      const fields = new URLSearchParams(report[`${section}_${command}`]?.replaceAll(',', '&'))
      return Number(fields.get(field))
    }),
  )

const usedMemory = async (nodes) => sum((await readAll(nodes)).map((r) => Number(r.used_memory)))

/** What the keys took, with their share of Redis's tables, and without its scripts and buffers. */
export async function bytesFreedByFlush(nodes) {
  const before = await usedMemory(nodes)
  await Promise.all(nodes.map((node) => node.call('FLUSHALL', 'SYNC')))
  return before - (await usedMemory(nodes))
}

/** Adds Redis's side to the `{ count, elapsedMs, nodeCpuUs, p50Ms, p99Ms }` of a timed stretch of work. */
export async function metered(nodes, work) {
  await Promise.all(nodes.map((node) => node.call('CONFIG', 'RESETSTAT')))
  const before = await readAll(nodes)
  const { count, elapsedMs, nodeCpuUs, p50Ms, p99Ms } = await work()
  const after = await readAll(nodes)

  const nodeUs = nodeCpuUs / count
  const figures = { perSecond: (count / elapsedMs) * 1000, p50Ms, p99Ms, nodeUs, cpuUs: nodeUs }
  if (nodes.length === 0) return figures

  const redisUs = (cpuUs(after) - cpuUs(before)) / count
  const scripts = sum(ofScripts(after, 'cmdstat', 'calls'))
  const scriptMs = (percentile) =>
    Math.max(...ofScripts(after, 'latency_percentiles_usec', percentile)) / 1000
  const replicated = after[0].master_repl_offset - before[0].master_repl_offset
  return {
    ...figures,
    ...(after[0].connected_slaves > 0 && { replicaBytes: replicated / count }),
    redisUs,
    cpuUs: nodeUs + redisUs,
    scriptsPer100: (scripts / count) * 100,
    scriptsPerSecond: (scripts / elapsedMs) * 1000,
    scriptP99Ms: scriptMs('p99'),
    longestScriptMs: scriptMs('p100'),
  }
}

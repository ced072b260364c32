/** What a driver can report. Less is better, unless `more` says otherwise. */
export const measures = {
  perSecond: { label: 'per second', more: true },
  p50Ms: { label: 'p50, ms' },
  p99Ms: { label: 'p99, ms' },
  nodeUs: { label: 'Node CPU, µs' },
  redisUs: { label: 'Redis CPU, µs' },
  cpuUs: { label: 'Node + Redis CPU, µs' },
  scriptsPer100: { label: 'script calls per 100' },
  scriptsPerSecond: { label: 'script calls per second' },
  scriptP99Ms: { label: 'script p99, ms' },
  longestScriptMs: { label: 'longest script, ms' },
  replicaBytes: { label: 'bytes sent to a replica' },
  bytesPerKey: { label: 'bytes per client' },
  peakMb: { label: 'peak memory, MB' },
  wallMs: { label: 'run time, ms' },
}

/** Gives a function that reads the time passed, and the CPU that all of this process's threads used. */
export function stopwatch() {
  const startedAt = performance.now()
  const cpuBefore = process.cpuUsage()
  return () => {
    const { user, system } = process.cpuUsage(cpuBefore)
    return { elapsedMs: performance.now() - startedAt, nodeCpuUs: user + system }
  }
}

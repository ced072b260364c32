import { vi } from 'vitest'

/** Polls until `condition` gives something truthy, and resolves with that. */
export const until = <T>(condition: () => T | Promise<T>, timeoutMs = 15_000) =>
  vi.waitUntil(condition, { timeout: timeoutMs, interval: 10 })

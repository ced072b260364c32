/** Listens once to each signal, however many share it: adding a listener takes a walk over those already there. */
export class Aborts {
  readonly #signals = new WeakMap<AbortSignal, { listeners: Set<() => void>; onAbort(): void }>()

  on(signal: AbortSignal, listener: () => void): void {
    let shared = this.#signals.get(signal)
    if (!shared) {
      const listeners = new Set<() => void>()
      const onAbort = () => {
        for (const each of listeners) each()
      }
      shared = { listeners, onAbort }
      this.#signals.set(signal, shared)
      signal.addEventListener('abort', onAbort)
    }
    shared.listeners.add(listener)
  }

  off(signal: AbortSignal, listener: () => void): void {
    const shared = this.#signals.get(signal)
    if (!shared?.listeners.delete(listener) || shared.listeners.size > 0) return
    signal.removeEventListener('abort', shared.onAbort)
    this.#signals.delete(signal)
  }
}

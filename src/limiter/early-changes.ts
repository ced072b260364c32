import { messageOf } from '../base/errors.js'
import { type Subject, snapshotOf } from '../core/subject.js'
import { MAX_KEPT, RESET_KEPT_MS } from '../stores/backlog.js'
import type { Engine } from './engine.js'
import { requireSubject } from './question.js'

interface EarlyChange {
  readonly subject: Subject | string
  /** On `performance.now()`. For a block, this is when it ends. */
  readonly expiresAt: number
  readonly kind: 'block' | 'reset'
  /** `blockMs` is what is left of a block, and 0 for a reset. */
  make(subject: Subject | string, blockMs: number): Promise<unknown>
}

/** Keeps the blocks and resets that come before the policy has been read, and makes them in order once it has. */
export class EarlyChanges {
  #changes: EarlyChange[] = []
  #sizes = { block: 0, reset: 0 }

  constructor(
    private readonly engine: Engine,
    private readonly requests: { isRequest(given: unknown): boolean } | undefined,
  ) {
    engine.policy.onChange(() => this.#makeIfKnown())
    engine.onClose(() => this.#warnOfLost(this.#take().length, 'the limiter was closed'))
  }

  /** Tells whether it is kept, and warns either way. */
  keep(given: unknown, blockMs: number, make: EarlyChange['make']): boolean {
    const { log } = this.engine
    this.engine.requireOpen()
    const subject = requireSubject(given)
    // A request's subject has only what rules have asked for. Later it would stand for its address's anonymous callers.
    if (
      this.requests &&
      typeof subject !== 'string' &&
      (this.requests.isRequest(subject) || 'method' in subject)
    ) {
      log.warnOnce(
        'until the policy has been read, a block or reset for a request is lost: pass a string or attributes',
      )
      return false
    }
    const kind = blockMs > 0 ? 'block' : 'reset'
    if (this.#sizes[kind] >= MAX_KEPT) {
      log.warnOnce(`${MAX_KEPT} ${kind}s are waiting for the policy already, so further ones are lost`)
      return false
    }
    log.warnOnce('the policy has not been read yet, so blocks and resets wait for it in this process')
    this.#sizes[kind]++
    const expiresAt = performance.now() + (blockMs || RESET_KEPT_MS)
    this.#changes.push({
      subject: typeof subject === 'string' ? subject : snapshotOf(subject),
      expiresAt,
      kind,
      make,
    })
    return true
  }

  #makeIfKnown(): void {
    if (this.#changes.length === 0 || this.engine.policy.unknown) return
    const made = this.#take().map(({ subject, expiresAt, kind, make }) => {
      const leftMs = Math.ceil(expiresAt - performance.now())
      return leftMs > 0 && make(subject, kind === 'block' ? leftMs : 0)
    })
    void Promise.allSettled(made).then((results) => {
      const failures = results.filter((result) => result.status === 'rejected')
      this.#warnOfLost(failures.length, failures[0]?.reason)
    })
  }

  #take(): EarlyChange[] {
    this.#sizes = { block: 0, reset: 0 }
    return this.#changes.splice(0)
  }

  #warnOfLost(count: number, cause: unknown): void {
    if (count > 0)
      this.engine.log.warn(`lost ${count} of the changes that waited for the policy: ${messageOf(cause)}`)
  }
}

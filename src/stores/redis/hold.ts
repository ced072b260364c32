import { clearInterval, clearTimeout, setInterval, setTimeout } from '../../base/timers.js'

/** With a tick of the watchdog, this is the most that a hold adds to the time in which a silence is noticed. */
const BEAT_MS = 20

/** Keeps a channel from sending for a while. A hold that is on is not replaced by another. */
export class Hold {
  isOn = false
  #timer: NodeJS.Timeout | undefined
  #beats: NodeJS.Timeout | undefined

  constructor(private readonly onEnd: () => void) {}

  until(event: Promise<unknown>): void {
    this.isOn = true
    void event.then(this.end)
  }

  /** Meanwhile, `onBeat` is called every few milliseconds. */
  for(ms: number, onBeat?: () => void): void {
    if (this.isOn) return
    this.isOn = true
    this.#timer = setTimeout(this.end, ms)
    if (onBeat) this.#beats = setInterval(onBeat, BEAT_MS)
  }

  readonly end = () => {
    clearTimeout(this.#timer)
    clearInterval(this.#beats)
    this.isOn = false
    this.onEnd()
  }
}

import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

const NAMES = ['chromium', 'chromium-browser', 'google-chrome']

/** Starts the headless Chromium that CHROMIUM names, else the one on PATH. */
export function launchChromium() {
  const { CHROMIUM, PATH = '' } = process.env
  const onPath = NAMES.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)))
  const executablePath = (CHROMIUM ? [CHROMIUM] : onPath).find((path) => existsSync(path))
  if (!executablePath) {
    throw new Error(
      `The browser tests need Chromium, and there is none ${CHROMIUM ? `at ${CHROMIUM}` : 'on PATH'}. ` +
        'Install it (on Debian: apt-get install chromium), or set CHROMIUM to its full path.',
    )
  }
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic', '--disable-sync'] })
}

// Prints whether the time-zone library is loaded after a limiter in UTC, and after one in another zone.
const isLoaded = () => Object.keys(require.cache).some((path) => /node_modules.luxon/.test(path))

async function main() {
  const { createLimiter } = process.argv[2] === 'import' ? await import('headgate') : require('headgate')
  for (const timeZone of ['UTC', 'Asia/Kolkata']) {
    const { resetMs } = await createLimiter({ window: 'day', timeZone, clock: () => 0 }).consume('a')
    console.log(`${resetMs / 3_600_000} ${isLoaded()}`)
  }
}
main()

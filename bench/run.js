import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { interleave } from './harness/interleave.js'
import { printLongestScript, printMachine, printRuns, printVerdicts } from './harness/report.js'
import { Servers } from './harness/servers.js'
import { tables } from './scenarios/index.js'

const usage = `Usage: node bench/run.js [filter...] [flags]

Runs the scenarios whose names contain any filter, or all of them. A filter that is a
scenario's whole name runs that one alone. replay/ten-million runs only when it is named.

  --list            print the names and stop
  --rounds N        runs of each contender (3)
  --seconds S       timed length of a run (0.75); wrk rounds it up to whole seconds
  --build FOLDER    also measure the headgate in this dist folder, such as an earlier release
  --all-peers       also run the peers and settings that were found to be slower
  --only CONTENDER  run just this contender, and compare nothing
  --cpu-prof        run one contender (headgate, unless --only) once, leaving profiles in bench/profiles
`

const { values: flags, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    help: { type: 'boolean' },
    list: { type: 'boolean' },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '0.75' },
    build: { type: 'string' },
    'all-peers': { type: 'boolean' },
    only: { type: 'string' },
    'cpu-prof': { type: 'boolean' },
  },
})
const profile = flags['cpu-prof']
const only = flags.only ?? (profile ? 'headgate' : undefined)
const rounds = profile ? 1 : Number(flags.rounds)
const seconds = Number(flags.seconds)

const build = flags.build && resolve(flags.build)

const names = tables.flatMap(({ rows }) => rows.map(({ name }) => name))
const matches = (name, filter) => (names.includes(filter) ? name === filter : name.includes(filter))
const wanted = ({ name, onlyByName }) =>
  onlyByName && !flags.list
    ? filters.includes(name)
    : filters.length === 0 || filters.some((filter) => matches(name, filter))
const runsOf = ({ ours, against, over = [] }) =>
  [ours, against, over].flat().filter((run) => !only || run.contender === only)

const withPeersToRun = ({ against = [], ...row }) => ({
  ...row,
  against: [against].flat().filter((run) => flags['all-peers'] || !run.slower),
})

function onOtherBuild(row) {
  const moved = (run) => (run.contender === 'headgate' ? { ...run, build } : run)
  return { ...row, ours: moved(row.ours), against: row.against.map(moved) }
}

const selected = tables
  .map((table) => ({
    ...table,
    rows: table.rows.map(withPeersToRun).filter((row) => wanted(row) && runsOf(row).length > 0),
  }))
  .filter((table) => table.rows.length > 0)

async function benchmark() {
  const servers = new Servers()
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => servers.stop().then(() => process.exit(1)))
  }
  const results = []
  try {
    await printMachine(await servers.single(), { rounds, seconds })
    for (const { title, rows, repeatable } of selected) {
      const others = build && rows.map(onOtherBuild)
      const runs = rows.flatMap((row, index) => (others ? [row, others[index]] : row)).flatMap(runsOf)
      const figures = await interleave(runs, repeatable ? 1 : rounds, { servers, seconds, profile })
      console.log(`## ${title}\n`)
      if (!only) printVerdicts(rows, others, figures)
      printRuns(figures)
      results.push(...figures.values())
    }
    printLongestScript(results)
  } finally {
    await servers.stop()
  }
}

function refuse(mistake) {
  console.error(`${mistake}\n\n${usage}`)
  process.exitCode = 2
}

if (flags.help) console.log(usage)
else if (!Number.isInteger(rounds) || rounds < 1) refuse('--rounds takes a whole number from 1.')
else if (!(seconds > 0)) refuse('--seconds takes a number above 0.')
else if (build && !existsSync(`${build}/esm/index.js`))
  refuse(`--build takes a dist folder, and ${build} is none.`)
else if (selected.length === 0) refuse('Nothing matches. --list prints the scenarios.')
else if (flags.list) for (const row of selected.flatMap((table) => table.rows)) console.log(row.name)
else await benchmark()

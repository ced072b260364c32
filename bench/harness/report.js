import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import os from 'node:os'
import { describe } from '../workload/run.js'
import { measures } from './measures.js'
import { info } from './redis-meter.js'
import { metOrMissed, verdict } from './verdict.js'

const LONGEST_SCRIPT_MS = 2

const figure = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
})

function printTable(head, rows) {
  const cell = (value = '') => (typeof value === 'number' ? figure.format(value) : value)
  const lines = [head, head.map(() => '---'), ...rows].map((row) => `| ${row.map(cell).join(' | ')} |`)
  console.log(`${lines.join('\n')}\n`)
}

/** On Arm under Linux, Node may not know the processor's name. */
function processor() {
  const { model } = os.cpus()[0]
  if (model !== 'unknown') return model
  return /Model name:\s*(.+)/.exec(spawnSync('lscpu', { encoding: 'utf8' }).stdout)?.[1] ?? model
}

export async function printMachine({ nodes }, { rounds, seconds }) {
  const manifest = (path) => JSON.parse(readFileSync(new URL(`../${path}/package.json`, import.meta.url)))
  const versions = (root, names) =>
    names.map((name) => `${name} ${manifest(`${root}/node_modules/${name}`).version}`).join(', ')
  const memory = `${Math.round(os.totalmem() / 2 ** 30)} GiB`
  const redis = (await info(nodes[0], 'server')).redis_version
  printTable(
    ['Setting', 'Value'],
    [
      [
        'Machine',
        `${os.availableParallelism()} cores, ${processor()} (${os.arch()}), ${memory}, ${os.type()}`,
      ],
      ['Runtime', `Node ${process.versions.node}, Redis ${redis}`],
      ['Shared by all', versions('..', ['ioredis', 'redis', 'fastify', 'express'])],
      ['Peers', versions('.', Object.keys(manifest('.').dependencies))],
      ['Runs', `median of ${rounds}, each timed for ${seconds} s, or ${Math.ceil(seconds)} s on HTTP`],
      ['Load average before', os.loadavg()[0]],
    ],
  )
}

function rival(best, ours) {
  if (!best) return ''
  if (best.contender === ours.contender) return `${best.contender}, plain case`
  return [best.contender, ...['autopipelining', 'tuned'].filter((option) => best[option])].join(', ')
}

/** `others` are the same rows for another build, if there is one. */
export function printVerdicts(rows, others, figures) {
  const head = ['Scenario', 'Measure', 'headgate', 'Compared with', 'Its figure', 'Ratio', 'Target', 'Aim']
  printTable(
    [...head, 'Result', ...(others ? ['Other build', 'Its ratio'] : [])],
    rows.map((row, index) => {
      const { measure, value, best, theirs, ratio, must, aim, result } = verdict(row, figures)
      const cells = [row.name, measure, value, rival(best, row.ours), theirs, ratio, must, aim, result]
      const other = others && verdict(others[index], figures)
      return other ? [...cells, other.value, other.ratio] : cells
    }),
  )
}

export function printRuns(figures) {
  const results = [...figures.values()]
  const columns = Object.keys(measures).filter((name) => results.some((result) => name in result))
  printTable(
    ['Contender', 'Work', ...columns.map((name) => measures[name].label)],
    results.map((result) => [result.run.contender, describe(result.run), ...columns.map((c) => result[c])]),
  )
}

/** The peers' scripts take microseconds, so their worst shows how long this machine can stall Redis. */
export function printLongestScript(results) {
  const scripted = results.filter((result) => result.longestScriptMs > 0)
  const ours = scripted.filter(({ run }) => run.contender === 'headgate' && !run.build)
  if (ours.length === 0) return
  const peers = scripted.filter(({ run }) => run.contender !== 'headgate')
  const worst = (among, measure) =>
    among
      .toSorted((a, b) => b[measure] - a[measure])
      .slice(0, 1)
      .map(({ run, [measure]: value }) => {
        const judged =
          among === ours ? [`≤ ${LONGEST_SCRIPT_MS}`, metOrMissed(value <= LONGEST_SCRIPT_MS)] : ['', '']
        return [run.contender, describe(run), measures[measure].label, value, ...judged]
      })
  console.log('## The longest script calls\n')
  printTable(
    ['Contender', 'Work', 'Measure', 'Worst of all', 'Target', 'Result'],
    [...worst(ours, 'longestScriptMs'), ...worst(ours, 'scriptP99Ms'), ...worst(peers, 'longestScriptMs')],
  )
}

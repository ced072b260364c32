#!/usr/bin/env node
import { mayHoldPassword, messageOf, printable } from '../base/errors.js'
import { type Flags, HELP, parseCommandLine, UsageError } from './arguments.js'
import { jsonText, type Report } from './report.js'

async function run(): Promise<void> {
  const { command, operands, flags } = parseCommandLine(process.argv.slice(2))
  if (command === undefined) {
    process.stdout.write(HELP)
    return
  }
  const report = await reportOf(command, operands, flags)
  process.stdout.write(`${flags.json ? jsonText(report.data) : report.lines.join('\n')}\n`)
  const notes = flags.json && !report.notesAddToData ? [] : (report.notes ?? [])
  for (const note of notes) process.stderr.write(`${printable(note)}\n`)
  if (report.failed) process.exitCode = 1
}

/** Each command loads only what it needs. */
async function reportOf(command: string, operands: string[], flags: Flags): Promise<Report> {
  if (command === 'doctor') return (await import('./doctor.js')).doctor(flags)
  if (command === 'replay') return (await import('./replay/command.js')).replay(operands, flags)
  if (command.startsWith('policy '))
    return (await import('./policy-commands.js')).policyCommand(command, operands, flags)
  return (await import('./client-commands.js')).clientCommand(command, operands, flags)
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // The reader, such as `head`, has seen enough.
  if (error.code !== 'EPIPE') throw error
})

run().catch((error: unknown) => {
  const isUsage = error instanceof UsageError
  // An error quotes an argument that is out of place, and that may be the URL.
  const message = process.argv
    .filter(mayHoldPassword)
    .reduce((text, url) => text.replaceAll(url, '***'), messageOf(error))
  process.stderr.write(`headgate: ${printable(message)}\n${isUsage ? "See 'headgate --help'.\n" : ''}`)
  process.exitCode = isUsage ? 2 : 1
})

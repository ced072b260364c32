// Writes the scripts in lua/ into a module, so that the package reads no file at run time.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'

const lua = new URL('../lua/', import.meta.url)

/**
 * Puts the value of each `local NAME = value` in the place of its name. Redis runs a script from the top on
 * every call, and a constant that is a local is an allocation each time, and a lookup at each use.
 */
function inlineConstants(source) {
  const constants = new Map()
  const inline = (code) =>
    code.replace(/"[^"]*"|'[^']*'|\b[A-Z][A-Z_]+\b/g, (word) => constants.get(word) ?? word)
  const rest = source.replace(/^local ([A-Z_, ]+) = (.*)\n/gm, (_, names, values) => {
    const written = values.split(', ')
    for (const [i, name] of names.split(', ').entries()) constants.set(name, `(${inline(written[i])})`)
    return ''
  })
  return inline(rest)
}

function read(name) {
  const source = readFileSync(new URL(name, lua), 'utf8')
    .replaceAll('\r', '')
    .replace(/^ *(--(?!@).*)?\n/gm, '')
  return inlineConstants(source.replace(/^ *--@include (\S+)\n/gm, (_, included) => read(included)))
}

// The other folders hold only parts that these include.
const scripts = ['', 'format-1/']
  .flatMap((folder) => readdirSync(new URL(`./${folder}`, lua)).map((name) => folder + name))
  .filter((name) => name.endsWith('.lua'))
  .map((name) => {
    const constant = name.slice(0, -4).replace(/[-/]/g, '_').toUpperCase()
    return `export const ${constant}: string = ${JSON.stringify(read(name))}\n`
  })

writeFileSync(new URL('../src/stores/redis/lua.generated.ts', import.meta.url), scripts.join(''))

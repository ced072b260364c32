// Writes the scripts in lua/ into a module, so that the package reads no file at run time.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'

const lua = new URL('../lua/', import.meta.url)

function read(name) {
  return readFileSync(new URL(name, lua), 'utf8')
    .replace(/^ *--@include (\S+)/gm, (_, included) => read(included))
    .replace(/^ *(--.*)?\r?\n/gm, '')
}

const constants = readdirSync(lua)
  .filter((name) => name.endsWith('.lua'))
  .map((name) => {
    const constant = name.slice(0, -4).replaceAll('-', '_').toUpperCase()
    return `export const ${constant}: string = ${JSON.stringify(read(name))}\n`
  })

writeFileSync(new URL('../src/store/redis/lua.generated.ts', import.meta.url), constants.join(''))

import { existsSync } from 'node:fs'
import { posix } from 'node:path'
import { expect, test } from 'vitest'
import { lineAt, pages } from './pages.js'

/** Inline links and images, link definitions, and HTML attributes. */
const TARGET = /(?<=\]\(|^\[[^\]\n]+\]: +|\b(?:href|src)=")[^\s)"]+/gm

/** As GitHub makes them from headings. A repeated one is numbered. */
function anchorsOf(prose: string) {
  const slugs = [...prose.matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  )
  return slugs.map((slug, i) => {
    const before = slugs.slice(0, i).filter((other) => other === slug).length
    return before > 0 ? `${slug}-${before}` : slug
  })
}

function resolves(from: string, target: string) {
  const [path, anchor] = decodeURI(target).split('#')
  const file = path ? posix.join(posix.dirname(from), path) : from
  const page = pages.find(({ name }) => name === file)
  return page && anchor ? anchorsOf(page.prose).includes(anchor) : existsSync(file)
}

test('every relative link in the manual leads to a file, and to a heading if it names one', () => {
  const links = pages.flatMap(({ name, prose }) =>
    [...prose.matchAll(TARGET)]
      .filter(([target]) => !/^[a-z]+:/.test(target))
      .map(({ 0: target, index }) => ({ name, target, line: lineAt(prose, index) })),
  )
  expect(links.length).toBeGreaterThan(0)
  const broken = links.filter(({ name, target }) => !resolves(name, target))
  expect(broken.map(({ name, line, target }) => `${name}:${line}: ${target}`)).toEqual([])
})

test('the index of the manual lists every page', () => {
  const index = pages.find(({ name }) => name === 'docs/README.md')
  const listed = [index.name, ...index.prose.match(TARGET).map((target) => posix.join('docs', target))]
  const unlisted = pages.filter(({ name }) => name.startsWith('docs/') && !listed.includes(name))
  expect(unlisted.map(({ name }) => name)).toEqual([])
})

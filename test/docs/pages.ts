import { existsSync, readdirSync, readFileSync } from 'node:fs'

const inDocs = readdirSync('docs', { recursive: true, encoding: 'utf8' })
const names = ['README.md', 'CHANGELOG.md', ...inDocs.map((name) => `docs/${name.replaceAll('\\', '/')}`)]

const FENCE = /^( *)```(\w*).*\n([\s\S]*?)^\1```$/gm

export const lineAt = (text: string, index: number) => text.slice(0, index).split('\n').length

/** Every page of the manual: its blocks of code, and its prose with each line where it was. */
export const pages = names
  .filter((name) => name.endsWith('.md') && existsSync(name))
  .map((name) => {
    const text = readFileSync(name, 'utf8').replaceAll('\r\n', '\n')
    const blocks = [...text.matchAll(FENCE)].map(({ 2: language, 3: code, index }) => ({
      language,
      code,
      fenceLine: lineAt(text, index),
    }))
    return { name, blocks, prose: text.replace(FENCE, (block) => block.replace(/.+/g, '')) }
  })

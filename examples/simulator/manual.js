import { readdirSync, readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { Marked } from 'marked'
import { gfmHeadingId } from 'marked-gfm-heading-id'

const root = new URL('../../', import.meta.url)
const htmlName = (path) => path.replace(/\.md(?=#|$)/, '.html')

const markdown = new Marked(gfmHeadingId(), {
  renderer: {
    // Only the pages are published. A link to another file of the repository becomes plain text.
    link({ href, tokens }) {
      const text = this.parser.parseInline(tokens)
      return /^(https:|#)|\.md(#|$)/.test(href) ? `<a href="${htmlName(href)}">${text}</a>` : text
    },
    image: () => '',
  },
})

/** The manual as web pages, so that the simulator can link to it on any host. Returns [file name, text] pairs. */
export function renderManual() {
  const inDocs = readdirSync(new URL('docs', root), { recursive: true })
  const paths = ['README.md', 'CHANGELOG.md', ...inDocs.map((name) => `docs/${name.replaceAll('\\', '/')}`)]
  return paths.filter((path) => path.endsWith('.md')).map((path) => [htmlName(path), renderPage(path)])
}

function renderPage(path) {
  const body = markdown.parse(readFileSync(new URL(path, root), 'utf8'))
  const title = body.match(/<h1.*?>(.*)<\/h1>/)?.[1].replace(/<.*?>/g, '') ?? path
  const up = posix.relative(posix.dirname(path), '.') || '.'
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>${title}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="${up}/manual.css">
<nav><a href="${up}/docs/README.html">Manual</a> <a href="${up}/index.html">Simulator</a></nav>
<main>${body}</main>
</html>
`
}

// Preloaded, it prints every script that V8 parses, whether it was imported or required.
const session = new (require('node:inspector').Session)()
session.connect()
session.on('Debugger.scriptParsed', ({ params: { url } }) => {
  if (url.includes('node_modules')) console.log(`loaded ${url}`)
})
session.post('Debugger.enable')

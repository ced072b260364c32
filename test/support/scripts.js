/**
 * Hands each script call of an ioredis client to `intercept(call, send)`, whose result is the reply.
 * A call is `{ name, script, keys, args }`: the name is 'eval', or 'evalsha' with a digest for the script.
 */
export function interceptScripts(client, intercept) {
  const sendCommand = client.sendCommand.bind(client)
  // ioredis sends these again after a reconnect.
  const sent = new WeakSet()
  client.sendCommand = (command, ...more) => {
    if (!/^eval(sha)?$/.test(command.name) || sent.has(command) || more[0])
      return sendCommand(command, ...more)
    const [script, keyCount, ...rest] = command.args
    const call = { name: command.name, script, keys: rest.slice(0, keyCount), args: rest.slice(keyCount) }
    return intercept(call, ({ name, script, keys, args }) => {
      const { replyEncoding } = command
      const changed = new command.constructor(name, [script, keys.length, keys, args], { replyEncoding })
      sent.add(changed)
      return sendCommand(changed)
    })
  }
}

import { expect, inject, test } from 'vitest'
import { install, locked, typeErrors } from '../package/consumer.js'

test('apps type-check with Koa 3, whose types come from @types/koa', async () => {
  const others = ['@types/node', '@types/koa', 'hono', '@nestjs/common', '@nestjs/core'].map((name) =>
    locked(name),
  )
  const folder = await install(inject('packed').tarball, locked('koa3', 'koa', 'test/runtimes'), ...others)
  expect(await typeErrors(folder, 'nodenext', 'others', '--experimentalDecorators')).toBe('')
})

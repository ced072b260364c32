// Rules that are counted in different places are charged apart. If one denies, the others give their charge back.
import { describe, expect, test } from 'vitest'
import { STORES, useStores } from './support/stores.js'

const world = useStores()

const remainingByRule = ({ rules }) =>
  Object.fromEntries(rules.map(({ rule, remaining }) => [rule, remaining]))

describe.each(STORES)('on %s', (store) => {
  test.each([
    ['local', 'shared'],
    ['split', 'shared'],
    ['leased', 'shared'],
    ['shared', 'leased'],
  ])('a %s rule reports its charge as given back when a %s rule denies', async (wideScope, tightScope) => {
    const limiter = world.limiter(store, {
      rules: {
        wide: { by: 'user', limit: 100, window: '1h', scope: wideScope },
        tight: { by: 'user', limit: 5, window: '1h', scope: tightScope },
      },
    })
    const ann = { user: 'ann' }
    expect(remainingByRule(await limiter.consume(ann, { cost: 3 }))).toEqual({ wide: 97, tight: 2 })
    const denied = await limiter.consume(ann, { cost: 3 })
    expect(denied).toMatchObject({ allowed: false, rule: 'tight' })
    expect(remainingByRule(denied)).toEqual({ wide: 97, tight: 2 })
    expect(remainingByRule(await limiter.consume(ann, { cost: 2 }))).toEqual({ wide: 95, tight: 0 })
  })
})

import { setTimeout as sleep } from 'node:timers/promises'
import { ApolloDriver } from '@nestjs/apollo'
import { UnauthorizedException, UseGuards } from '@nestjs/common'
import { Args, GraphQLModule, Mutation, Query, ResolveField, Resolver } from '@nestjs/graphql'
import { describe, expect, test } from 'vitest'
import { RateLimit } from '../../src/nest.js'
import { hourly, limitHeaders, remaining, useStores } from '../support/apps.js'
import { until } from '../support/until.js'
import { AuthGuard, as, byAddressAndUser, start } from './app.js'

const storeOptions = useStores()
const held = []
const argument = (name) => (_req, context) => context.getArgByIndex(1)[name]

const typeDefs = `
  type Report { title: String, chart: String }
  type Query { reports(first: Int!): [Report], slow: Int }
  type Mutation { login(account: String!, password: String!): Boolean }`

@Resolver('Report')
class Reports {
  @Query('reports')
  @UseGuards(AuthGuard)
  @RateLimit({ cost: argument('first') })
  list(@Args('first') first) {
    return Array(first).fill({})
  }

  @ResolveField()
  title() {
    return 'a title'
  }

  @Query()
  slow() {
    return new Promise((resolve, reject) => held.push({ resolve, reject }))
  }

  @Mutation()
  @RateLimit({ rules: { login: hourly(2, { by: argument('account'), count: 'failures' }) } })
  login(@Args('password') password) {
    if (password !== 'right') throw new UnauthorizedException()
    return true
  }
}

@Resolver('Report')
class Charts {
  @ResolveField()
  @RateLimit({ rules: { charts: hourly(2) } })
  chart() {
    return 'a chart'
  }
}

async function serve(options, providers = [Reports], fieldResolverEnhancers = ['guards', 'interceptors']) {
  const graphql = GraphQLModule.forRoot({
    driver: ApolloDriver,
    typeDefs,
    fieldResolverEnhancers,
    includeStacktraceInErrorResponses: false,
  })
  const app = await start('Nest on Express', options, { imports: [graphql], providers })
  return (query, user = 'ada') =>
    app.send(
      'POST /graphql',
      { 'content-type': 'application/json', ...as(user) },
      { body: JSON.stringify({ query }) },
    )
}

const codeOf = ({ body }) => body.errors?.[0].extensions.code

test("a resolver's cost comes from its arguments, and is charged to the user; fields are free", async () => {
  const ask = await serve({ ...storeOptions('on Redis'), ...byAddressAndUser(100, 10) })
  expect(remaining(await ask('{ reports(first: 7) { title } }'))).toBe(3)
  const { body, headers } = await ask('{ reports(first: 4) { title } }')
  expect(body).toMatchObject({
    data: { reports: null },
    errors: [{ message: 'Rate limit exceeded.', extensions: { code: 'RATE_LIMITED', rule: 'perUser' } }],
  })
  expect(body.errors[0].extensions.retryAfter).toBe(Number(headers['retry-after']))
  expect(remaining(await ask('{ reports(first: 4) { title } }', 'bob'))).toBe(6)
})

describe('`exempt`', () => {
  @Resolver('Report')
  class Guarded {
    @Query()
    @UseGuards(AuthGuard)
    reports() {
      return []
    }

    @Query()
    @UseGuards({ canActivate: () => sleep(20, true) })
    slow() {
      return 1
    }
  }
  const serveExempting = (exempt) => serve({ ...byAddressAndUser(100, 10), exempt: [exempt] }, [Guarded])

  test('takes the quota headers from a caller who turns out to be exempt after the guards', async () => {
    const ask = await serveExempting({ user: 'ada' })
    const query = '{ reports(first: 1) { title } }'
    const response = await ask(query)
    expect(response.body).toEqual({ data: { reports: [] } })
    expect(limitHeaders(response)).toEqual({})
    expect(remaining(await ask(query, 'bob'))).toBe(9)
  })

  test('for one resolver leaves the headers of another in the same query', async () => {
    const ask = await serveExempting({ endpoint: 'Query.slow' })
    const response = await ask('{ reports(first: 1) { title } slow }')
    expect(response.body).toEqual({ data: { reports: [], slow: 1 } })
    expect(remaining(response)).toBe(9)
  })
})

test('aliases are charged one by one, so a query cannot carry many guesses', async () => {
  const ask = await serve(hourly(100))
  const login = (password) => `login(account: "ada", password: "${password}")`
  const { body } = await ask(
    `mutation { ${['right', 'right', 'a', 'b', 'c'].map((guess, i) => `try${i}: ${login(guess)}`)} }`,
  )
  expect(body.data).toMatchObject({ try0: true, try1: true })
  expect(body.errors.map(({ extensions }) => extensions.code)).toEqual([
    'UNAUTHENTICATED',
    'UNAUTHENTICATED',
    'RATE_LIMITED',
  ])
})

test("after failures that a guard turned away, the wait is the lockout's", async () => {
  const ask = await serve({ rules: { guesses: hourly(2, { count: 'failures', blockFor: '2h' }) } })
  const errors = []
  for (const user of ['ada', '?', '?', 'ada'])
    errors.push((await ask('{ reports(first: 1) { title } }', user)).body.errors?.[0].extensions)
  expect(errors).toMatchObject([
    undefined,
    { code: 'UNAUTHENTICATED' },
    { code: 'UNAUTHENTICATED' },
    { code: 'RATE_LIMITED', retryAfter: 7200 },
  ])
})

test.each(['resolve', 'reject'])(
  '`routes` names a resolver, whose slot is held until it can %s',
  async (end) => {
    const routes = { 'Query.slow': { limit: 1, window: '1m', algorithm: 'concurrency' } }
    const ask = await serve(hourly(100, { routes }))
    for (let round = 0; round < 2; round++) {
      const first = ask('{ slow }')
      await until(() => held.length > 0)
      expect(codeOf(await ask('{ slow }'))).toBe('RATE_LIMITED')
      held.pop()[end](end === 'resolve' ? 1 : new Error('failed'))
      await first
    }
  },
)

test('a field with @RateLimit is charged for each item', async () => {
  const ask = await serve(hourly(100), [Reports, Charts])
  const { body } = await ask('{ reports(first: 3) { chart } }')
  expect(body.data.reports.map(({ chart }) => chart)).toEqual(['a chart', 'a chart', null])
})

test('@RateLimit on a field is refused if Nest would not run it', async () => {
  await expect(serve({}, [Reports, Charts], [])).rejects.toThrow(/Report\.chart.*fieldResolverEnhancers/)
})

describe.each(['a factory', 'a value'])('a resolver from %s', (source) => {
  @Resolver('Report')
  class Provided {
    @Query()
    @UseGuards(new AuthGuard())
    reports() {
      return []
    }
  }
  const how = source === 'a value' ? { useValue: new Provided() } : { useFactory: async () => new Provided() }
  const providers = [{ provide: 'reports', ...how }]
  const query = '{ reports(first: 1) { title } }'

  test('holds no slot after a call that succeeds, or that a guard turns away', async () => {
    const ask = await serve({ limit: 1, window: '1m', algorithm: 'concurrency' }, providers)
    const codes = []
    for (const user of ['ada', 'ada', '?', 'ada']) codes.push(codeOf(await ask(query, user)))
    expect(codes).toEqual([undefined, undefined, 'UNAUTHENTICATED', undefined])
  })

  test('is counted by the user that its guard finds', async () => {
    const ask = await serve(byAddressAndUser(100, 1), providers)
    const codes = []
    for (const user of ['ada', 'bob', 'ada']) codes.push(codeOf(await ask(query, user)))
    expect(codes).toEqual([undefined, undefined, 'RATE_LIMITED'])
  })
})

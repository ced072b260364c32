// Who makes each call. Keys are built afresh every time, as they are when they come off the wire.
import { hash } from 'node:crypto'
import { routePath, routePattern } from './routes.js'

export const ipv4 = (client) => `10.${(client >> 16) & 255}.${(client >> 8) & 255}.${client & 255}`
const ipv6 = (client) =>
  `2001:db8:${(client >> 16).toString(16)}:${(client & 0xffff).toString(16)}:8a2e:370:7334:1`

const uuidHalves = []

/** Worked out once for each client, and joined afresh. */
function uuid(client) {
  uuidHalves[client] ??= hash('md5', String(client))
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3 -$4-')
    .split(' ')
  return uuidHalves[client][0] + uuidHalves[client][1]
}

export const userOf = (client) => `user-${client}`

const padding = 'x'.repeat(500)
const userMakers = { uuid, long: (client) => padding + client }

const ZONES = Intl.supportedValuesOf('timeZone')

const attributeMakers = ({ keyShape, routes, limit }) => ({
  // As from a database: no two customers have the same quota or began at the same time, over six years.
  quota: (client) => limit + client,
  billedSince: (client) => new Date(Date.UTC(2020, 0, 15) + client * 1_893_451),
  zone: (client) => ZONES[client % ZONES.length],
  ip: keyShape === 'ipv6' ? ipv6 : ipv4,
  user: userMakers[keyShape] ?? userOf,
  tenant: (client) => `org-${client}`,
  endpoint: (client) => `GET ${routePattern(client % routes)}`,
})

/** The clients take turns. */
export const clientAt = ({ keys, callsEach }, call) =>
  callsEach ? (call % keys) + keys * Math.floor(call / (keys * callsEach)) : call % keys

export function callsPerClient(run, calls) {
  const counts = []
  for (let call = 0; call < calls; call++) {
    const client = clientAt(run, call)
    counts[client] = (counts[client] ?? 0) + 1
  }
  return counts
}

export function subjectMaker(run) {
  const makers = attributeMakers(run)
  if (!run.attributes) return makers[run.by[0]]
  return (client) => {
    const subject = {}
    for (const name of run.attributes) subject[name] = makers[name](client)
    return subject
  }
}

export function requestOf(run, client) {
  const { ip, user, tenant } = attributeMakers(run)
  return {
    path: routePath(client % run.routes),
    headers: { 'x-forwarded-for': ip(client), 'x-user': user(client), 'x-tenant': tenant(client) },
  }
}

/** How every contender reads an attribute from such a request. */
export const readers = {
  ip: (request) => request.ip,
  user: (request) => request.headers['x-user'],
  tenant: (request) => request.headers['x-tenant'],
}

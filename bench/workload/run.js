// A run is plain data: a `driver`, a `contender`, and whatever differs from the defaults below.

import { fileURLToPath } from 'node:url'

const defaults = {
  /** The dist folder that headgate is loaded from. */
  build: fileURLToPath(new URL('../../dist', import.meta.url)),

  /** 'redis', 'cluster', 'node-redis', 'delayed' (Redis, 1 ms away), 'replicated' or 'process'. */
  store: 'redis',
  autopipelining: false,

  /** 'consume', 'lockout', 'block', 'settle', 'concurrency' or 'acquire'. */
  job: 'consume',
  algorithm: undefined,
  scope: undefined,
  /** One rule for each of these attributes. */
  by: ['user'],
  // Out of reach, so that every call goes to the store; and slow to refill, so that a bucket's key lasts.
  limit: 100_000,
  windowSeconds: 86_400,
  /** What the policy holds besides its rules: any of 'overrides', 'ranges', 'routes' and 'plans'. */
  policy: [],
  monitored: false,
  /** Turns on a peer's option for this work, where that is not its default. */
  tuned: false,

  keys: 10_000,
  /** Each client is replaced by a new one after this many calls. */
  callsEach: undefined,
  /** 'ipv6', 'uuid' or 'long'. */
  keyShape: undefined,
  /** Attributes that a direct call passes, as an object. Unset: the key of the one rule, as a string. */
  attributes: undefined,

  inFlight: 256,
  /** How many limiters share the calls, each with a connection of its own. */
  fleet: 1,
  /** The mean pause between the calls of one loop, once it is warm. */
  pauseMs: 0,
  warmUpSeconds: 1,
  /** The warm-up goes on until it has made this many calls. */
  prefill: 0,
  leastSeconds: 0,
  /** For a long warm-up: its rounds are timed one after another, in one process. */
  warmsUpOnce: false,
  /** Also reports what each client takes in Redis at the end. */
  weighed: false,

  framework: undefined,
  /** headgate's `hook` on Fastify. */
  hook: undefined,
  connections: 64,
  /** Paces wrk. Unset: flat out. */
  perSecond: undefined,
  routes: 1,
  asyncIdentify: false,

  /** Node's arguments, for the `command` driver. */
  args: undefined,
  /** The length of the log, for the `replay` driver. */
  lines: undefined,
}

/** What the `settle` job reserves, and what the work then turns out to cost. */
export const RESERVED_COST = 10
export const SETTLED_COST = 4
export const LOCKOUT_SECONDS = 900

export const withDefaults = (run) => ({ ...defaults, ...run })

/** In words, how a run differs from the defaults. */
export function describe(run) {
  const words = Object.keys(defaults)
    .filter((name) => name in run && String(run[name]) !== String(defaults[name]))
    .map((name) => (run[name] === true ? name : `${name} ${[run[name]].flat().join(' ')}`))
  return words.join(', ') || 'defaults'
}

/** Scenarios that name the same run share its figures. */
export const identity = (run) => `${run.driver} ${run.contender} ${describe(run)}`

import { messageOf } from '../../base/errors.js'

const FIXES: readonly [RegExp, string][] = [
  [/\bOOM\b/, 'Redis is out of memory: raise maxmemory, or set maxmemory-policy to volatile-ttl'],
  [/READONLY/, 'this is a read-only replica: connect to the master, or go through Sentinel'],
  [/WRONGPASS|NOAUTH|invalid password|AUTH/, 'check the user name and password'],
  [
    /NOPERM|permission|can't (run|access)/,
    'grant the ACL +@read +@write +@scripting +time on the keys of the prefix',
  ],
  [/MISCONF/, 'Redis cannot save to disk: fix that, or turn persistence off'],
  [/NOREPLICAS/, 'too few replicas are in step: bring them back, or lower min-replicas-to-write'],
  [/LOADING|TRYAGAIN/, 'Redis is loading or moving its keys, and will answer when it has finished'],
  [/\bBUSY\b/, 'a slow script holds Redis: end it with SCRIPT KILL'],
  [/CLUSTERDOWN/, 'a slot has no master: bring it back, and set cluster-require-full-coverage to no'],
  [/MOVED|CROSSSLOT/, 'this is a Redis Cluster: pass a Cluster client as `redis`'],
  [/no reply within/, 'Redis is frozen or out of reach; if it is only far away, raise `timeout`'],
]

/** What went wrong with Redis, and how to fix it. */
export function explain(cause: unknown): string {
  const message = messageOf(cause)
  const fix =
    FIXES.find(([pattern]) => pattern.test(message))?.[1] ?? 'check that Redis is running at that address'
  return `${message} (${fix})`
}

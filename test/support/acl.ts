import { readFileSync } from 'node:fs'

const page = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8')

/** The commands that the manual gives: one for any server, and one more for Cluster. */
export const documentedAcl = page.match(/^ACL SETUSER .*$/gm).map((line) => line.split(' '))

import { hash } from 'node:crypto'

/** SHA-256, in characters that are safe in a key. */
export function digest(text: string): string {
  return hash('sha256', text, 'base64url')
}

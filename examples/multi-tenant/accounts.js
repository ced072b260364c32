// Stands in for your authentication: the caller's account, by the `x-api-key` header.
const accounts = new Map([
  ['acme-1', { id: 'acme-1', tenant: 'acme', plan: 'free' }],
  ['acme-2', { id: 'acme-2', tenant: 'acme', plan: 'free' }],
  ['globex-1', { id: 'globex-1', tenant: 'globex', plan: 'pro' }],
  ['initech-1', { id: 'initech-1', tenant: 'initech', plan: 'free' }],
])

export const authenticate = (headers) => accounts.get(headers['x-api-key'])

export const unauthorized = { error: `Send one of these as x-api-key: ${[...accounts.keys()].join(', ')}` }

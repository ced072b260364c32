// The libraries that many apps never need, each loaded at its first use.
// CommonJS, because `require` is the one way to load a package on demand and at once that works in Node,
// in Jest and after bundling. The build keeps this a file of its own.

/** @returns {typeof import('luxon')} */
exports.luxon = () => require('luxon')

/** @returns {typeof import('ipaddr.js')} */
exports.ipaddr = () => require('ipaddr.js')

/** @returns {typeof import('@fastify/proxy-addr')} */
exports.proxyAddr = () => require('@fastify/proxy-addr')

/** @type {(key: string) => number} */
exports.slotOf = (key) => require('cluster-key-slot')(key)

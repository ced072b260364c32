// CommonJS, because `require` is the one way to load a package on demand and at once that works in Node,
// in Jest and after bundling. The build keeps this a file of its own.

/** @returns {typeof import('luxon')} */
module.exports = () => require('luxon')

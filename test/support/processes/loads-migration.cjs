// Decides one request, and tells whether that loaded the migration from format 1.
const { createLimiter } = require('../../../dist/cjs/index.js')

createLimiter({ ...JSON.parse(process.argv[2]), timeout: '10s' })
  .consume({ key: 'ann' })
  .then(() =>
    process.send(Object.values(require.cache).some(({ exports }) => Object.hasOwn(exports, 'Migration'))),
  )

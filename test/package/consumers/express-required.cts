import express = require('express')
import rateLimit = require('headgate/express')

const options: rateLimit.RateLimitOptions = { by: (req) => req.hostname }
express().use(rateLimit(options), rateLimit.rateLimit(options), rateLimit.default(options))

// @ts-expect-error
rateLimit({ max: 5 })

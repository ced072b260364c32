-- Standard input: the requests to send, as they go on the wire.
-- Argument, optional: the mean pause in ms between one connection's requests.
-- The last line of output is the result, as JSON.
local ffi = require('ffi')
ffi.cdef('int usleep(unsigned int)')

-- Node accepts one connection per turn of its event loop, so under load the last of 64 waits over 100 ms
-- and sets the p99. Nothing is sent until it has had this long to accept them all.
local ACCEPT_MS = 30

local requests, sent = {}, 0

function init(args)
  for text in io.read('*a'):gmatch('.-\r\n\r\n') do
    requests[#requests + 1] = text
  end
  local pauseMs = tonumber(args[1])
  -- wrk sets a timer for every request if `delay` exists at all.
  if pauseMs then
    delay = function() return math.random(0, 2 * pauseMs) end
  end
end

function request()
  sent = sent + 1
  -- The first call comes before any connection, to check the script.
  if sent == 2 then ffi.C.usleep(ACCEPT_MS * 1000) end
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"count":%d,"elapsedMs":%f,"p50Ms":%f,"p99Ms":%f,"refused":%d,"failed":%d}',
    summary.requests,
    summary.duration / 1000 - ACCEPT_MS,
    latency:percentile(50) / 1000,
    latency:percentile(99) / 1000,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout
  ))
end

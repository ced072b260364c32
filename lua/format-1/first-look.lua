-- Reads the status and takes a scan's first step, so that a Redis without format 1 gets one call for both.
--
-- KEYS     those of status.lua; then that of scan.lua
-- ARGV     those of scan.lua
-- Returns  the status; then what scan.lua returns
local function runStatus(KEYS, ARGV)
  --@include format-1/status.lua
end
local function runScan(KEYS)
  --@include scan.lua
end

local reply = runScan({ KEYS[3] })
table.insert(reply, 1, runStatus(KEYS, { 'read' })[1])
return reply

-- Reads the status and takes a scan's first step, so that a Redis without format 1 gets one call for both.
--
-- KEYS     those of status.lua; then that of scan.lua
-- ARGV     those of scan.lua
-- Returns  the status; then what scan.lua returns
local function status(KEYS, ARGV)
  --@include format-1/status.lua
end
local function scan(KEYS)
  --@include scan.lua
end

local reply = scan({ KEYS[3] })
table.insert(reply, 1, status(KEYS, { 'read' })[1])
return reply

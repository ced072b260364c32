-- Goes through the checks of a batch, and leaves their outcomes in `reply`. It writes each key once, when everything
-- is decided.

-- A check's `index` is its place in `outcomes`, which start after the reply's header.
local FIRST = 2
local outcomes = withRoomFor(checkCount + 1)
outcomes[1] = pack(REPLY_HEADER, serial, now)
local byte = string.byte

--@if UNROLLED
--@include decide/like-requests.lua
--@else
--@include decide/any-requests.lua
--@end

local reply = table.concat(outcomes)
saveReceipt(reply)
for slot = 1, lastLock do
  local dropAt = drops[slot]
  if dropAt then
    write(slot, values[slot], dropAt)
  end
end

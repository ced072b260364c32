-- Goes through the checks of a batch, and leaves their outcomes in `reply`. It writes each key once, when everything
-- is decided.

-- After the reply's header, `outcomes` has one for each check; or under UNROLLED, those of each request together.
local FIRST = 2
local lastIndex = 1 + checkCount / CHECK_COUNT
local outcomes = withRoomFor(lastIndex)
outcomes[1] = pack(REPLY_HEADER, serial, now)
local byte = string.byte

--@if ALIKE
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

-- Decides a request that has its batch to itself, and leaves its outcomes in `reply`. The tables and the loop of
-- decide/batch.lua would be a tenth of its time.

--@each
local verdictNTH, generationNTH, usedNTH, remainingNTH, resetMsNTH, idNTH, waitMsNTH
--@again
local form = TINY_FORM

--@include decide/request.lua

local reply
if form == TINY_FORM then
  reply = pack(TINY_REPLY, serial, now
    --@each
    , verdictNTH, generationNTH, usedNTH, resetMsNTH
    --@again
  )
elseif form == SHORT_FORM then
  reply = pack(SHORT_REPLY, serial, now
    --@each
    , verdictNTH + SHORT_FORM, generationNTH, usedNTH, resetMsNTH, idNTH
    --@again
  )
else
  reply = pack(LONG_REPLY, serial, now
    --@each
    , verdictNTH + LONG_FORM, generationNTH, usedNTH, resetMsNTH, idNTH, waitMsNTH, remainingNTH
    --@again
  )
end
saveReceipt(reply)

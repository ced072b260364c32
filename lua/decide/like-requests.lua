-- Decides a batch whose requests differ only in their keys, as under the rules of one route. They need not say what
-- they are, which spares a batch with three rules a sixth of its time.

local operation = byte(batch, BATCH_HEADER_SIZE + 1)

--@if UNROLLED
local
  --@each
  windowFieldNTH, limitFieldNTH, costNTH,
  --@again
  _ = unpack(NARROW_REQUEST, batch, firstTerms)

for index = FIRST, lastIndex do
  local before = (index - FIRST) * CHECK_COUNT
  --@if REPEATS
  local
    --@each
    slotNTH,
    --@again
    _ = byte(batch, BATCH_HEADER_SIZE + 2 + before, BATCH_HEADER_SIZE + 1 + CHECK_COUNT + before)
  --@end
  --@each
  slotNTH = RECEIPT + 1 + slotNTH --@if REPEATS
  local slotNTH = RECEIPT + NTH + before --@if not REPEATS
  --@again
  --@include decide/request.lua
  outcomes[index] = reply
end
--@else
local termsNumber, from = 0, firstTerms
--@include decide/read-terms.lua

for index = FIRST, lastIndex do
  local slot = RECEIPT + 1 + byte(batch, BATCH_HEADER_SIZE + 2 - FIRST + index) --@if REPEATS
  local slot = RECEIPT + 1 - FIRST + index --@if not REPEATS
  --@include decide/check.lua
  --@include decide/outcome.lua
end
--@end

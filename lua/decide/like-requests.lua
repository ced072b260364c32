-- Decides a batch whose requests differ only in their keys, as under one route's rules. They need not say what they
-- are, which spares a batch with three rules a tenth of its time.

local operation = byte(batch, BATCH_HEADER_SIZE + 1)
--@if not WIDE_TERMS
local
  --@each
  windowFieldNTH, limitFieldNTH, costNTH,
  --@again
  _ = unpack(NARROW_REQUEST, batch, firstTerms)
--@end
--@if not SEVERAL
--@each
local termsNumber, from = 0, firstTerms
--@include decide/read-terms.lua
--@again
--@end

for before = 0, checkCount - 1, CHECK_COUNT do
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
end

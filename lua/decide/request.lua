-- Goes through the checks of a lone request, and leaves their outcomes in `reply`. The tables and the loop of
-- decide/batch.lua would be a tenth of its time, so each part marked @each is repeated for every check instead, with
-- NTH as its number. With several checks there are no locks, sets or repeated keys: see `goesAlone` in
-- src/stores/redis/encoder.ts.

--@each
local verdictNTH, generationNTH, usedNTH, remainingNTH, resetMsNTH, idNTH, waitMsNTH
local valueNTH, dropAtNTH --@if SEVERAL
--@again
local allShort = true

--@if SEVERAL
-- If one check denies, nothing is written, and all go round again without charging.
local passes = true
repeat
--@end
  --@each
  do
    local slot, from = RECEIPT + NTH, REQUEST_HEADER_SIZE + 1 + (NTH - 1) * TERMS_SIZE
    local lockSlot, termsNumber = lastLock, 0 --@if LOCKS
    set = keys[lastLock + 1] --@if SETS
    valueNTH = nil --@if SEVERAL
    --@include decide/read-terms.lua
    --@include decide/check.lua
    verdictNTH = verdict
    generationNTH = generation
    usedNTH = used
    remainingNTH = remaining
    resetMsNTH = resetMs
    idNTH = id
    waitMsNTH = waitMs
    if form > SHORT_FORM then allShort = false end
  end
  --@again
--@if SEVERAL
  local isDecided = passes or operation < CHARGES
  operation = operation % CHARGES
until isDecided
--@end

local reply
if allShort then
  reply = pack(SHORT_REPLY, serial, now
    --@each
    , verdictNTH + SHORT_FORM, generationNTH, usedNTH, resetMsNTH, idNTH
    --@again
  )
else
  reply = pack(LONG_REPLY, serial, now
    --@each
    , verdictNTH + LONG_FORM, generationNTH, usedNTH, resetMsNTH, idNTH, remainingNTH, waitMsNTH
    --@again
  )
end
saveReceipt(reply)
--@if SEVERAL
--@each
if valueNTH then
  write(keys[RECEIPT + NTH], valueNTH, dropAtNTH)
end
--@again
--@end

-- Decides the checks of one request, and leaves their outcomes in `reply`: for a lone request, after the header. The
-- tables and the loop of decide/any-requests.lua would be a tenth of its time, so each part marked @each is repeated
-- for every check instead, with NTH as its number. With several checks there are no locks or sets, and no key comes up
-- twice in a request: see `goesAlone` and `mayBeAlike` in src/stores/redis/encoder.ts, and `areAlike` in check-list.ts.

--@each
local verdictNTH, generationNTH, usedNTH, remainingNTH, resetMsNTH, idNTH, waitMsNTH
local valueNTH, dropAtNTH --@if SEVERAL
--@again
local form = TINY_FORM

--@if SEVERAL
-- If one check denies, nothing is kept, and all go round again without charging.
local passes, operation = true, operation
repeat
--@end
  --@each
  do
    local slot = slotNTH --@alias --@if BATCH
    local slot = RECEIPT + NTH --@alias --@if not BATCH
    local termsNumber = NTH - 1 --@alias
    local from = firstTerms + termsNumber * TERMS_SIZE --@alias
    local verdict = verdictNTH --@alias
    local used = usedNTH --@alias
    local remaining = remainingNTH --@alias
    local resetMs = resetMsNTH --@alias
    local id = idNTH --@alias
    local waitMs = waitMsNTH --@alias
    local lockSlot = lastLock --@if LOCKS
    set = keys[lastLock + 1] --@if SETS
    --@include decide/read-terms.lua
    --@include decide/check.lua
    --@include decide/outcome.lua
    generationNTH = generation
  end
  --@again
--@if SEVERAL
  local isDecided = passes or operation < CHARGES
  operation = operation % CHARGES
until isDecided

if passes then
  --@each
  if valueNTH then
    keep(slotNTH, valueNTH, dropAtNTH) --@if BATCH
    keep(RECEIPT + NTH, valueNTH, dropAtNTH) --@if not BATCH
  end
  --@again
end
--@end

local reply
if form == TINY_FORM then
  reply = pack(TINY_REPLY
    , serial, now --@if not BATCH
    --@each
    , verdictNTH, generationNTH, usedNTH, resetMsNTH
    --@again
  )
elseif form == SHORT_FORM then
  reply = pack(SHORT_REPLY
    , serial, now --@if not BATCH
    --@each
    , verdictNTH + SHORT_FORM, generationNTH, usedNTH, resetMsNTH, idNTH
    --@again
  )
else
  reply = pack(LONG_REPLY
    , serial, now --@if not BATCH
    --@each
    , verdictNTH + LONG_FORM, generationNTH, usedNTH, resetMsNTH, idNTH, waitMsNTH, remainingNTH
    --@again
  )
end

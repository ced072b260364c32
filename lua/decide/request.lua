-- Decides the checks of one request, for decide/lone-request.lua and decide/like-requests.lua. Each part marked @each
-- is repeated for every check, with NTH as its number. With several checks there are no locks or sets, and no key comes
-- up twice: see `goesAlone` and `mayUnroll` in src/stores/redis/encoder.ts.

--@if SEVERAL
--@each
local valueNTH, dropAtNTH
--@again
-- If one check denies, nothing is kept, and all go round again without charging.
local passes, operation = true, operation
repeat
--@end
  --@each
  do
    --@if BATCH
    local slot = slotNTH --@alias
    local index = FIRST - 1 + NTH + before --@alias
    --@else
    local slot = RECEIPT + NTH --@alias
    local verdict = verdictNTH --@alias
    local used = usedNTH --@alias
    local remaining = remainingNTH --@alias
    local resetMs = resetMsNTH --@alias
    local id = idNTH --@alias
    local waitMs = waitMsNTH --@alias
    local lockSlot = lastLock --@if LOCKS
    set = keys[lastLock + 1] --@if SETS
    --@end
    --@if SEVERAL or not BATCH
    local termsNumber = NTH - 1 --@alias
    local from = firstTerms + termsNumber * TERMS_SIZE --@alias
    --@include decide/read-terms.lua
    --@end
    --@include decide/check.lua
    --@include decide/outcome.lua
    generationNTH = generation --@if not BATCH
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

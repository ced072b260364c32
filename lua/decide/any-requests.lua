-- Decides the checks of any batch in one loop. Each check says what it is: see CHECK_SIZE in layouts.ts.

local knownTerms = -1
--@if SEVERAL
-- The checks of a request are charged as they come. If a later one denies, that is undone, and the earlier ones go
-- round again without charging. `last` is the request's last check during such a second round.
local first, last, passes = FIRST, nil, true
-- A write to a set cannot be undone, so a check with one only looks until its request has passed.
local putOff = false
-- For decide/read-terms.lua, by the number of the terms.
local unpacked = { nil, nil, nil, nil }

local index = FIRST
while index <= lastIndex do
--@else
for index = FIRST, lastIndex do
--@end
  local from = BATCH_HEADER_SIZE + 1 - FIRST * CHECK_SIZE + index * CHECK_SIZE
  --@if LOCKS or SETS
  local endsRequest, operation, termsNumber, slot, lockSlot, setSlot = byte(batch, from, from + 5)
  --@else
  local endsRequest, operation, termsNumber, slot = byte(batch, from, from + 3)
  --@end
  slot = RECEIPT + 1 + slot
  lockSlot = lastState + 1 + lockSlot --@if LOCKS
  set = setSlot > 0 and keys[lastLock + setSlot] --@if SETS

  if termsNumber ~= knownTerms then
    knownTerms = termsNumber
    from = firstTerms + termsNumber * TERMS_SIZE
    --@include decide/read-terms.lua
  end

  --@if SEVERAL
  undoable = endsRequest == 0 and not last
  --@if SETS
  if set and undoable and passes and operation >= CHARGES then operation, putOff = operation - CHARGES, true end
  --@end
  if not passes and operation >= CHARGES then operation = operation - CHARGES end
  --@end

  --@include decide/check.lua
  --@include decide/outcome.lua

  --@if SEVERAL
  index = index + 1
  if endsRequest == 1 and first < index - 1 and (putOff or not passes) then
    for i = replacedCount, 3, -3 do values[replaced[i - 2]], drops[replaced[i - 2]] = replaced[i - 1], replaced[i] end
    index, last = first, index - 1
  elseif endsRequest == 1 or index == last then
    if last then index = last + 1 end
    first, last, passes, putOff, replacedCount = index, nil, true, false, 0
  end
  --@end
end

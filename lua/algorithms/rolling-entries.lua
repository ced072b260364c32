-- How a rolling window packs its older entries, so that sixty take about two bytes each.
--
-- An entry is a time and a count, and says how far it is after the one before. Of its two numbers one is usually
-- 1, so it is written as the other alone, a "word". Which is which, and the word's size, is the value's layout:
--   exact   layout = 2 × size       the word is the step in milliseconds, and the count is usually 1
--   sliced  layout = 2 × size + 1   the word is the count, and the step, to the end of a slice, is usually 1 slice
-- An entry that does not fit starts with a byte that no word starts with:
--   NOT_ONE    then the other number in one byte, and the word
--   WIDE_WORD  then the word in three bytes
--   IN_FULL    then the step in milliseconds and the count, in five bytes each
local NOT_ONE, WIDE_WORD, IN_FULL = 253, 254, 255
local WORDS = '>I1>I2>I3>I4>I5'

-- Returns the entry's time and count, and where the next one starts.
function readEntry(entries, from, previousAt, layout)
  local sliced, other = layout % 2, 1
  local word
  local tag = entries:byte(from)
  if tag == IN_FULL then
    word, other, from = unpack('>xI5I5', entries, from)
    return previousAt + word, other, from
  end
  if tag == NOT_ONE then other, from = entries:byte(from + 1), from + 2 end
  local size = (layout - sliced) / 2
  word, from = unpack(tag == WIDE_WORD and '>xI3' or WORDS:sub(3 * size - 2, 3 * size), entries, from)
  if sliced == 0 then return previousAt + word, other, from end
  return endOfSlice(sliceOf(previousAt) + other), word, from
end

-- The first entry has no `previousAt`: its time is in the head of the value.
function packEntry(at, count, previousAt, layout)
  local sliced = layout % 2
  local size = (layout - sliced) / 2
  local word, other = previousAt and at - previousAt or 0, count
  if sliced == 1 then
    word, other = count, 1
    if previousAt then other = at == endOfSlice(sliceOf(at)) and sliceOf(at) - sliceOf(previousAt) or 256 end
  end
  local format, fits = WORDS:sub(3 * size - 2, 3 * size), word < NOT_ONE * 256 ^ (size - 1)
  if other == 1 and fits then return pack(format, word) end
  if other == 1 and word < 2 ^ 24 then return pack('>BI3', WIDE_WORD, word) end
  if other < 256 and fits then return pack('BB' .. format, NOT_ONE, other, word) end
  return pack('>BI5I5', IN_FULL, previousAt and at - previousAt or 0, count)
end

-- The layout in which these terms' usual entry fits.
function layoutFor(sliced)
  local usual, size = (sliced and limit or windowMs) / SLICES, 2
  while usual >= NOT_ONE * 256 ^ (size - 1) do size = size + 1 end
  return 2 * (usual < 64 and 1 or size) + (sliced and 1 or 0)
end

-- Packs the entries from `from` on again, in a new layout. `change(at, count)`, if given, returns each one's new
-- count. Returns the entries, and the times of the first and the last that are left.
function repack(entries, from, at, layout, newLayout, change)
  local packed, oldestAt, lastAt = {}, nil, nil
  local _, count, following = readEntry(entries, from, 0, layout)
  while true do
    if change then count = change(at, count) end
    if count > 0 then packed[#packed + 1], oldestAt, lastAt = packEntry(at, count, lastAt, newLayout), oldestAt or at, at end
    if following > #entries then return table.concat(packed), oldestAt, lastAt end
    at, count, following = readEntry(entries, following, at, layout)
  end
end

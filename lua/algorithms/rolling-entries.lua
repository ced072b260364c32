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

--@inline
local function sliceOf(ms)
  return (ms * SLICES - ms * SLICES % windowMs) / windowMs
end

-- The last millisecond of a slice.
--@inline
local function endOfSlice(slice)
  local scaled = (slice + 1) * windowMs - 1
  return (scaled - scaled % SLICES) / SLICES
end

-- The layout in which these terms' usual entry fits.
--@inline
local function layoutFor(sliced)
  local usual, size = (sliced and limit or windowMs) / SLICES, 2
  while usual >= NOT_ONE * 256 ^ (size - 1) do size = size + 1 end
  return 2 * (usual < 64 and 1 or size) + (sliced and 1 or 0)
end

--@inline
local function wordFormat(layout)
  return layout < 4 and 'B' or layout < 6 and '>I2' or layout < 8 and '>I3' or layout < 10 and '>I4' or '>I5'
end

-- Returns the entry's time and count, and where the next one starts.
--@inline
local function readEntry(entries, from, previousAt, layout)
  local tag, other = entries:byte(from), 1
  if tag == IN_FULL then
    local stepMs, count, following = unpack('>xI5I5', entries, from)
    return previousAt + stepMs, count, following
  end
  if tag == NOT_ONE then other, from = entries:byte(from + 1), from + 2 end
  local format = wordFormat(layout)
  local word, following = unpack(tag == WIDE_WORD and '>xI3' or format, entries, from)
  if layout % 2 == 0 then return previousAt + word, other, following end
  local slice = sliceOf(previousAt)
  local at = endOfSlice(slice + other)
  return at, word, following
end

-- The first entry has no `previousAt`: its time is in the head of the value.
--@inline
local function packEntry(at, count, previousAt, layout)
  local stepMs = previousAt and at - previousAt or 0
  local word, other = stepMs, count
  if layout % 2 == 1 then word, other = count, 1 end
  if layout % 2 == 1 and previousAt then
    local slice = sliceOf(at)
    local previousSlice = sliceOf(previousAt)
    local sliceEndsAt = endOfSlice(slice)
    other = at == sliceEndsAt and slice - previousSlice or 256
  end
  local format = wordFormat(layout)
  local fits = word < NOT_ONE * 256 ^ ((layout - layout % 2) / 2 - 1)
  if other == 1 and fits then return pack(format, word) end
  if other == 1 and word < 2 ^ 24 then return pack('>BI3', WIDE_WORD, word) end
  if other < 256 and fits then return pack('BB' .. format, NOT_ONE, other, word) end
  return pack('>BI5I5', IN_FULL, stepMs, count)
end

-- Packs entries again, in a new layout. The first is at `at`. `change(at, count)`, if given, returns each one's new
-- count. Returns the entries, and the times of the first and the last that are left.
--@inline
local function repack(entries, at, layout, newLayout, change)
  local packed, oldestAt, lastAt, from = {}, nil, nil, 1
  while from <= #entries do
    local nextAt, count, following = readEntry(entries, from, at, layout)
    at, from = from > 1 and nextAt or at, following
    if change then count = change(at, count) end
    if count > 0 then
      local entry = packEntry(at, count, lastAt, newLayout)
      packed[#packed + 1], oldestAt, lastAt = entry, oldestAt or at, at
    end
  end
  return table.concat(packed), oldestAt, lastAt
end

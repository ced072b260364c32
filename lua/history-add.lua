-- Adds one server's rejections to a rule's record of a minute: the twin of `recordOf` in src/core/history.ts.
--
-- KEYS     the record; how much merging was done lately
-- ARGV     the server's own record, how many bytes a record may take, how long it lives in ms, and 1 if it can wait
-- Returns  1, or 0 if it has to wait
--
-- Merging takes about a tenth of a microsecond a byte. However many servers meet a flood, it gets a few percent of
-- Redis's time.
local BYTES_PER_TURN, TURN_MS, BYTES_PER_CALL = 30000, 100, 500

local spent = tonumber(redis.call('MGET', KEYS[2])[1]) or 0
if spent >= BYTES_PER_TURN and ARGV[4] == '1' then return 0 end
local both = (redis.call('MGET', KEYS[1])[1] or '') .. ARGV[1]
local turnMs = redis.call('PTTL', KEYS[2])
redis.call('SET', KEYS[2], spent + #both + BYTES_PER_CALL, 'PX', turnMs < 0 and TURN_MS or math.max(turnMs, 1))

local counts, clients = {}, {}
local incomplete = both:sub(1, 2) == '+\n' or both:find('\n+\n', 1, true)
for count, client in both:gmatch('(%d+)([ ?][^\n]*\n)') do
  if not counts[client] then clients[#clients + 1] = client end
  counts[client] = (counts[client] or 0) + count
end

-- Sorting the counts is several times quicker than sorting the clients.
local linesByCount, levels = {}, {}
for _, client in ipairs(clients) do
  local count = counts[client]
  local lines = linesByCount[count]
  if not lines then
    lines = {}
    linesByCount[count], levels[#levels + 1] = lines, count
  end
  lines[#lines + 1] = ('%d'):format(count) .. client
end
table.sort(levels)

-- The record ends at the first line that does not fit.
local record, room = {}, ARGV[2] - 2
for i = #levels, 1, -1 do
  for _, line in ipairs(linesByCount[levels[i]]) do
    room = room - #line
    if room < 0 then break end
    record[#record + 1] = line
  end
end
if incomplete or room < 0 then record[#record + 1] = '+\n' end

-- Of limiters that share a rule, the one with the longest `history` decides.
local lifeMs = math.max(redis.call('PTTL', KEYS[1]), tonumber(ARGV[3]))
redis.call('SET', KEYS[1], table.concat(record), 'PX', ('%d'):format(lifeMs))
return 1

-- Reads a rule's records of rejections.
--
-- KEYS     the records
-- Returns  each of them, or '' where there is none
local records = redis.call('MGET', unpack(KEYS))
for i = 1, #KEYS do records[i] = records[i] or '' end
return records

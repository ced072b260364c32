-- Removes format 1's catalog of rules, and tallies of rejections. Both can hold values in the clear.
--
-- KEYS  the catalog, and the tallies
redis.call('UNLINK', unpack(KEYS))

-- Sets `now` to Redis's time, in whole milliseconds.

--@if CLOCK_FROM_TTL
call('SET', keys[#keys], '', 'PXAT', '100000000000000')
now = 100000000000000 - call('PTTL', keys[#keys])
call('UNLINK', keys[#keys])
--@else
local time = call('TIME')
now = time[2] / 1000
now = time[1] * 1000 + now - now % 1
--@end

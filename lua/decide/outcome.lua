-- Finds the least form of a reply that holds the outcome of decide/check.lua. A loop packs it in that form.
-- decide/request.lua packs all its outcomes at once, and so only notes the `form` that holds them all.

if resetMs < 0 or used + resetMs + waitMs >= 2 ^ 32
  or id >= 2 ^ 48 --@if CONCURRENCY
then
--@if not UNROLLED
  outcomes[index] = pack(LONG_OUTCOME, verdict + LONG_FORM, generation, used, resetMs, id, waitMs, remaining)
elseif used + remaining ~= capacity then
  outcomes[index] = pack(WHOLE_OUTCOME, verdict + WHOLE_FORM, generation, used, resetMs, id, waitMs, remaining)
elseif waitMs > 0 then
  outcomes[index] = pack(WAITING_OUTCOME, verdict + WAITING_FORM, generation, used, resetMs, id, waitMs)
elseif id ~= now then
  outcomes[index] = pack(SHORT_OUTCOME, verdict + SHORT_FORM, generation, used, resetMs, id)
else
  outcomes[index] = pack(TINY_OUTCOME, verdict, generation, used, resetMs)
--@else
  form = LONG_FORM
elseif used + remaining ~= capacity or waitMs > 0 then
  form = LONG_FORM
elseif id ~= now and form == TINY_FORM then
  form = SHORT_FORM
--@end
end

-- Spends ARGV[1] tokens from every bucket in KEYS, or from none; -1 refunds.
-- Then come a rate per second and a burst for each bucket. The answer is, for
-- each, the microseconds until it has a token: all 0 if the tokens were spent.
local century = 100 * 365 * 24 * 3600
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local count = tonumber(ARGV[1])

local buckets, waits, refused = {}, {}, false
for i, key in ipairs(KEYS) do
  local rate, burst = tonumber(ARGV[2 * i]), tonumber(ARGV[2 * i + 1])
  local stored = redis.call('HMGET', key, 'tokens', 'at')
  local tokens = burst
  if stored[1] then
    -- A clock that steps back must not drain the bucket.
    tokens = math.min(burst, stored[1] + math.max(0, now - stored[2]) / 1e6 * rate)
  end
  buckets[i] = { rate = rate, burst = burst, tokens = tokens }
  waits[i] = math.ceil(math.max(0, count - tokens) / rate * 1e6)
  refused = refused or waits[i] > 0
end

-- A refusal writes too, so that the expiry follows a limit that has changed.
for i, b in ipairs(buckets) do
  local tokens = refused and b.tokens or b.tokens - count
  if tokens >= b.burst then
    redis.call('DEL', KEYS[i])
  else
    -- A full bucket needs no key. Some servers would write the number as 1e+8.
    local untilFull = math.min(century, (b.burst - tokens) / b.rate)
    redis.call('HSET', KEYS[i], 'tokens', tokens, 'at', now)
    redis.call('PEXPIRE', KEYS[i], string.format('%.0f', math.ceil(untilFull * 1000)))
  end
end
return waits

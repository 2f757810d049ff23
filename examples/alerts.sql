-- Three alerts to page on. Each tells its receiver once when a row starts to fire, and once when it is over.
--   {"ts": "2026-03-01T09:30:00Z", "host": "web1", "site": "shop.example", "status": 200}
--
--   cougar serve --sql examples/alerts.sql
--   cougar status

CREATE STREAM requests (ts TIMESTAMP, host TEXT, site TEXT, status BIGINT) WITH (format = 'json', time = 'ts');

-- An alert reads whole buckets, so they are much shorter than its range.
CREATE VIEW sites WITH (bucket = '10s', retention = '7d') AS
SELECT site, count(*) AS hits, count(*) FILTER (WHERE status >= 500) / hits AS error_rate
FROM requests
GROUP BY site;

CREATE VIEW hosts WITH (bucket = '1h', retention = '7d') AS
SELECT host, max(ts) AS last_seen
FROM requests
GROUP BY host;

-- The other types are 'slack' and 'webhook'.
CREATE RECEIVER oncall WITH (type = 'alertmanager', url = 'http://127.0.0.1:9093');

-- 5xx has been over 2% for five minutes. The range is shorter than `for`, so a burst leaves it before
-- it can fire. One failure in 50 requests is not over 2%, so a quiet site does not page for it.
CREATE ALERT failing
WITH (every = '15s', for = '5m', notify = 'oncall', message = '{site} fails {percent}% of its requests') AS
SELECT site, round(100 * MEASURE(error_rate), 1) AS percent
FROM sites WHERE time >= now() - INTERVAL '1 minute'
GROUP BY site
HAVING MEASURE(error_rate) > 0.02 AND MEASURE(hits) >= 50;

-- A site's traffic is half of what it was at this time yesterday. A site that fell to zero has no rows
-- today, so the join starts from yesterday's.
CREATE ALERT halved
WITH (every = '15s', for = '5m', notify = 'oncall', message = '{site} had {hits} requests, and {usual} yesterday') AS
WITH today AS (
  SELECT site, sum(hits) AS hits FROM sites
  WHERE time >= now() - INTERVAL '15 minutes'
  GROUP BY site
), yesterday AS (
  SELECT site, sum(hits) AS usual FROM sites
  WHERE time >= now() - INTERVAL '1 day' - INTERVAL '15 minutes' AND time < now() - INTERVAL '1 day'
  GROUP BY site
)
SELECT site, coalesce(hits, 0) AS hits, usual
FROM yesterday LEFT JOIN today USING (site)
WHERE usual >= 100 AND coalesce(today.hits, 0) <= usual / 2;

-- A host has sent no logs for five minutes. After a day it counts as retired, and its alert resolves.
CREATE ALERT silent
WITH (every = '15s', for = '1m', notify = 'oncall', message = '{host} has sent nothing since {last_seen}') AS
SELECT host, MEASURE(last_seen) AS last_seen
FROM hosts WHERE time >= now() - INTERVAL '1 day'
GROUP BY host
HAVING MEASURE(last_seen) < now() - INTERVAL '5 minutes';

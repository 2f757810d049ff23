CREATE STREAM events (
  ts TIMESTAMP, action TEXT, url TEXT, referrer TEXT, search TEXT,
  visitor TEXT, country TEXT, device TEXT, age BIGINT, gender TEXT,
  server TEXT, status BIGINT, bytes BIGINT, latency_ms DOUBLE
) WITH (format = 'json', time = 'ts');

CREATE VIEW traffic AS
SELECT url_path(url) AS page, url_host(referrer) AS referrer, country,
       age - age % 10 AS age_band, gender, device,
       count(*) FILTER (WHERE action = 'view') AS page_views,
       approx_count_distinct(visitor) AS visitors,
       count(*) FILTER (WHERE action = 'click') AS clicks,
       clicks / page_views AS click_rate,
       approx_quantile(latency_ms, 0.95) AS latency_p95_ms,
       topk(search, 8) AS top_searches
FROM events
GROUP BY ALL;

CREATE VIEW servers AS
SELECT server, status,
       count(*) AS requests,
       count(*) FILTER (WHERE status >= 500) / requests AS error_rate,
       approx_quantile(latency_ms, 0.5) AS latency_p50_ms,
       approx_quantile(latency_ms, 0.99) AS latency_p99_ms,
       sum(bytes) AS bytes,
       topk(url_path(url), 8) FILTER (WHERE latency_ms > 1000) AS slow_pages
FROM events WHERE action = 'view'
GROUP BY ALL;

CREATE RULE slow_responses WITH (lateness = '3s') AS
SELECT ts, server, url_path(url) AS page, country, latency_ms,
       avg(latency_ms) OVER (PARTITION BY server ORDER BY ts ROWS 99 PRECEDING) AS usual_ms
FROM events WHERE action = 'view'
QUALIFY latency_ms > 2 * usual_ms;

CREATE ALERT slow_servers WITH (every = '5s', for = '15s') AS
SELECT server, MEASURE(latency_p99_ms) AS p99_ms FROM servers
WHERE time >= now() - INTERVAL '1 hour' GROUP BY server
HAVING MEASURE(latency_p99_ms) > (SELECT MEASURE(latency_p99_ms) FROM servers WHERE time >= now() - INTERVAL '1 hour');

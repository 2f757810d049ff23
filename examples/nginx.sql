-- nginx's default access log, which is also Apache's "combined".
--
--   cougar serve --sql examples/nginx.sql
--   cougar tail --stream nginx '/var/log/nginx/access.log*'
--   cougar query traffic --from -1d --step 1h --by status

CREATE STREAM nginx WITH (format = 'access');

-- Paths are not a key, since scanners make up new ones without end. A top-k list has a bound.
CREATE VIEW traffic WITH (bucket = '1m', retention = '400d') AS
SELECT status, is_bot(agent) IS NOT FALSE AS robot,
       count(*) AS hits,
       approx_count_distinct(client) AS clients,
       sum(bytes) AS bytes,
       count(*) FILTER (WHERE status >= 500) / hits AS error_rate,
       topk(path, 10) AS top_paths,
       topk(client, 10) AS top_clients
FROM nginx
GROUP BY status, robot;

-- People who were given a page. An address and an agent together stand in for a person.
CREATE VIEW audience WITH (bucket = '15m', retention = '400d') AS
SELECT path_prefix(path, 1) AS section, browser(agent) AS browser, os(agent) AS os,
       count(*) AS page_views,
       approx_count_distinct(client || ' ' || agent) AS visitors,
       topk(path, 10) AS top_pages,
       topk(url_host(referer), 10) AS top_referrers
FROM nginx
WHERE method = 'GET' AND status IN (200, 304) AND NOT is_bot(agent)
  AND regexp_extract(lower(path), '\.(css|js|map|png|jpe?g|gif|svg|ico|webp|woff2?)$') IS NULL
GROUP BY section, browser, os;

-- Page Insights: how often a site's pages are seen, clicked and liked, and by whom. A line is
--   {"ts": "2026-03-01T09:30:00Z", "action": "view", "url": "https://blog.shop.example/a",
--    "user": {"id": "u1", "age": 34, "gender": "f", "country": "PT"}}
--
--   cougar serve --sql examples/insights.sql
--   cougar query demographics --where "domain = 'shop.example'" --by age_band,gender
--   cougar query pages --from -7d --by url --order -views --limit 10
--   cougar query domains --from -90d --step 1d --window 28d --select people

CREATE STREAM page_events (
  ts TIMESTAMP, action TEXT, url TEXT,
  person TEXT FROM '/user/id', age BIGINT FROM '/user/age',
  gender TEXT FROM '/user/gender', country TEXT FROM '/user/country'
) WITH (format = 'json', time = 'ts');

-- Every view has the domain as its first key, which makes one site's numbers a short read.
CREATE VIEW domains WITH (bucket = '1m') AS
SELECT domain_suffix(url_host(url), 2) AS domain,
       count(*) FILTER (WHERE action = 'view') AS views,
       count(*) FILTER (WHERE action = 'click') AS clicks,
       count(*) FILTER (WHERE action = 'like') AS likes,
       clicks / views AS click_rate,
       approx_count_distinct(person) AS people,
       topk(url_path(url), 10) FILTER (WHERE action = 'like') AS most_liked
FROM page_events
GROUP BY domain;

-- Every zone's days start on a quarter hour, so with buckets of 15m or less each site can be read in its own.
CREATE VIEW demographics WITH (bucket = '15m') AS
SELECT domain_suffix(url_host(url), 2) AS domain, age - age % 10 AS age_band, gender, country,
       count(*) FILTER (WHERE action = 'view') AS views,
       count(*) FILTER (WHERE action = 'like') AS likes,
       approx_count_distinct(person) AS people
FROM page_events
GROUP BY domain, age_band, gender, country;

-- There may be millions of pages, so they get plain counters and a shorter life.
CREATE VIEW pages WITH (bucket = '15m', retention = '90d') AS
SELECT domain_suffix(url_host(url), 2) AS domain, url_host(url) || url_path(url) AS url,
       count(*) FILTER (WHERE action = 'view') AS views,
       count(*) FILTER (WHERE action = 'click') AS clicks,
       count(*) FILTER (WHERE action = 'like') AS likes
FROM page_events
GROUP BY 1, 2;

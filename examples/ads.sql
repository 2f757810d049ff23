-- The Yahoo Streaming Benchmark: the views of each campaign's ads, in windows of ten seconds. A line is
--   {"user_id": "u1", "page_id": "p1", "ad_id": "a1", "ad_type": "banner", "event_type": "view",
--    "event_time": "1772357400000", "ip_address": "192.0.2.1"}
--
-- Fill the table with `cougar load ads FILE`, from CSV with the header ad_id,campaign_id.
--   cougar query campaign_views --from -1m --step 10s --by campaign_id

CREATE STREAM ad_events (event_time TIMESTAMP, ad_id TEXT, event_type TEXT) WITH (format = 'json', time = 'event_time');

CREATE TABLE ads (ad_id TEXT PRIMARY KEY, campaign_id TEXT NOT NULL);

-- An event counts for the campaign that its ad was in when it arrived.
CREATE VIEW campaign_views WITH (bucket = '10s') AS
SELECT campaign_id, count(*) AS views
FROM ad_events JOIN ads USING (ad_id)
WHERE event_type = 'view'
GROUP BY campaign_id;

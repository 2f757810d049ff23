-- A metro's fare gates, which write CSV in local time. A gate that was cut off may send its taps
-- hours later, and each still counts in its own bucket.
--   Time,Station,Gate,Card,Direction,Result,Fare,Origin
--   2026-03-02 08:05:10,Harbour,H2,c81,out,ok,185,Museum
--
--   cougar serve --sql examples/metro.sql
--   cougar query ridership --from -1d --step 15m --tz Europe/Lisbon --by station
--   cougar query journeys --from -7d --by origin,destination --order -trips --limit 20
--   cougar query gates --from -1h --by station,gate --having 'refusal_rate > 0.2'

CREATE STREAM taps (
  ts TIMESTAMP FROM 'Time', station TEXT, gate TEXT, card TEXT, direction TEXT, result TEXT,
  fare_cents BIGINT FROM 'Fare', origin TEXT
) WITH (format = 'csv', time = 'ts', timezone = 'Europe/Lisbon');

-- Money is in whole cents, whose sums are exact.
CREATE VIEW ridership WITH (bucket = '5m') AS
SELECT station,
       count(*) FILTER (WHERE direction = 'in') AS entries,
       count(*) FILTER (WHERE direction = 'out') AS exits,
       entries - exits AS net_entries,
       approx_count_distinct(card) AS riders,
       sum(fare_cents) AS takings_cents
FROM taps WHERE result = 'ok'
GROUP BY station;

-- The card holds the station where it entered, so the exit alone tells the journey.
CREATE VIEW journeys WITH (bucket = '1h') AS
SELECT origin, station AS destination, count(*) AS trips, avg(fare_cents) AS mean_fare_cents
FROM taps WHERE result = 'ok' AND direction = 'out'
GROUP BY origin, destination;

-- A gate that refuses far more cards than its neighbours has a bad reader.
CREATE VIEW gates WITH (bucket = '1m', retention = '30d') AS
SELECT station, gate,
       count(*) AS attempts,
       count(*) FILTER (WHERE result <> 'ok') / attempts AS refusal_rate,
       topk(result, 5) FILTER (WHERE result <> 'ok') AS reasons
FROM taps
GROUP BY station, gate;

-- At each exit at one fare, how many have paid it at that station in five minutes. Unlike the views, a
-- rule leaves out taps that come late. Change the fare in the console's form, or with
--   ALTER RULE exits_at_fare SET fare = 500
-- The first count after that already has the last five minutes' exits at the new fare.
CREATE RULE exits_at_fare (fare BIGINT DEFAULT 400) AS
SELECT ts, station, fare_cents,
       count(*) OVER (PARTITION BY station ORDER BY ts RANGE INTERVAL '5' MINUTE PRECEDING) AS exits
FROM taps WHERE result = 'ok' AND direction = 'out' AND fare_cents = $fare;

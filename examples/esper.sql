-- Three of Esper's examples as rules, each under its EPL.
--   {"ts": "2026-03-01T09:30:00Z", "symbol": "ACME", "price": 81.5}
--   {"ts": "2026-03-01T09:30:00Z", "order_id": "o1"}
--
--   cougar serve --sql examples/esper.sql
--   cougar subscribe mean_price

CREATE STREAM ticks (ts TIMESTAMP, symbol TEXT, price DOUBLE) WITH (format = 'json', time = 'ts');

-- select symbol, avg(price) from Tick#time(30 sec) group by symbol
--
-- A row comes with each tick, and again as that tick expires. When a symbol's last has gone, its mean is NULL.
CREATE RULE mean_price WITH (on_expiry = true) AS
SELECT ts, symbol,
       avg(price) OVER (PARTITION BY symbol ORDER BY ts RANGE INTERVAL '30' SECOND PRECEDING) AS mean
FROM ticks;

-- select * from pattern [every timer:at(5, *, *, *, *)]
--
-- Five past each hour, in UTC unless the option `timezone` names another zone.
CREATE RULE five_past AS
SELECT ts FROM timer('5 * * * *');

CREATE STREAM placed (ts TIMESTAMP, order_id TEXT) WITH (format = 'json', time = 'ts');
CREATE STREAM paid (ts TIMESTAMP, order_id TEXT) WITH (format = 'json', time = 'ts');
CREATE STREAM cancelled (ts TIMESTAMP, order_id TEXT) WITH (format = 'json', time = 'ts');

-- select * from pattern [every a=Placed ->
--   (Paid(order_id = a.order_id) or Cancelled(order_id = a.order_id)) where timer:within(10 min)]
--
-- A followed by B or C. The union makes one input of three streams, in time order, and `step` tells them apart.
CREATE RULE settled WITH (within = '10m') AS
SELECT * FROM (
  SELECT ts, order_id, 'placed' AS step FROM placed
  UNION ALL SELECT ts, order_id, 'paid' AS step FROM paid
  UNION ALL SELECT ts, order_id, 'cancelled' AS step FROM cancelled
) MATCH_RECOGNIZE (
  PARTITION BY order_id ORDER BY ts
  MEASURES LAST(ts) AS ts, a.ts AS placed_at, LAST(step) AS outcome
  PATTERN (a (b | c))
  DEFINE a AS step = 'placed', b AS step = 'paid', c AS step = 'cancelled');

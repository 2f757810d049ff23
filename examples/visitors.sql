-- Funnels, cohorts and bounces from one view that is keyed by visitor. A line is
--   {"ts": "2026-03-01T09:30:00Z", "visitor": "u1", "action": "view"}
--
-- A view merges events in any order, so none of these needs a rule or minds late events. Ask them with
--   cougar sql -f examples/visitors/funnel.sql
-- and likewise cohorts.sql and bounces.sql.

CREATE STREAM actions (ts TIMESTAMP, visitor TEXT, action TEXT) WITH (format = 'json', time = 'ts');

-- With the visitor as its first key, a question about millions of them is worked out a few at a time.
CREATE VIEW visitors WITH (bucket = '1d') AS
SELECT visitor,
       count(*) AS actions,
       min(ts) FILTER (WHERE action = 'view') AS first_view,
       min(ts) FILTER (WHERE action = 'cart') AS first_cart,
       max(ts) FILTER (WHERE action = 'buy') AS last_purchase
FROM actions
GROUP BY visitor;

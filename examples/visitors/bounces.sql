-- The share of each day's visitors who did one thing and left. A row of the view is one visitor's day.
SELECT time::date AS day, count(*) FILTER (WHERE actions = 1) / count(*) AS bounce_rate
FROM visitors GROUP BY 1 ORDER BY 1;

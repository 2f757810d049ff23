-- Of the visitors who first came in each week, the share that came in each later one.
WITH weeks AS (
  SELECT visitor, date_trunc('week', time) AS week FROM visitors GROUP BY 1, 2
), placed AS (
  SELECT week, min(week) OVER (PARTITION BY visitor) AS cohort FROM weeks
)
SELECT cohort::date, (week::date - cohort::date) / 7 AS weeks_later, count(*) AS visitors,
       count(*) / first_value(count(*)) OVER (PARTITION BY cohort ORDER BY week) AS retained
FROM placed GROUP BY cohort, week ORDER BY 1, 2;

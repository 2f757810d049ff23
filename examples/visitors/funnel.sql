-- How many visitors viewed a page, then first used the cart, and then bought.
SELECT count(viewed) AS viewed,
       count(*) FILTER (WHERE viewed <= carted) AS carted,
       count(*) FILTER (WHERE viewed <= carted AND carted <= bought) AS bought
FROM (
  SELECT MEASURE(first_view) AS viewed, MEASURE(first_cart) AS carted, MEASURE(last_purchase) AS bought
  FROM visitors GROUP BY visitor
) journeys;

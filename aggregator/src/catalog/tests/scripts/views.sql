CREATE STREAM e (time TIMESTAMP, url TEXT, user TEXT, age BIGINT, bytes BIGINT, top DOUBLE)
----
created stream e
stream #1, time None: CREATE STREAM e (
  time TIMESTAMP,
  url TEXT,
  user TEXT,
  age BIGINT,
  bytes BIGINT,
  top DOUBLE
)

CREATE VIEW traffic WITH (bucket = '5m', retention = '400d') AS
SELECT user, age - age % 10 AS band, count(*) AS hits, count(*) FILTER (WHERE url LIKE '/ad%') AS clicks,
       clicks / hits AS rate, round(sum(bytes) / count(*), 1) AS mean, topk(url, 10, bytes) AS top
FROM e WHERE top IS NOT NULL GROUP BY band, user
----
created view traffic
view #2 of #1, bucket 300, retention Some(34560000), states [3, 4, 5, 6]
  keys (band BIGINT [3], user TEXT [2])
  measures (hits BIGINT [0], clicks BIGINT [1], rate DOUBLE [0, 1], mean DOUBLE [0, 2], top LIST [3])

-- By position, by expression, and by a column that is not selected.
CREATE VIEW a AS SELECT count(DISTINCT user), lower(x.url), (AGE % 2) odd FROM e x GROUP BY age % 2, 2, user, 2
----
created view a
view #7 of #1, bucket 60, retention None, states [8]
  keys (odd BIGINT [3], lower TEXT [1], user TEXT [2])
  measures (count BIGINT [0])

-- An alias hides a column, and what follows from the keys is a key.
CREATE VIEW b AS SELECT url_path(url) AS url, age, age > 17 AS adult, sum(bytes) AS bytes FROM e GROUP BY url, age
----
created view b
view #9 of #1, bucket 60, retention None, states [10]
  keys (url TEXT [1], age BIGINT [3], adult BOOLEAN [3])
  measures (bytes BIGINT [0])

CREATE VIEW c AS SELECT url, sum(bytes) AS bytes, bytes / 1024 AS kib, max(time) AS last FROM e GROUP BY ALL
----
created view c
view #11 of #1, bucket 60, retention None, states [12, 13]
  keys (url TEXT [1])
  measures (bytes BIGINT [0], kib DOUBLE [0], last TIMESTAMP [1])

CREATE VIEW v AS SELECT url, count(*) FROM e
----
error: "url" differs from event to event; select it as a key and GROUP BY it, or put it in an aggregate such as max(url) (line 1, column 25)
  CREATE VIEW v AS SELECT url, count(*) FROM e
                          ^

CREATE VIEW v AS
SELECT url, sum(byts) AS total
FROM e GROUP BY url
----
error: there is no column "byts"; did you mean "bytes"? (line 2, column 17)
  SELECT url, sum(byts) AS total
                  ^

CREATE VIEW v AS SELECT cuont(*) FROM e
----
error: there is no function "cuont"; did you mean "count"? (line 1, column 25)
  CREATE VIEW v AS SELECT cuont(*) FROM e
                          ^

CREATE VIEW v AS SELECT url, count(*) FROM e GROUP BY ulr
----
error: there is no column "ulr"; did you mean "url"? (line 1, column 55)
  CREATE VIEW v AS SELECT url, count(*) FROM e GROUP BY ulr
                                                        ^

CREATE VIEW v AS SELECT count(*) AS hits, hist * 2 AS twice FROM e
----
error: there is no column or earlier measure "hist"; did you mean "hits"? (line 1, column 43)
  CREATE VIEW v AS SELECT count(*) AS hits, hist * 2 AS twice FROM e
                                            ^

CREATE VIEW v AS SELECT count(*) FROM f
----
error: there is no stream "f"; did you mean "e"? (line 1, column 39)
  CREATE VIEW v AS SELECT count(*) FROM f
                                        ^

CREATE VIEW v AS SELECT count(*) FROM traffic
----
error: "traffic" is a view, not a stream; name a stream here (line 1, column 39)
  CREATE VIEW v AS SELECT count(*) FROM traffic
                                        ^

CREATE VIEW v AS SELECT y.url, count(*) FROM e GROUP BY 1
----
error: there is no stream or alias "y"; did you mean "e"? (line 1, column 25)
  CREATE VIEW v AS SELECT y.url, count(*) FROM e GROUP BY 1
                          ^

CREATE VIEW e AS SELECT count(*) FROM e
----
error: there is already a stream "e"; choose another name (line 1, column 13)
  CREATE VIEW e AS SELECT count(*) FROM e
              ^

CREATE VIEW v AS SELECT time, count(*) FROM e GROUP BY time
----
error: a key or measure cannot be called "time", which is each row's step; leave it out, as views are grouped by time already, or rename it with AS (line 1, column 25)
  CREATE VIEW v AS SELECT time, count(*) FROM e GROUP BY time
                          ^

CREATE VIEW v AS SELECT sum(age), sum(bytes) FROM e
----
error: the name "sum" appears twice; rename one with AS (line 1, column 35)
  CREATE VIEW v AS SELECT sum(age), sum(bytes) FROM e
                                    ^

CREATE VIEW v AS SELECT sum(age) + 1 FROM e
----
error: this expression needs a name; add AS and one after it (line 1, column 25)
  CREATE VIEW v AS SELECT sum(age) + 1 FROM e
                          ^

CREATE VIEW v AS SELECT count(*) FROM e GROUP BY age % 2
----
error: this key has no name; select it too, with AS and a name (line 1, column 50)
  CREATE VIEW v AS SELECT count(*) FROM e GROUP BY age % 2
                                                   ^

CREATE VIEW v AS SELECT count(*) FROM e GROUP BY 2
----
error: cannot group by this constant; give a name, or a position from 1 to 1 (line 1, column 50)
  CREATE VIEW v AS SELECT count(*) FROM e GROUP BY 2
                                                   ^

CREATE VIEW v AS SELECT url FROM e GROUP BY url
----
error: a view needs a measure; select one such as count(*) AS events (line 1, column 13)
  CREATE VIEW v AS SELECT url FROM e GROUP BY url
              ^

CREATE VIEW v AS SELECT * FROM e
----
error: * cannot be selected; name each column, or write count(*) (line 1, column 25)
  CREATE VIEW v AS SELECT * FROM e
                          ^

CREATE VIEW v AS SELECT sum(url) FROM e
----
error: sum needs a BIGINT or DOUBLE, not TEXT; write sum(number) (line 1, column 25)
  CREATE VIEW v AS SELECT sum(url) FROM e
                          ^

CREATE VIEW v AS SELECT sum(count(*)) FROM e
----
error: the aggregate count cannot be used here; select it as a measure, and use that one's name (line 1, column 29)
  CREATE VIEW v AS SELECT sum(count(*)) FROM e
                              ^

CREATE VIEW v AS SELECT count(*) FROM e WHERE max(age) > 1
----
error: the aggregate max cannot be used here; select it as a measure, and use that one's name (line 1, column 47)
  CREATE VIEW v AS SELECT count(*) FROM e WHERE max(age) > 1
                                                ^

CREATE VIEW v AS SELECT coalesce(topk(url, 3), 'none') AS t FROM e
----
error: in coalesce(value [, ...]): a topk list can only be selected as it is; use another measure here (line 1, column 25)
  CREATE VIEW v AS SELECT coalesce(topk(url, 3), 'none') AS t FROM e
                          ^

CREATE VIEW v AS SELECT count(*) FILTER (age > 1) FROM e
----
error: expected WHERE; write FILTER (WHERE ...) (line 1, column 42)
  CREATE VIEW v AS SELECT count(*) FILTER (age > 1) FROM e
                                           ^

CREATE VIEW v AS SELECT sum(age) OVER (PARTITION BY url) FROM e
----
error: OVER works only in a rule; for rolling totals, query with `window` (line 1, column 25)
  CREATE VIEW v AS SELECT sum(age) OVER (PARTITION BY url) FROM e
                          ^

CREATE VIEW v AS SELECT count(*), FROM e
----
error: expected an expression, found FROM; a column of that name is written "from" (line 1, column 35)
  CREATE VIEW v AS SELECT count(*), FROM e
                                    ^

CREATE VIEW v AS SELECT count(*) FROM e WHERE age >
----
error: expected an expression, found the end (line 1, column 52)
  CREATE VIEW v AS SELECT count(*) FROM e WHERE age >
                                                     ^

CREATE VIEW v AS SELECT count(*) FROM e WHRE age > 1
----
error: unexpected WHRE; did you mean "WHERE"? (line 1, column 41)
  CREATE VIEW v AS SELECT count(*) FROM e WHRE age > 1
                                          ^

CREATE VIEW v AS SELECT url, count(*) AS n FROM e GROUP BY url HAVING n > 1
----
error: a view keeps every group; pass `having` when you query it (line 1, column 64)
  CREATE VIEW v AS SELECT url, count(*) AS n FROM e GROUP BY url HAVING n > 1
                                                                 ^

CREATE VIEW v AS SELECT count(*) FROM e a JOIN e b ON a.url = b.url
----
error: "e" is a stream, not a table; only a rule joins streams, and a view can read that (line 1, column 48)
  CREATE VIEW v AS SELECT count(*) FROM e a JOIN e b ON a.url = b.url
                                                 ^

CREATE VIEW v WITH (bucket = '7m') AS SELECT count(*) FROM e
----
error: a bucket must divide a day, and '7m' does not; use one like '5m', '1h' or '1d', and query with a longer step (line 1, column 21)
  CREATE VIEW v WITH (bucket = '7m') AS SELECT count(*) FROM e
                      ^

CREATE VIEW v WITH (bucket = '500ms') AS SELECT count(*) FROM e
----
error: bucket counts whole seconds; write '1s' or more (line 1, column 21)
  CREATE VIEW v WITH (bucket = '500ms') AS SELECT count(*) FROM e
                      ^

CREATE VIEW v WITH (retention = '1q') AS SELECT count(*) FROM e
----
error: retention: "1q" is not a duration; write a whole number and ms, s, m, h, d, w or y, such as 5m (line 1, column 21)
  CREATE VIEW v WITH (retention = '1q') AS SELECT count(*) FROM e
                      ^

CREATE VIEW v WITH (retension = '1d') AS SELECT count(*) FROM e
----
error: there is no view option "retension"; did you mean "retention"? (line 1, column 21)
  CREATE VIEW v WITH (retension = '1d') AS SELECT count(*) FROM e
                      ^

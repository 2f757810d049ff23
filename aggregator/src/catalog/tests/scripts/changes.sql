CREATE STREAM e (k TEXT, n BIGINT);
CREATE VIEW v AS SELECT k, count(*) AS hits, sum(n) AS total FROM e GROUP BY k
----
created stream e
created view v
stream #1, time None: CREATE STREAM e (
  k TEXT,
  n BIGINT
)
view #2 of #1, bucket 60, retention None, states [3, 4]
  keys (k TEXT [0])
  measures (hits BIGINT [0], total BIGINT [1])

-- The same meaning, in other words.
create view V with (bucket = '60s') as select e.k, COUNT(*) hits, sum((n)) total from e group by 1
----
view v is unchanged
same version

CREATE VIEW v AS SELECT k, count(*) AS hits FROM e GROUP BY k
----
error: view "v" already exists with other measures or options; use CREATE OR REPLACE VIEW (line 1, column 13)
  CREATE VIEW v AS SELECT k, count(*) AS hits FROM e GROUP BY k
              ^

-- A state keeps its id, wherever it moves and whatever its measure is called.
CREATE OR REPLACE VIEW v AS SELECT k, max(n) AS most, sum(n) AS amount, count(*) AS hits FROM e GROUP BY k
----
replaced view v
view #2 of #1, bucket 60, retention None, states [5, 4, 3]
  keys (k TEXT [0])
  measures (most BIGINT [0], amount BIGINT [1], hits BIGINT [2])

CREATE OR REPLACE VIEW v WITH (retention = '7d') AS SELECT k, max(n) AS most, count(*) AS hits FROM e GROUP BY k
----
replaced view v
loss: view v loses the history of its measure amount
loss: view v loses all history older than 7 days (its retention was forever)
view #2 of #1, bucket 60, retention Some(604800), states [5, 3]
  keys (k TEXT [0])
  measures (most BIGINT [0], hits BIGINT [1])

-- The whole file again: nothing is lost on the way through its earlier definitions.
CREATE STREAM e (k TEXT, n BIGINT);
CREATE VIEW v AS SELECT k, count(*) AS hits, sum(n) AS total FROM e GROUP BY k;
CREATE OR REPLACE VIEW v AS SELECT k, count(*) AS hits FROM e GROUP BY k;
CREATE OR REPLACE VIEW v WITH (retention = '7d') AS SELECT k, max(n) AS most, count(*) AS hits FROM e GROUP BY k
----
stream e is unchanged
view v is unchanged
replaced view v
replaced view v
same version

-- A measure that comes back starts afresh.
CREATE OR REPLACE VIEW v AS SELECT k, max(n) AS most, count(*) AS hits, sum(n) AS total FROM e GROUP BY k
----
replaced view v
view #2 of #1, bucket 60, retention None, states [5, 3, 6]
  keys (k TEXT [0])
  measures (most BIGINT [0], hits BIGINT [1], total BIGINT [2])

CREATE OR REPLACE VIEW v AS SELECT count(*) AS hits FROM e
----
error: view "v" already exists, and its keys cannot change but for a further one, last, because its history is grouped that way; create a view under a new name, or DROP VIEW v first and lose that history (line 1, column 24)
  CREATE OR REPLACE VIEW v AS SELECT count(*) AS hits FROM e
                         ^

CREATE OR REPLACE VIEW v WITH (bucket = '1h') AS SELECT k, count(*) AS hits FROM e GROUP BY k
----
error: view "v" already exists, and its bucket cannot change, because its history is grouped that way; create a view under a new name, or DROP VIEW v first and lose that history (line 1, column 24)
  CREATE OR REPLACE VIEW v WITH (bucket = '1h') AS SELECT k, count(*) AS hits FROM e GROUP BY k
                         ^

CREATE OR REPLACE VIEW v AS SELECT k, count(*) AS hits FROM e WHERE n > 0 GROUP BY k
----
error: view "v" already exists, and its WHERE cannot change, because its history is grouped that way; create a view under a new name, or DROP VIEW v first and lose that history (line 1, column 24)
  CREATE OR REPLACE VIEW v AS SELECT k, count(*) AS hits FROM e WHERE n > 0 GROUP BY k
                         ^

ALTER VIEW v ADD COLUMN x TEXT
----
error: ALTER VIEW can only RENAME TO; for any other change, use CREATE OR REPLACE VIEW (line 1, column 14)
  ALTER VIEW v ADD COLUMN x TEXT
               ^

-- A new column does not capture an alias.
CREATE VIEW w AS SELECT n % 2 AS odd, count(*) FROM e GROUP BY odd;
ALTER STREAM e ADD COLUMN odd TEXT
----
created view w
added odd to stream e
stream #1, time None: CREATE STREAM e (
  k TEXT,
  n BIGINT,
  odd TEXT
)
view #7 of #1, bucket 60, retention None, states [8]
  keys (odd BIGINT [1])
  measures (count BIGINT [0])

DROP STREAM e
----
error: stream "e" is read by v, w; DROP VIEW each of those first (line 1, column 13)
  DROP STREAM e
              ^

DROP VIEW e
----
error: "e" is a stream; use DROP STREAM (line 1, column 11)
  DROP VIEW e
            ^

DROP VIEW w; DROP VIEW IF EXISTS w; CREATE VIEW w AS SELECT count(*) FROM e
----
dropped view w
view w does not exist
created view w
loss: dropping view w deletes all of its history
view #9 of #1, bucket 60, retention None, states [10]
  keys ()
  measures (count BIGINT [0])

DROP VIEW v; DROP VIEW w; DROP STREAM e
----
dropped view v
dropped view w
dropped stream e
loss: dropping stream e deletes its events and its sources' positions
loss: dropping view v deletes all of its history
loss: dropping view w deletes all of its history

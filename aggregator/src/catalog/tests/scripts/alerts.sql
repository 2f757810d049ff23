CREATE STREAM s (k TEXT, v BIGINT); CREATE VIEW v WITH (export = true) AS SELECT k, count(*) AS n FROM s GROUP BY k
----
created stream s
created view v
stream #1, time None: CREATE STREAM s (
  k TEXT,
  v BIGINT
)
view #2 of #1, bucket 60, retention None, states [3]
  keys (k TEXT [0])
  measures (n BIGINT [0])

CREATE VIEW w WITH (export = true) AS SELECT k, avg(v) AS mean FROM s GROUP BY k
----
error: only a count, a sum or a histogram can be exported, and this view has none; select one (line 1, column 21)
  CREATE VIEW w WITH (export = true) AS SELECT k, avg(v) AS mean FROM s GROUP BY k
                      ^

CREATE ALERT a WITH (notify = 'oncall') AS SELECT k FROM v
----
error: there is no receiver "oncall"; run CREATE RECEIVER first (line 1, column 22)
  CREATE ALERT a WITH (notify = 'oncall') AS SELECT k FROM v
                       ^

CREATE RECEIVER oncall WITH (type = 'slack')
----
error: a receiver needs WITH (type = 'webhook', url = '...'); the other types are slack and alertmanager (line 1, column 17)
  CREATE RECEIVER oncall WITH (type = 'slack')
                  ^

CREATE RECEIVER oncall WITH (type = 'slak', url = 'https://chat.example/hush')
----
error: there is no type of receiver "slak"; did you mean "slack"? (line 1, column 30)
  CREATE RECEIVER oncall WITH (type = 'slak', url = 'https://chat.example/hush')
                               ^

CREATE RECEIVER oncall WITH (type = 'slack', url = 'chat.example/hush')
----
error: a url is an http:// or https:// address of at most 2 KiB, with no spaces (line 1, column 46)
  CREATE RECEIVER oncall WITH (type = 'slack', url = 'chat.example/hush')
                                               ^

CREATE RECEIVER oncall WITH (type = 'Slack', url = 'https://chat.example/hush')
----
created receiver oncall

create receiver oncall with (url = 'https://chat.example/hush', type = 'slack')
----
receiver oncall is unchanged
same version

CREATE RECEIVER oncall WITH (type = 'slack', url = 'https://chat.example/other')
----
error: receiver "oncall" already exists with another definition; use CREATE OR REPLACE RECEIVER (line 1, column 17)
  CREATE RECEIVER oncall WITH (type = 'slack', url = 'https://chat.example/other')
                  ^

CREATE ALERT a WITH (notify = 'oncall, oncal') AS SELECT k FROM v
----
error: there is no receiver "oncal"; did you mean "oncall"? (line 1, column 22)
  CREATE ALERT a WITH (notify = 'oncall, oncal') AS SELECT k FROM v
                       ^

CREATE ALERT a WITH (every = '0s') AS SELECT k FROM v
----
error: every is at least '100ms' (line 1, column 22)
  CREATE ALERT a WITH (every = '0s') AS SELECT k FROM v
                       ^

CREATE ALERT a WITH (evry = '1s') AS SELECT k FROM v
----
error: there is no alert option "evry"; did you mean "every"? (line 1, column 22)
  CREATE ALERT a WITH (evry = '1s') AS SELECT k FROM v
                       ^

CREATE ALERT a WITH (every = '1m', for = '5m', notify = 'oncall', message = '{k} is up') AS SELECT k FROM v
----
created alert a

CREATE ALERT a WITH (for = '300s', every = '60s', notify = 'oncall', message = '{k} is up') AS SELECT k FROM v
----
alert a is unchanged
same version

CREATE ALERT a AS SELECT k FROM v
----
error: alert "a" already exists with another definition; use CREATE OR REPLACE ALERT (line 1, column 14)
  CREATE ALERT a AS SELECT k FROM v
               ^

CREATE RULE r (least BIGINT DEFAULT 1, name TEXT DEFAULT 'it''s') WITH (notify = 'oncall') AS SELECT k, $name AS name FROM s WHERE v >= $least
----
created rule r
stream #6, time None: CREATE RULE r (least BIGINT DEFAULT 1, name TEXT DEFAULT 'it''s') WITH (notify = 'oncall') AS SELECT k, $name AS name FROM s WHERE v >= $least

ALTER RULE r SET least = 5, name = 'x'' OR true --'
----
altered rule r
stream #6, time None: CREATE RULE r (least BIGINT DEFAULT 5, name TEXT DEFAULT 'x'' OR true --') WITH (notify = 'oncall') AS SELECT k, $name AS name FROM s WHERE v >= $least

ALTER RULE r SET least = 5
----
rule r is unchanged
same version

CREATE RULE r (least BIGINT DEFAULT 1, name TEXT DEFAULT 'it''s') WITH (notify = 'oncall') AS SELECT k, $name AS name FROM s WHERE v >= $least
----
rule r is unchanged
same version

ALTER RULE r SET leest = 5
----
error: there is no parameter "leest"; did you mean "least"? (line 1, column 18)
  ALTER RULE r SET leest = 5
                   ^

ALTER RULE r SET least = 'five'
----
error: least: 'five' is not a BIGINT; write one like 200 (line 1, column 26)
  ALTER RULE r SET least = 'five'
                           ^

ALTER RULE r SET least = NULL
----
error: least: a parameter is a constant, and not NULL (line 1, column 26)
  ALTER RULE r SET least = NULL
                           ^

ALTER RULE r SET least = 5.5
----
error: least: a BIGINT is needed here, not a DOUBLE; use CAST(... AS BIGINT) (line 1, column 26)
  ALTER RULE r SET least = 5.5
                           ^

DROP RECEIVER oncall
----
error: receiver "oncall" is notified by a, r; change or drop each of those first (line 1, column 15)
  DROP RECEIVER oncall
                ^

CREATE OR REPLACE ALERT a AS SELECT k FROM v; DROP RULE r; DROP RECEIVER oncall
----
replaced alert a
dropped rule r
dropped receiver oncall
loss: dropping rule r deletes its windows and its rows

DROP ALERT b
----
error: there is no alert "b"; did you mean "a"? (line 1, column 12)
  DROP ALERT b
             ^

DROP ALERT a; DROP ALERT IF EXISTS a
----
dropped alert a
alert a does not exist

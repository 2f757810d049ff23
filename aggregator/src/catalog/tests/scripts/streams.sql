CREATE STREAM Events (ts TIMESTAMP WITH TIME ZONE, user VARCHAR, "Odd ""name""" INT,
  country TEXT FROM '/geo/it''s') WITH (FORMAT = 'csv', time = 'ts', header = true, delimiter = E';')
----
created stream events
stream #1, time Some(0): CREATE STREAM events (
  ts TIMESTAMP,
  user TEXT,
  "Odd ""name""" BIGINT,
  country TEXT FROM '/geo/it''s'
) WITH (delimiter = ';', format = 'csv', header = 'true', time = 'ts')

CREATE STREAM web WITH (format = 'access');
ALTER STREAM web ADD COLUMN took DOUBLE PRECISION, ADD cached BOOLEAN
----
created stream web
added took, cached to stream web
stream #2, time None: CREATE STREAM web (
  ts TIMESTAMP,
  agent TEXT,
  status BIGINT,
  took DOUBLE,
  cached BOOLEAN
) WITH (format = 'access')

-- Every definition that the stream has had still matches.
create stream web with (format = 'access');
alter stream web add column took double;
create stream web (ts timestamp, agent text, status bigint, took double) with (format = 'access')
----
stream web is unchanged
stream web is unchanged
stream web is unchanged
same version

CREATE STREAM web (ts TIMESTAMP) WITH (format = 'access')
----
error: stream "web" already exists with other columns; use ALTER STREAM ... ADD COLUMN to add one, or else DROP it first (line 1, column 15)
  CREATE STREAM web (ts TIMESTAMP) WITH (format = 'access')
                ^

CREATE STREAM web WITH (format = 'access', timezone = 'Europe/Paris')
----
error: stream "web" already exists with other options; change them with ALTER STREAM ... SET, or DROP it first (line 1, column 15)
  CREATE STREAM web WITH (format = 'access', timezone = 'Europe/Paris')
                ^

CREATE STREAM IF NOT EXISTS web (a TEXT); ALTER STREAM web ADD COLUMN IF NOT EXISTS took TEXT
----
stream web is unchanged
stream web is unchanged
same version

ALTER STREAM web ADD COLUMN took TEXT
----
error: stream "web" already has the column took DOUBLE; use ALTER COLUMN, or add this one under a new name, with FROM for its field (line 1, column 29)
  ALTER STREAM web ADD COLUMN took TEXT
                              ^

ALTER STREAM web DROP COLUMN took
----
dropped took from stream web
loss: dropping column took of stream web hides its values in the log from SELECT and new views
stream #2, time None: CREATE STREAM web (
  ts TIMESTAMP,
  agent TEXT,
  status BIGINT,
  cached BOOLEAN
) WITH (format = 'access')

ALTER STREAM wbe ADD COLUMN a TEXT
----
error: there is no stream "wbe"; did you mean "web"? (line 1, column 14)
  ALTER STREAM wbe ADD COLUMN a TEXT
               ^

CREATE OR REPLACE STREAM web (a TEXT)
----
error: a stream cannot be replaced; use ALTER STREAM, or DROP it and create it again (line 1, column 19)
  CREATE OR REPLACE STREAM web (a TEXT)
                    ^

CREATE STREAM s (a TEXT, b TEXT, A BIGINT)
----
error: the column "a" appears twice; remove or rename one (line 1, column 34)
  CREATE STREAM s (a TEXT, b TEXT, A BIGINT)
                                   ^

CREATE STREAM s (a TXET)
----
error: there is no type "txet"; did you mean "TEXT"? (line 1, column 20)
  CREATE STREAM s (a TXET)
                     ^

CREATE STREAM s (a VARCHAR(20))
----
error: types have no size; write TEXT (line 1, column 27)
  CREATE STREAM s (a VARCHAR(20))
                            ^

CREATE STREAM s (a TEXT NOT NULL)
----
error: expected a comma, FROM or ), found NOT (line 1, column 25)
  CREATE STREAM s (a TEXT NOT NULL)
                          ^

CREATE STREAM s (a TEXT) WITH (time = 'a', format = 'xml')
----
error: there is no format "xml" (line 1, column 44)
  CREATE STREAM s (a TEXT) WITH (time = 'a', format = 'xml')
                                             ^

CREATE STREAM s (a TEXT) WITH (format = 'csv', format = 'json')
----
error: the option "format" appears twice; remove one (line 1, column 48)
  CREATE STREAM s (a TEXT) WITH (format = 'csv', format = 'json')
                                                 ^

CREATE STREAM s (a TEXT) WITH (format = 'json
----
error: unterminated string literal; check the quotes and comments (line 1, column 41)
  CREATE STREAM s (a TEXT) WITH (format = 'json
                                          ^

CREATE STREAM "a/b" (a TEXT)
----
error: "a/b" cannot be part of a URL; use letters, digits, _ and - (line 1, column 15)
  CREATE STREAM "a/b" (a TEXT)
                ^

CREATE STRAEM s (a TEXT)
----
error: unexpected STRAEM; did you mean "STREAM"? (line 1, column 8)
  CREATE STRAEM s (a TEXT)
         ^

CREATE STREAM s (a TEXT)
CREATE STREAM t (a TEXT)
----
error: expected ; or the end, found CREATE (line 2, column 1)
  CREATE STREAM t (a TEXT)
  ^

SELECT * FROM web
----
error: a query cannot run among changes; send it alone, to POST /v1/select or with `cougar sql` (line 1, column 1)
  SELECT * FROM web
  ^

-- All or none: the next case finds the stream still there.
DROP STREAM web;
DROP STREAM nothing
----
error: there is no stream "nothing"; choose from events (line 3, column 13)
  DROP STREAM nothing
              ^

DROP STREAM web; DROP STREAM IF EXISTS web
----
dropped stream web
stream web does not exist
loss: dropping stream web deletes its events and its sources' positions

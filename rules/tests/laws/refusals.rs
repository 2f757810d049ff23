//! What is refused when a rule is created.

use crate::rig::{Catalog, apply, define};

/// A SELECT, and part of the reason that it is refused with.
const REFUSED: &str = "
ts, sum(v) OVER (ORDER BY ts) AS n FROM t => this window is unbounded
ts, sum(v) OVER (ORDER BY ts ROWS UNBOUNDED PRECEDING) AS n FROM t => this window is unbounded
ts, sum(v) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS n FROM t => cannot look ahead
ts, sum(v) OVER (ORDER BY ts ROWS BETWEEN 1 PRECEDING AND 2 PRECEDING) AS n FROM t => ends before it starts
ts, sum(v) OVER (ORDER BY ts RANGE 5 PRECEDING) AS n FROM t => expected a length of time
ts, sum(v) OVER (ORDER BY v ROWS 5 PRECEDING) AS n FROM t => write ORDER BY ts
ts, sum(v) OVER (ORDER BY ts DESC ROWS 5 PRECEDING) AS n FROM t => write ORDER BY ts
ts, sum(v) OVER w AS n FROM t => there is no window \"w\"
ts, rank() OVER (ORDER BY ts) AS n FROM t => cannot take OVER
ts, sum(id) OVER (ROWS 5 PRECEDING) AS n FROM t => needs a BIGINT or DOUBLE
ts FROM t WHERE count(*) OVER (ROWS 5 PRECEDING) > 1 => use QUALIFY
count(*) AS n FROM t => never ends
id FROM t GROUP BY id => would wait for ever
DISTINCT id FROM t => keep every row for ever
ts FROM t ORDER BY v => cannot be sorted
ts FROM t LIMIT 5 => no LIMIT
ts FROM t UNION SELECT ts FROM u => write UNION ALL
ts FROM t UNION ALL SELECT ts, v FROM u => has 2 columns, and the first 1
ts, v FROM t UNION ALL SELECT ts, id FROM u => the union's column v
ts, lag(v) OVER (ORDER BY ts) AS v FROM t UNION ALL SELECT ts, v FROM u => one event at a time
v FROM t GROUP BY tumble(ts, INTERVAL '1' MINUTE), id => differs within a window
* FROM t GROUP BY tumble(ts, INTERVAL '1' MINUTE) => in place of *
count(*) AS n FROM t GROUP BY tumble(ts, 60) => takes a time and a length
count(*) AS n FROM t GROUP BY session(ts, INTERVAL '0' SECOND) => more than zero
count(*) AS n FROM t GROUP BY tumble(ts, INTERVAL '1' MINUTE), session(ts, INTERVAL '1' MINUTE) => would wait for ever
tumble_end(ts, INTERVAL '1' MINUTE) AS ts FROM t GROUP BY tumble(ts, INTERVAL '1' MINUTE) => write window_end
count(*) AS n FROM t GROUP BY hop(ts, INTERVAL '1' MINUTE, INTERVAL '5' MINUTE) => no hopping windows
ts FROM timer('often') => not a cron pattern
ts FROM timer('0 0 30 2 *') => no date matches
ts FROM t WHERE v > $least => $least
ts FROM t WHERE v IN (SELECT v FROM u) => every event for ever
v AS ts FROM t => which is a BIGINT here
v + 1 FROM t => needs a name
ts, ts FROM t => appears twice
tss FROM t => did you mean
ts FROM r => there is no stream \"r\"
1 AS one => add FROM
t.ts FROM t JOIN u ON t.id = u.id => keep events for ever
t.ts FROM t JOIN u ON t.ts < u.ts => keep events for ever
t.ts FROM t JOIN u ON t.ts = u.ts OR t.v = 1 => keep events for ever
t.ts FROM t JOIN u ON t.ts < u.ts AND t.ts > u.ts => no two events
t.ts FROM t FULL JOIN u ON t.ts = u.ts => JOIN and LEFT JOIN
a.ts FROM (SELECT ts, v FROM t) a JOIN u ON a.ts = u.ts AND a.id = u.id => there is no column \"id\"
u.ts FROM (SELECT v FROM t) a JOIN u ON a.v = u.v => needs a time column
a.ts FROM (SELECT ts, lag(v) OVER (ORDER BY ts) AS v FROM t) a JOIN u ON a.ts = u.ts => a rule of its own
ts FROM (WITH a AS (SELECT ts FROM t) SELECT ts FROM a) => start of the rule
ts FROM t WHERE v - 1 > INTERVAL '1' SECOND => TIMESTAMP
t.ts FROM t JOIN t ON t.ts = t.ts => give each an alias
t.ts FROM t, u, t c => joins two streams
ts FROM t JOIN u ON t.ts = u.ts => say which
t.ts, count(*) OVER (ROWS 1 PRECEDING) AS n FROM t JOIN u ON t.ts = u.ts => cannot follow a join
ts FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.id = t.id) => keep events for ever
ts FROM t WHERE EXISTS (SELECT count(*) FROM u WHERE u.ts = t.ts) => SELECT 1 FROM
ts FROM t WHERE v = 1 OR EXISTS (SELECT 1 FROM u WHERE u.ts = t.ts) => joined to the rest of its WHERE by AND
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (a+ b) DEFINE a AS v = 1) => within = '60s'
* FROM t MATCH_RECOGNIZE (MEASURES FIRST(ts) AS ts PATTERN (a b) DEFINE a AS v = 1) => wait for ever for their turn
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (a*) DEFINE a AS v = 1) => matches everywhere
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (^ a) DEFINE a AS v = 1) => no first or last row
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (a{4000000000}) DEFINE a AS v = 1) => over 2000 steps
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (a) DEFINE b AS v = 1) => no pattern variable \"b\"
* FROM t MATCH_RECOGNIZE (MEASURES v AS v PATTERN (a) DEFINE a AS NEXT(v) = 1) => NEXT would wait
* FROM t MATCH_RECOGNIZE (MEASURES sum(a.v + b.v) AS v PATTERN (a b) DEFINE a AS true) => the same variable
* FROM t MATCH_RECOGNIZE (MEASURES stddev(v) AS v PATTERN (a) DEFINE a AS true) => has plain count, sum, avg, min and max;
* FROM t MATCH_RECOGNIZE (MEASURES v AS v ALL ROWS PER MATCH PATTERN (a) DEFINE a AS true) => ONE ROW PER MATCH";

#[track_caller]
fn assert_refused(catalog: &Catalog, sql: &str, reason: &str) {
    let error = apply(catalog, sql).err().unwrap_or_else(|| panic!("{sql} was accepted"));
    assert!(error.to_string().contains(reason) && error.position().is_some(), "{sql}\n{error}");
}

#[test]
fn what_cannot_run_is_refused_with_its_reason_and_place() {
    let catalog = define("").unwrap();
    for (select, reason) in REFUSED.lines().filter_map(|line| line.split_once(" => ")) {
        assert_refused(&catalog, &format!("CREATE RULE r AS SELECT {select}"), reason);
    }
    let options = [
        ("latenes = '1s'", "did you mean"),
        ("idle = 'soon'", "not a duration"),
        ("within = '1s'", "this rule has none"),
        ("on_expiry = true", "on_expiry"),
        ("timezone = 'Mars/Olympus'", "zone"),
        ("webhook = 'example.com'", "http:// or https://"),
    ];
    for (option, reason) in options {
        assert_refused(
            &catalog,
            &format!("CREATE RULE r WITH ({option}) AS SELECT ts FROM t"),
            reason,
        );
    }
}

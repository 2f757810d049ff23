//! Two ways to write one rule give the same rows.

use crate::rig::{LATENESS, assert_rows, random_log, run, seeds};

/// Pairs of lines.
const SAME: &str = "
(SELECT ALL ts, seq FROM t)
SELECT ts, seq FROM t

WITH t AS (SELECT seq, v, ts FROM t WHERE v > 1), n AS (SELECT seq, sum(v) OVER (ROWS 2 PRECEDING) AS s FROM t) SELECT n.* FROM n WHERE s > 9
SELECT seq, sum(v) OVER (ROWS 2 PRECEDING) AS s FROM t WHERE v > 1 QUALIFY s > 9

SELECT seq, lag(v, 2, -x) OVER (PARTITION BY id ORDER BY ts) AS m FROM t
SELECT seq, CASE WHEN count(*) OVER w = 3 THEN first_value(v) OVER w ELSE -x END AS m FROM t WINDOW w AS (PARTITION BY id ROWS 2 PRECEDING)

SELECT seq FROM t QUALIFY ts - lag(ts) OVER (PARTITION BY id ORDER BY ts) > INTERVAL '1' SECOND
SELECT seq FROM t QUALIFY ts > lag(ts) OVER (PARTITION BY id ORDER BY ts) + INTERVAL '1' SECOND

SELECT a.seq, b.v FROM t a JOIN u b ON a.ts - b.ts <= INTERVAL '3' SECOND AND INTERVAL '1' SECOND > (b.ts - a.ts)
SELECT a.seq, b.v FROM t a JOIN u b ON b.ts >= a.ts - INTERVAL '3' SECOND AND b.ts < a.ts + INTERVAL '1' SECOND

SELECT a.seq, b.v FROM t a JOIN u b ON b.ts - a.ts BETWEEN INTERVAL '-2' SECOND AND INTERVAL '4' SECOND AND b.ts - a.ts NOT BETWEEN INTERVAL '0' SECOND AND INTERVAL '1' SECOND AND INTERVAL '3' SECOND <> b.ts - a.ts
SELECT a.seq, b.v FROM t a JOIN u b ON b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts + INTERVAL '4' SECOND AND b.ts NOT IN (a.ts, a.ts + INTERVAL '1' SECOND, a.ts + INTERVAL '3' SECOND)

SELECT * FROM (SELECT v AS w, ts AS at, id AS key FROM t WHERE v > 1) a JOIN (SELECT id, ts FROM u) b ON key = id AND ts BETWEEN at AND at + INTERVAL '2' SECOND
SELECT a.v AS w, a.ts AS at, a.id AS key, b.id, b.ts FROM t a JOIN u b ON a.id = b.id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '2' SECOND WHERE a.v > 1

WITH high AS (SELECT id, ts FROM u WHERE v > 3) SELECT seq FROM t WHERE NOT (EXISTS (SELECT 1 FROM high WHERE id = t.id AND ts = t.ts))
SELECT seq FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE v > 3 AND id = t.id AND ts = t.ts)

SELECT * FROM (SELECT v AS w, id, ts FROM t) s MATCH_RECOGNIZE (PARTITION BY s.id ORDER BY s.ts MEASURES ts AS ts, a.w AS w AFTER MATCH SKIP TO b PATTERN (a b c) DEFINE c AS c.ts - a.ts < INTERVAL '2' SECOND)
SELECT * FROM t MATCH_RECOGNIZE (PARTITION BY id ORDER BY ts MEASURES ts AS ts, a.v AS w AFTER MATCH SKIP TO LAST b PATTERN (a b c) DEFINE c AS c.ts < a.ts + INTERVAL '2' SECOND)";

#[test]
fn another_spelling_gives_the_same_rows() {
    for (one, other) in SAME.trim().split("\n\n").map(|pair| pair.split_once('\n').unwrap()) {
        let mut rows_checked = 0;
        seeds(4, |rng| {
            let log = random_log(rng, 80, &["t", "u"]);
            let [found, wanted] = [one, other].map(|select| {
                run(&format!("CREATE RULE r WITH ({LATENESS}) AS {select}"), &log, rng)
            });
            assert_rows(one, &found, &wanted, 0.0);
            rows_checked += wanted.len();
        });
        assert!(rows_checked > 0, "{other}");
    }
}

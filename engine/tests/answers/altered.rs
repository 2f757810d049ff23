//! Streams and views that change, and keep their history.

use std::sync::atomic::Ordering::Relaxed;

use cougar_engine::{RowsFrom, Service};
use serde_json::json;

use crate::repairs::holds_throughout;
use crate::rig::{Rig, cells, select};

const MEASURES: &str = "count(*) AS n, count(x) AS some, sum(x) AS total, avg(x) AS mean, min(x) AS least, \
    max(x + 1) AS most, round(stddev(x), 6) AS spread, count(DISTINCT x) AS exact, approx_count_distinct(x) AS about, \
    median(x) AS middle, topk(x, 2) AS top, topk(k, 2, x) AS heavy, histogram(x, 2, 5) AS bars, last(x) AS latest, \
    arg_max(k, x) AS best";

/// Lines a minute apart. The fields `key` and `x` are what these make of a line's number.
fn events(
    numbers: std::ops::Range<i64>,
    key: impl Fn(i64) -> serde_json::Value,
    x: impl Fn(i64) -> f64,
) -> String {
    let whole =
        |number: f64| if number.fract() == 0.0 { json!(number as i64) } else { json!(number) };
    let line = |n: i64| json!({"ts": 1_772_323_200 + n * 60, "key": key(n), "k": format!("k{}", n % 3), "x": whole(x(n))});
    numbers.map(|n| format!("{}\n", line(n))).collect()
}

/// One node has had the column's new type all along, and the other gets it half way.
#[test]
fn history_from_before_a_change_of_type_reads_as_if_it_had_come_after() {
    for (key_type, is_version_1) in
        [("DOUBLE", false), ("DOUBLE", true), ("TEXT", false), ("TEXT", true)]
    {
        let schema = |key_type: &str, x_type: &str| {
            format!(
                "CREATE STREAM s (ts TIMESTAMP, key {key_type}, k TEXT, x {x_type}) WITH (time = 'ts');
                 CREATE VIEW v AS SELECT key, k, {MEASURES} FROM s GROUP BY key, k"
            )
        };
        let (mut altered, clean) =
            (Rig::new(|config| config.memory_bytes = 16 << 20), Rig::new(|_| {}));
        altered.has_old_peer.store(is_version_1, Relaxed);
        altered.sql(&schema("BIGINT", "BIGINT"));
        clean.sql(&schema(key_type, "DOUBLE"));
        // Some keys are too large for a DOUBLE to tell apart, and as text they all sort otherwise.
        let key = |n: i64| match n % 11 {
            0 => json!(null),
            1..4 => json!((1 << 60) + n % 11),
            other => json!(other.pow(3) - 200),
        };
        let send = |altered: &Rig, lines: String| {
            assert_eq!([altered, &clean].map(|rig| rig.send("s", &lines).rejected), [0, 0]);
        };
        send(&altered, events(0..6_000, key, |n| (n % 7) as f64));
        altered.node().checkpoint().unwrap();
        altered.node().upkeep().unwrap();
        altered.has_old_peer.store(false, Relaxed);
        send(&altered, events(6_000..6_100, key, |n| (n % 9) as f64));
        let results = altered.node().sql(
            &format!("ALTER STREAM s ALTER key TYPE {key_type}, ALTER COLUMN x TYPE DOUBLE"),
            true,
        );
        assert!(results.unwrap()[0].ends_with("in stream s; view v changed with it"));
        send(&altered, events(5_950..6_200, key, |n| (n % 8) as f64 / 2.0));
        altered.sql("CREATE VIEW later AS SELECT key, sum(x) AS total FROM s GROUP BY key");
        holds_throughout(&mut altered, |altered| {
            for question in [
                "v",
                "v?by=key,k",
                "v?by=k&step=1d",
                "v?where=key = '16'&step=1h",
                "v?where=key IN ('1152921504606846977', '-75') AND k = 'k1'",
            ] {
                assert_eq!(
                    altered.rows(question),
                    clean.rows(question),
                    "{question} by {key_type}"
                );
            }
            assert_eq!(altered.rows("later?by=key"), clean.rows("v?by=key&select=total"));
            assert_eq!(
                cells(&select(altered.node(), "SELECT sum(x) FROM s").unwrap()),
                clean.rows("v?select=total")
            );
        });
    }
}

#[test]
fn a_change_that_a_reader_would_mind_is_refused_by_its_name() {
    let rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s (ts TIMESTAMP, a BIGINT, b BIGINT, c BIGINT, d DOUBLE, e TEXT) WITH (time = 'ts');
         CREATE VIEW tens AS SELECT substr(e, a) AS ten, count(DISTINCT b) AS bs FROM s GROUP BY ten;
         CREATE VIEW other AS SELECT d, count(*) AS n FROM s GROUP BY d;
         CREATE RULE r AS SELECT ts, c FROM s",
    );
    for (change, cause) in [
        ("STREAM s ALTER a TYPE DOUBLE", "view tens needs this column's present type"),
        ("STREAM s ALTER b TYPE TEXT", "view tens has history"),
        ("STREAM s ALTER d TYPE TEXT", "view other has history"),
        ("STREAM s ALTER c TYPE TEXT", "rule r reads this column"),
        ("STREAM s ALTER d TYPE BIGINT", "a DOUBLE cannot become a BIGINT"),
        ("STREAM s ALTER ts TYPE TEXT", "the stream's time"),
        ("STREAM s ALTER f TYPE TEXT", "no column \"f\""),
        ("STREAM s DROP ts", "the stream's time"),
        ("STREAM s DROP COLUMN b", "view tens reads this column"),
        ("STREAM s ADD f TEXT, DROP c", "rule r reads this column"),
        ("STREAM s SET (topic = 'x')", "topic cannot change"),
        ("STREAM s SET (timezone = 'Mars')", "Mars"),
        ("STREAM s SET (pattern = 'x')", "is for format = 'regex'"),
        ("STREAM s RESET (time)", "also SET (time = 'ts')"),
        ("STREAM r ALTER c TYPE DOUBLE", "is a rule"),
        ("VIEW tens RENAME TO other", "already a view \"other\""),
        ("VIEW tens RENAME TO other; DROP VIEW other", "already a view \"other\""),
        ("VIEW tens RENAME TO s", "already a stream"),
        ("VIEW s RENAME TO z", "keeps its name"),
        ("VIEW tens SET (retention = '1d')", "CREATE OR REPLACE VIEW"),
    ] {
        let error = rig.node().sql(&format!("ALTER {change}"), true).unwrap_err();
        assert!(error.message.contains(cause), "{change}: {error}");
    }
    assert_eq!(rig.node().catalog().version(), 1);
}

#[test]
fn fields_options_and_dropped_columns_are_for_later_lines_and_a_file_of_them_applies_again() {
    const FILE: &str = "
        CREATE STREAM s (junk TEXT, ts TIMESTAMP, id BIGINT FROM 'user.id') WITH (time = 'ts');
        CREATE VIEW v WITH (bucket = '1h') AS SELECT id, count(*) AS n FROM s GROUP BY id;";
    const CHANGES: &str = "
        ALTER STREAM s ALTER id SET FROM '/user/id', DROP COLUMN junk, SET (timezone = 'Asia/Tokyo');
        ALTER STREAM s ADD more TEXT; CREATE RULE r WITH (lateness = '0s') AS SELECT * FROM s";
    let line = r#"{"junk": "j", "ts": "2026-03-01 12:00:00", "user": {"id": 7}, "more": "m"}"#;
    let mut rig = Rig::new(|_| {});
    rig.sql(FILE);
    rig.send("s", line);
    assert!(rig.node().sql(CHANGES, false).unwrap_err().message.contains("dropping column junk"));
    let results = rig.node().sql(CHANGES, true).unwrap();
    assert_eq!(
        results[0],
        "changed the field of id in and dropped junk from and changed timezone of stream s"
    );
    rig.send("s", line);
    holds_throughout(&mut rig, |rig| {
        assert_eq!(
            rig.rows("v?by=id&step=1h"),
            ["2026-03-01T03:00:00Z | 7 | 1", "2026-03-01T12:00:00Z | null | 1"]
        );
        let all = select(rig.node(), "SELECT * FROM s ORDER BY ts").unwrap();
        assert_eq!(Vec::from_iter(all.columns.iter().map(|it| &it.name)), ["ts", "id", "more"]);
        let version = rig.node().catalog().version();
        rig.node().sql(&format!("{FILE}{CHANGES}"), false).unwrap();
        assert_eq!(rig.node().catalog().version(), version);
    });
    assert_eq!(rig.node().streams().unwrap().iter().map(|it| it.columns.len()).max(), Some(3));
    rig.sql("ALTER STREAM s ADD junk BIGINT FROM 'n'; ALTER STREAM s SET (format = 'logfmt'), ALTER id SET FROM 'id'");
    rig.send("s", "ts=2026-03-02T00:00:00Z id=8 n=5");
    assert_eq!(
        cells(&select(rig.node(), "SELECT id, junk FROM s ORDER BY ts").unwrap()),
        ["7 | null", "null | null", "8 | 5"]
    );
}

#[test]
fn a_rule_follows_a_widened_column_with_its_window_and_its_readers() {
    let mut rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s (ts TIMESTAMP, key BIGINT, x BIGINT) WITH (time = 'ts');
         CREATE RULE sums WITH (lateness = '0s') AS
         SELECT ts, sum(x) OVER (ORDER BY ts RANGE INTERVAL '2 minutes' PRECEDING) AS recent FROM s;
         CREATE RULE counts WITH (lateness = '0s') AS SELECT ts, count(*) OVER (ORDER BY ts ROWS 99 PRECEDING) AS n FROM s;
         CREATE VIEW v AS SELECT max(recent) AS recent FROM sums",
    );
    rig.send("s", &events(0..3, |_| json!(1), |_| 1.0));
    rig.node().upkeep().unwrap();
    let results =
        rig.node().sql("ALTER STREAM s ALTER x TYPE DOUBLE, ALTER key TYPE TEXT", false).unwrap();
    assert!(results[0].contains("rule sums, view v changed with it"), "{results:?}");
    rig.send("s", &events(3..7, |_| json!("a"), |_| 0.5));
    holds_throughout(&mut rig, |rig| {
        rig.node().upkeep().unwrap();
        let values = Vec::from_iter(rig.rows("v?step=1m").iter().map(|row| row[23..].to_owned()));
        assert_eq!(values, ["1", "2", "3", "2.5", "2", "1.5"]);
        let rows = rig.node().rule_rows("counts", &RowsFrom::Start).unwrap().rows;
        assert!(rows[5].json.ends_with("\"n\":6}"), "{rows:?}");
    });
}

#[test]
fn a_further_key_is_null_in_history_even_for_a_measure_that_is_filled_later() {
    let mut rig = Rig::new(|_| {});
    let view = |keys, more| {
        format!(
            "CREATE OR REPLACE VIEW v AS SELECT {keys}, count(*) AS n{more} FROM s GROUP BY {keys}"
        )
    };
    rig.sql(&format!(
        "CREATE STREAM s (ts TIMESTAMP, key BIGINT, k TEXT, x BIGINT) WITH (time = 'ts'); {}",
        view("key", "")
    ));
    rig.send("s", &events(0..6, |_| json!(1), |_| 2.0));
    rig.node().checkpoint().unwrap();
    assert!(
        rig.node()
            .sql(&view("k, key", ""), true)
            .unwrap_err()
            .message
            .contains("a further one, last")
    );
    assert!(
        rig.node().sql(&view("key, k", ", sum(x) AS total"), false).unwrap()[0]
            .contains("NULL for k")
    );
    rig.send("s", &events(6..8, |_| json!(1), |_| 2.0));
    rig.sql(&view("key, k", ", sum(x) AS total, max(x) AS most"));
    holds_throughout(&mut rig, |rig| {
        assert_eq!(rig.rows("v?by=k"), ["k0 | 1 | 2 | 2", "k1 | 1 | 2 | 2", "null | 6 | 12 | 2"]);
        assert_eq!(rig.rows("v?where=key = 1 AND k IS NULL&select=n"), ["6"]);
        let warns = |question| !rig.ask(question).unwrap().warnings.is_empty();
        assert_eq!(
            ["v?by=k", "v?where=k = 'k0'", "v?by=key", "v?by=k&from=2026-03-01T00:06:00Z"]
                .map(warns),
            [true, true, false, false]
        );
        assert_eq!(
            rig.node().views().unwrap()[0].keys[1].complete_from.as_deref(),
            Some("2026-03-01T00:06:00Z")
        );
    });
    assert!(
        rig.node().sql("DELETE FROM s WHERE k = 'k0'", true).unwrap()[0]
            .contains("keeps any from before k was")
    );
}

#[test]
fn views_are_swapped_in_one_request_either_way() {
    let mut rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s (x BIGINT); CREATE VIEW \"A-1\" AS SELECT count(*) AS n FROM s;
         CREATE VIEW b AS SELECT sum(x) AS n FROM s",
    );
    rig.send("s", r#"{"x": 5}"#);
    rig.node().sql(r#"ALTER VIEW "A-1" RENAME TO b; ALTER VIEW b RENAME TO "A-1""#, false).unwrap();
    holds_throughout(&mut rig, |rig| assert_eq!([rig.rows("A-1"), rig.rows("b")], [["5"], ["1"]]));
    rig.node().sql(r#"ALTER VIEW b RENAME TO old; ALTER VIEW "A-1" RENAME TO b"#, false).unwrap();
    assert_eq!([rig.rows("b?read=committed"), rig.rows("old")], [["5"], ["1"]]);
    assert_eq!(rig.node().views().unwrap()[0].sql, "CREATE VIEW b AS SELECT sum(x) AS n FROM s");
}

#[test]
fn downsampled_history_is_smaller_and_answers_alike_before_and_after_compaction() {
    let mut rig = Rig::new(|_| {});
    let view = |name: &str, options: &str| {
        format!(
            "CREATE OR REPLACE VIEW {name} {options} AS SELECT k, {MEASURES} FROM s GROUP BY k;"
        )
    };
    rig.sql(&format!(
        "CREATE STREAM s (ts TIMESTAMP, k TEXT, x BIGINT) WITH (time = 'ts'); {}{}",
        view("fine", ""),
        view("v", "")
    ));
    rig.set_clock("2026-03-05T00:10:00Z");
    rig.send("s", &events(0..5_760, |_| json!(1), |n| (n % 7) as f64));
    let coarser = view("v", "WITH (downsample = '1h after 12h, 1d after 2d')");
    assert!(
        rig.node()
            .sql(&coarser, false)
            .unwrap_err()
            .message
            .contains("only buckets of 1 hour in history older than 12 hours")
    );
    rig.sql(&coarser);
    let check = |rig: &Rig| {
        for question in
            ["?step=1d&by=k", "?step=1h&from=2026-03-03", "?step=1m&from=2026-03-04T12:00:00Z"]
        {
            let answer = rig.ask(&format!("v{question}")).unwrap();
            assert_eq!(
                (crate::rig::lines(&answer), answer.warnings),
                (rig.rows(&format!("fine{question}")), vec![])
            );
        }
        let question = "v?step=1m&select=n&from=2026-03-02&to=2026-03-03T02:00:00Z";
        assert_eq!(
            rig.rows(question),
            [
                "2026-03-02T00:00:00Z | 1440",
                "2026-03-03T00:00:00Z | 60",
                "2026-03-03T01:00:00Z | 60"
            ]
        );
        assert!(rig.ask(question).unwrap().warnings[0].contains("keeps only buckets of 1d"));
        let cut = rig.ask("v?select=n&from=2026-03-01T10:00:00Z&to=2026-03-03").unwrap();
        assert_eq!(crate::rig::lines(&cut), ["1440"]);
        assert!(cut.warnings[0].ends_with("was read as 2026-03-02T00:00:00Z"));
        let warnings = |sql| select(rig.node(), sql).unwrap().warnings.len();
        let by = [
            "SELECT date_trunc('day', time), MEASURE(n) FROM v GROUP BY 1",
            "SELECT time, MEASURE(n) FROM v GROUP BY 1",
        ];
        assert_eq!(by.map(warnings), [0, 2]);
    };
    holds_throughout(&mut rig, check);
    let [fine, coarse] = &rig.node().views().unwrap()[..] else { panic!() };
    assert_eq!((fine.stored_rows, coarse.stored_rows), (5_760, 2 * 3 + 36 * 3 + 720));
    assert!(coarse.stored_bytes * 2 < fine.stored_bytes);
    assert!(
        rig.node()
            .sql("DELETE FROM s WHERE ts < '2026-03-01 10:00'", true)
            .is_ok_and(|it| it[0].contains("view v keeps those in the bucket of 1d"))
    );
    rig.sql(&view("v", ""));
    assert!(!rig.ask("v?step=1h").unwrap().warnings.is_empty(), "the hours do not come back");

    for (option, cause) in [
        ("1h", "write '1h after 7d"),
        ("90s after 1d", "multiple of the 1m"),
        ("90m after 1d", "divides an hour"),
        ("1h after 7d, 1d after 7d", "a longer time"),
    ] {
        let error = rig
            .node()
            .sql(&view("w", &format!("WITH (downsample = '{option}')")), true)
            .unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_views_size_moves_from_memory_to_the_store() {
    let rig = Rig::new(|_| {});
    rig.sql("CREATE STREAM s (ts TIMESTAMP, k TEXT) WITH (time = 'ts'); CREATE VIEW v AS SELECT k, count(*) AS n FROM s GROUP BY k");
    let sizes = || {
        rig.node()
            .views()
            .unwrap()
            .pop()
            .map(|it| (it.memory_bytes > 0, it.stored_bytes, it.stored_rows))
            .unwrap()
    };
    assert_eq!(sizes(), (false, 0, 0));
    rig.send("s", &events(0..100, |_| json!(1), |_| 1.0));
    assert_eq!(sizes(), (true, 0, 0));
    rig.rows("v");
    assert_eq!(sizes(), (true, 0, 0));
    rig.node().checkpoint().unwrap();
    assert_eq!(sizes(), (false, rig.node().status().store.segments_bytes, 100));
}

#[test]
fn a_change_that_would_shift_or_merge_values_is_refused_or_listed_as_a_loss() {
    let rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s (a TIMESTAMP, b TIMESTAMP, id BIGINT, n BIGINT)
         WITH (format = 'csv', header = false, time = 'a');
         CREATE VIEW v AS SELECT id, sum(n) AS n FROM s GROUP BY id",
    );
    let losses = |change| {
        let options = cougar_engine::SqlOptions { allow_data_loss: true, dry_run: true };
        rig.node()
            .execute(&format!("ALTER STREAM s {change}"), options)
            .map(|it| it.losses.concat())
    };
    assert!(losses("DROP b").unwrap_err().message.contains("by their places"));
    assert!(losses("SET (time = 'b')").unwrap().contains("take that for their b"));
    assert!(losses("ALTER id TYPE DOUBLE").unwrap().contains("beyond 2^53"));
    assert_eq!(losses("ALTER n TYPE DOUBLE").unwrap(), "");
}

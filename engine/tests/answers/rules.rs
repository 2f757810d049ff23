//! Rules on a node: exactly once through crashes, and their rows for subscribers.

use cougar_engine::{Delivery, ErrorKind, RowsFrom, RuleRow, RuleState, Service};
use serde_json::{Value, json};

use crate::rig::Rig;

pub const STREAM: &str =
    "CREATE STREAM s (ts TIMESTAMP, id TEXT, v BIGINT) WITH (format = 'json', time = 'ts')";
const COPY: &str = "CREATE RULE r WITH (lateness = '0s', idle = '1h') AS SELECT ts, v FROM s";

pub fn line(second: i64, id: impl ToString, v: i64) -> String {
    format!("{}\n", json!({"ts": 1_772_000_000 + second, "id": id.to_string(), "v": v}))
}

pub fn lines(values: std::ops::Range<i64>) -> String {
    values.map(|v| line(v, "a", v)).collect()
}

/// The rule's rows once it has caught up, and whether some were missed.
pub fn follow(rig: &Rig, rule: &str, mut from: RowsFrom) -> (Vec<RuleRow>, bool) {
    rig.node().upkeep().unwrap();
    let (mut rows, mut gap) = (Vec::new(), false);
    loop {
        let page = rig.node().rule_rows(rule, &from).unwrap();
        rows.extend(page.rows);
        (from, gap) = (RowsFrom::After(page.next), gap || page.gap);
        if !page.more {
            return (rows, gap);
        }
    }
}

pub fn values(rows: &[RuleRow]) -> Vec<i64> {
    rows.iter()
        .map(|row| serde_json::from_str::<Value>(&row.json).unwrap()["v"].as_i64().unwrap())
        .collect()
}

fn lose_the_log(rig: &mut Rig) {
    std::fs::remove_dir_all(rig.config.data.join("log")).unwrap();
    rig.log_id += 1;
    rig.restart();
}

/// Runs a chain of rules, one of which is replaced on the way. `trouble` may strike after each request.
fn chain(mut trouble: impl FnMut(&mut Rig)) -> [Vec<String>; 3] {
    let sums = |least| {
        format!(
            "CREATE OR REPLACE RULE sums WITH (lateness = '3s', idle = '1h') AS
             SELECT ts, id, sum(v) OVER (PARTITION BY id ORDER BY ts RANGE INTERVAL '20' SECOND PRECEDING) AS v
             FROM s WHERE v >= {least}"
        )
    };
    let (mut rig, mut rng) = (Rig::new(|config| config.shards = 1), fastrand::Rng::with_seed(1));
    rig.sql(&format!(
        "{STREAM}; {};
         CREATE RULE quiet WITH (lateness = '0s', idle = '1h') AS SELECT ts, id FROM sums a WHERE NOT EXISTS
           (SELECT 1 FROM sums b WHERE b.id = a.id AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '4' SECOND);
         CREATE VIEW counts AS SELECT id, count(*) AS times FROM quiet GROUP BY id",
        sums(0)
    ));
    for request in 0..15 {
        let body: String = (0..8)
            .map(|row| line(request * 8 + row - rng.i64(0..5), rng.u8(..4), rng.i64(0..9)))
            .collect();
        for _ in 0..2 {
            rig.node()
                .ingest("s", body.as_bytes(), Delivery::IdempotencyKey(request.to_string()))
                .unwrap();
            trouble(&mut rig);
        }
        if request == 7 {
            rig.sql(&sums(3));
        }
    }
    let rows = |rule| {
        Vec::from_iter(follow(&rig, rule, RowsFrom::Start).0.into_iter().map(|row| row.json))
    };
    [rows("sums"), rows("quiet"), rig.rows("counts?by=id")]
}

#[test]
fn crashes_change_no_row_of_a_chain() {
    let calm = chain(|_| {});
    assert!(calm[0].len() > 50 && calm[1].len() > 10 && calm[2].len() == 4, "{calm:?}");
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let troubled = chain(|rig| match rng.u8(..6) {
            0 => rig.restart(),
            1 => rig.node().checkpoint().unwrap(),
            2 => rig.node().upkeep().unwrap(),
            _ => {}
        });
        assert_eq!(troubled, calm, "seed {seed}");
    }
    let mut requests = 0;
    let [.., counts] = chain(|rig| {
        requests += 1;
        // Late enough that the replacement has had the log to warm from.
        if requests > 18 && requests % 4 == 0 {
            rig.node().checkpoint().unwrap();
            lose_the_log(rig);
        }
    });
    assert_eq!(counts, calm[2]);
}

#[test]
fn a_replaced_rule_counts_earlier_events_but_emits_none_of_them() {
    let mut rig = Rig::new(|_| {});
    let fares = |fare| {
        format!(
            "CREATE OR REPLACE RULE r WITH (lateness = '0s', idle = '1h') AS
             SELECT ts, count(*) OVER (ORDER BY ts RANGE INTERVAL '5' MINUTE PRECEDING) AS v FROM s WHERE v = {fare}"
        )
    };
    rig.sql(STREAM);
    rig.send("s", &line(90, "before the rule", 500));
    rig.sql(&fares(400));
    for (second, fare) in [(91, 500), (100, 400), (200, 500), (300, 400), (310, 500), (320, 0)] {
        rig.send("s", &line(second, "a", fare));
    }
    rig.sql(&fares(500));
    rig.restart();
    rig.send(
        "s",
        &[line(330, "a", 400), line(340, "a", 500), line(510, "a", 500), line(511, "a", 0)]
            .concat(),
    );
    assert_eq!(values(&follow(&rig, "r", RowsFrom::Start).0), [1, 2, 4, 3]);
}

#[test]
fn a_subscriber_resumes_from_any_id_and_ids_never_repeat() {
    let mut rig = Rig::new(|_| {});
    rig.sql(&format!("{STREAM}; {COPY}"));
    for range in [0..3, 3..9_000, 9_000..9_004] {
        rig.send("s", &lines(range));
        rig.node().upkeep().unwrap();
    }
    let (all, _) = follow(&rig, "r", RowsFrom::Start);
    assert_eq!(values(&all), Vec::from_iter(0..9_004));
    for recent in [0, 4, 6] {
        assert_eq!(follow(&rig, "r", RowsFrom::Recent(recent as u64)).0, all[9_004 - recent..]);
    }
    for _ in 0..2 {
        for seen in [1, 2, 8_999, 9_003] {
            assert!(
                follow(&rig, "r", RowsFrom::After(all[seen].id.clone()))
                    == (all[seen + 1..].to_vec(), false)
            );
        }
        rig.node().checkpoint().unwrap();
        rig.restart();
        assert_eq!(follow(&rig, "r", RowsFrom::Recent(6)).0, all[9_004 - 6..]);
    }
    assert_eq!(
        rig.node().rule_rows("r", &RowsFrom::After("7".into())).unwrap_err().kind,
        ErrorKind::Invalid
    );

    let last = RowsFrom::After(all[9_003].id.clone());
    rig.sql(&format!("DROP RULE r; {COPY}"));
    rig.send("s", &lines(0..2));
    let (again, _) = follow(&rig, "r", last.clone());
    rig.node().checkpoint().unwrap();
    lose_the_log(&mut rig);
    rig.send("s", &lines(2..4));
    let (anew, gap) = follow(&rig, "r", last);
    assert_eq!((values(&again), values(&anew), gap), (vec![0, 1], vec![2, 3], true));
    let ids = std::collections::BTreeSet::from_iter(
        all.iter().chain(&again).chain(&anew).map(|row| &row.id),
    );
    assert_eq!(ids.len(), 9_008);
}

#[test]
fn a_small_log_waits_for_the_rules_and_tells_a_slow_subscriber() {
    let rig = Rig::new(|config| config.log_bytes = 64 << 10);
    rig.sql(&format!("{STREAM}; {COPY}; CREATE VIEW total AS SELECT count(*) AS n FROM r"));
    rig.send("s", &lines(0..1));
    let (first, mut refusals) = (follow(&rig, "r", RowsFrom::Start).0.remove(0), 0);
    for start in (1..15_000).step_by(500) {
        while let Err(error) =
            rig.node().ingest("s", lines(start..start + 500).as_bytes(), Delivery::AtLeastOnce)
        {
            assert!(error.kind == ErrorKind::Unavailable && refusals < 100, "{error}");
            refusals += 1;
            rig.node().checkpoint().unwrap();
            rig.node().upkeep().ok();
        }
    }
    rig.node().checkpoint().unwrap();
    let (rest, gap) = follow(&rig, "r", RowsFrom::After(first.id));
    assert_eq!(
        (rig.rows("total"), values(&rest).pop(), gap),
        (vec!["15001".to_owned()], Some(15_000), true)
    );
    assert!(refusals > 0);
}

#[test]
fn a_rule_that_outgrows_its_share_stops_and_harms_nothing_else() {
    let mut rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    let wide = |key| {
        format!(
            "CREATE OR REPLACE RULE wide WITH (lateness = '0s') AS SELECT v FROM s QUALIFY count(*) OVER (PARTITION BY {key} ROWS 1 PRECEDING) < 2"
        )
    };
    rig.sql(&format!("{STREAM}; {COPY} WHERE v % 10000 = 0; {}; CREATE VIEW total AS SELECT count(*) AS n FROM s", wide("v")));
    for start in (0..24_000).step_by(4_000) {
        rig.send("s", &lines(start..start + 4_000));
    }
    assert_eq!(values(&follow(&rig, "r", RowsFrom::Start).0), [0, 10_000, 20_000]);
    rig.node().checkpoint().unwrap();
    rig.restart();
    let report = rig.node().rules().unwrap().pop().unwrap();
    assert!(report.state == RuleState::Stopped && report.error.unwrap().contains("--memory"));
    assert_eq!(rig.rows("total"), ["24000"]);
    rig.sql(&wide("id"));
    assert_eq!(rig.node().rules().unwrap()[1].state, RuleState::Running);
}

#[test]
fn only_a_rule_writes_its_stream() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{STREAM}; {COPY}"));
    rig.send("s", &lines(0..5));
    rig.node().upkeep().unwrap();
    let error = rig.node().ingest("r", lines(0..1).as_bytes(), Delivery::AtLeastOnce).unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("only the rule writes"));
    let source = rig.node().sources("r").unwrap().remove(0);
    assert_eq!(rig.node().forget_source("r", &source.id).unwrap_err().kind, ErrorKind::Invalid);
    rig.sql("CREATE VIEW filled AS SELECT sum(v) AS v FROM r");
    assert_eq!(rig.rows("filled"), ["10"]);
}

#[test]
fn each_event_is_in_one_window_however_the_windows_are_changed() {
    let rule = |rng: &mut fastrand::Rng| {
        let (kind, length) = (["tumble", "session"][rng.usize(..2)], [2, 5, 20][rng.usize(..3)]);
        format!(
            "CREATE OR REPLACE RULE r WITH (lateness = '3s', idle = '1h') AS
             SELECT window_end AS ts, sum(v){} AS v FROM s GROUP BY {kind}(ts, INTERVAL '{length}' SECOND){}",
            ["", " + 0"][rng.usize(..2)],
            ["", ", id"][rng.usize(..2)]
        )
    };
    for seed in 0..10 {
        let (mut rig, rng) =
            (Rig::new(|config| config.shards = 1), &mut fastrand::Rng::with_seed(seed));
        rig.sql(&format!(
            "{STREAM}; {}; CREATE VIEW totals AS SELECT sum(v) AS total FROM r",
            rule(rng)
        ));
        let (mut now, mut total) = (0, 0);
        for _ in 0..25 {
            for _ in 0..rng.u8(1..4) {
                let v = rng.i64(1..1_000);
                (now, total) = (now + rng.i64(0..4), total + v);
                rig.send("s", &line(now - rng.i64(0..3), rng.u8(..3), v));
            }
            match rng.u8(..8) {
                0..3 => rig.sql(&rule(rng)),
                3 => rig.restart(),
                4 => rig.node().upkeep().and_then(|()| rig.node().checkpoint()).unwrap(),
                _ => {}
            }
        }
        rig.send("s", &line(now + 100, "last", 0));
        let rows = follow(&rig, "r", RowsFrom::Start).0;
        assert_eq!(values(&rows).iter().sum::<i64>(), total, "seed {seed}");
        let answer = rig.ask("totals").unwrap();
        assert_eq!(crate::rig::lines(&answer), [total.to_string()], "seed {seed}");
        assert!(answer.warnings[0].contains("rows may be wrong"), "{:?}", answer.warnings);
    }
}

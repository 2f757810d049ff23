//! A rule waits for its sources, keeps what it holds when it is replaced, and says what it lacks.

use std::time::{Duration, Instant};

use cougar_engine::{
    Config, Delivery, ErrorKind, Node, RowsFrom, RuleReport, RuleState, Service, SourceRange,
};

use crate::fixture::{copy, fixtures};
use crate::rig::Rig;
use crate::rules::{STREAM, follow, line, lines, values};

const COUNTS: &str = "CREATE VIEW counts WITH (bucket = '1s') AS SELECT count(*) AS n FROM r";
const OTHER: &str = "CREATE STREAM other (ts TIMESTAMP, id TEXT, v BIGINT) WITH (time = 'ts')";

fn rule(options: &str, select: &str) -> String {
    format!("CREATE OR REPLACE RULE r WITH ({options}) AS SELECT {select}")
}

/// A source's offsets are its seconds.
fn send_as(rig: &Rig, id: &str, seconds: std::ops::Range<i64>) {
    let (offset, end) = (seconds.start as u64, Some(seconds.end as u64));
    let range = SourceRange { id: id.into(), offset, end, ..SourceRange::default() };
    rig.node().ingest("s", lines(seconds).as_bytes(), Delivery::Source(range)).unwrap();
}

fn report(rig: &Rig) -> RuleReport {
    rig.node().upkeep().unwrap();
    rig.node().rules().unwrap().into_iter().find(|rule| rule.name == "r").unwrap()
}

fn emitted(rig: &Rig) -> Vec<i64> {
    values(&follow(rig, "r", RowsFrom::Start).0)
}

fn warnings(rig: &Rig, view: &str, seconds: std::ops::Range<i64>) -> Vec<String> {
    rig.node().upkeep().unwrap();
    let time = |second| jiff::Timestamp::from_second(1_772_000_000 + second).unwrap();
    let question = format!("{view}?from={}&to={}", time(seconds.start), time(seconds.end));
    rig.ask(&question).unwrap().warnings
}

/// Has all that is in the log leave it.
fn flood(rig: &Rig) {
    for _ in 0..40 {
        rig.send("other", &lines(0..500));
        rig.node().upkeep().unwrap();
        rig.node().checkpoint().unwrap();
    }
}

#[test]
fn one_backlog_after_a_start_makes_no_other_late() {
    for is_saved in [false, true] {
        let mut rig = Rig::new(|_| {});
        rig.sql(&format!("{STREAM}; {}", rule("lateness = '0s', idle = '1m'", "ts, v FROM s")));
        ["a", "b"].iter().for_each(|id| send_as(&rig, id, 0..1));
        if is_saved {
            rig.node().checkpoint().unwrap();
        }
        rig.restart();
        // Two minutes in which only one is heard from.
        for step in 0..12 {
            rig.set_clock(&format!("2026-06-01T00:0{}:{}0Z", step / 6, step % 6));
            send_as(&rig, "a", step + 1..step + 2);
        }
        assert_eq!(emitted(&rig), [0, 0]);
        send_as(&rig, "b", 1..13);
        let all = Vec::from_iter((0..13).flat_map(|second| [second; 2]));
        assert_eq!((emitted(&rig), report(&rig).late), (all.clone(), 0));
        rig.restart();
        assert_eq!(emitted(&rig), all);

        send_as(&rig, "a", 13..14);
        rig.node().forget_source("s", "b").unwrap();
        assert_eq!(emitted(&rig).last(), Some(&13));
    }
}

#[test]
fn less_lateness_loses_no_waiting_event_and_more_hides_none() {
    for select in ["ts, v FROM s", "ts, v FROM s WHERE v >= 0"] {
        let mut rig = Rig::new(|_| {});
        rig.sql(&format!("{STREAM}; {}", rule("lateness = '10m', idle = '1h'", "ts, v FROM s")));
        rig.send("s", &lines(300..301));
        rig.send("s", &lines(0..1));
        rig.sql(&rule("lateness = '10s', idle = '1h'", select));
        rig.restart();
        rig.send("s", &lines(400..401));
        assert_eq!((emitted(&rig), report(&rig).late), (vec![0, 300], 0));

        // Its time has been dealt with, however long the rule now waits.
        rig.sql(&rule("lateness = '1h', idle = '1h'", "ts, v FROM s"));
        rig.send("s", &[lines(350..351), lines(395..396), lines(9_000..9_001)].concat());
        let report = report(&rig);
        assert_eq!((emitted(&rig), report.late), (vec![0, 300, 395, 400], 1));
        assert_eq!(report.whole_from, None);
    }
}

#[test]
fn a_replacement_keeps_its_state_or_says_from_when_it_is_whole() {
    let mut rig = Rig::new(|config| config.log_bytes = 64 << 10);
    let join = |idle: &str, more: &str| {
        let on = "a.id = b.id AND b.ts BETWEEN a.ts - INTERVAL '100' SECOND AND a.ts - INTERVAL '1' SECOND";
        let select = format!("a.ts, b.v FROM s a JOIN s b ON {on} {more}");
        rule(&format!("lateness = '0s', idle = '{idle}'"), &select)
    };
    rig.sql(&format!("{STREAM}; {OTHER}; {}; {COUNTS}", join("1h", "")));
    rig.send("s", &[line(0, "a", 7), line(10, "b", 8)].concat());
    flood(&rig);
    rig.sql("ALTER STREAM s ADD COLUMN added TEXT");
    assert_eq!(rig.node().sql(&join("2h", ""), false).unwrap(), ["replaced rule r"]);
    rig.restart();
    rig.send("s", &[line(20, "a", 0), line(21, "c", 0)].concat());
    assert_eq!((emitted(&rig), warnings(&rig, "counts", 0..200)), (vec![7], vec![]));

    // The event of second 10 has left the log, and could have had partners until second 111.
    let result = rig.node().sql(&join("2h", "WHERE b.v > 0"), false).unwrap().remove(0);
    assert!(result.ends_with("so it is whole from 2026-02-25T06:15:12Z"), "{result}");
    rig.restart();
    assert_eq!(report(&rig).whole_from.unwrap(), "2026-02-25T06:15:12Z");
    assert!(warnings(&rig, "counts", 100..200)[0].starts_with("rule r could not refill its state"));
    assert!([0..20, 112..200].into_iter().all(|range| warnings(&rig, "counts", range).is_empty()));
}

#[test]
fn a_view_owns_up_to_late_events_through_a_chain_and_only_in_their_range() {
    let mut rig = Rig::new(|_| {});
    rig.sql(&format!(
        "{STREAM}; {}; CREATE RULE next AS SELECT ts FROM r;
         CREATE VIEW chained WITH (bucket = '10s') AS SELECT count(*) AS n FROM next;
         CREATE VIEW direct WITH (bucket = '10s') AS SELECT count(*) AS n FROM s",
        rule("lateness = '0s', idle = '1h'", "ts, v FROM s")
    ));
    rig.send("s", &[lines(100..101), lines(15..16), lines(55..56)].concat());
    for _ in 0..2 {
        assert_eq!(
            warnings(&rig, "chained", 10..20),
            [
                "rule r dropped late events, which are dated between 2026-02-25T06:13:35Z and 2026-02-25T06:13:36Z"
            ]
        );
        assert!(warnings(&rig, "chained", 20..50).is_empty());
        assert!(warnings(&rig, "direct", 10..20).is_empty());
        rig.node().checkpoint().unwrap();
        rig.restart();
    }
}

#[test]
fn a_late_event_spoils_the_rows_whose_windows_it_belongs_in() {
    let rig = Rig::new(|_| {});
    let window = "OVER (ORDER BY ts RANGE INTERVAL '30' SECOND PRECEDING)";
    let options = "lateness = '0s', idle = '1h'";
    rig.sql(&format!(
        "{STREAM}; {}; {COUNTS};
         CREATE RULE next WITH ({options}) AS SELECT ts, sum(v) {window} AS v FROM r;
         CREATE VIEW chained WITH (bucket = '1s') AS SELECT sum(v) AS v FROM next",
        rule(options, &format!("ts, sum(v) {window} AS v FROM s"))
    ));
    rig.send("s", &[lines(200..201), lines(100..101)].concat());
    for (view, last) in [("counts", 130), ("chained", 160)] {
        assert!(warnings(&rig, view, last..last + 1)[0].starts_with("rule r dropped late events"));
        assert!(warnings(&rig, view, last + 1..300).is_empty());
    }
}

#[test]
fn a_late_event_spoils_any_row_that_it_may_reach_by_a_count_or_a_computed_time() {
    for (select, spoilt, sound) in [
        ("ts, v - lag(v) OVER (ORDER BY ts) AS v FROM s", 5_000..6_000, Some(0..100)),
        (
            "* FROM s MATCH_RECOGNIZE (MEASURES LAST(ts) AS ts PATTERN (a b) DEFINE a AS v = 100)",
            200..300,
            Some(0..100),
        ),
        ("ts + INTERVAL '1' HOUR AS ts FROM s", 3_700..3_701, None),
        ("date_trunc('minute', ts) AS ts FROM s", 40..100, None),
        ("t AS ts FROM (SELECT v, ts AS t FROM s) renamed", 100..101, Some(101..9_000)),
    ] {
        let rig = Rig::new(|_| {});
        rig.sql(&format!("{STREAM}; {}; {COUNTS}", rule("lateness = '0s', idle = '1h'", select)));
        rig.send("s", &[lines(200..201), lines(100..101)].concat());
        assert!(warnings(&rig, "counts", spoilt)[0].starts_with("rule r dropped late"), "{select}");
        assert!(sound.is_none_or(|range| warnings(&rig, "counts", range).is_empty()), "{select}");
    }
}

#[test]
fn a_window_lacks_what_came_before_its_rule_or_was_late_for_its_predecessor() {
    let rig = Rig::new(|_| {});
    let summed = |seconds| {
        let window = format!("OVER (ORDER BY ts RANGE INTERVAL '{seconds}' SECOND PRECEDING)");
        rule("lateness = '0s', idle = '1h'", &format!("ts, sum(v) {window} AS v FROM s"))
    };
    rig.sql(STREAM);
    rig.send("s", &lines(0..1));
    rig.sql(&format!("{}; {COUNTS}", summed(100)));
    assert!(warnings(&rig, "counts", 100..101)[0].contains("complete_from"));
    assert!(warnings(&rig, "counts", 101..900).is_empty());

    rig.send("s", &[lines(350..351), lines(300..301), lines(500..501)].concat());
    rig.sql(&summed(1));
    assert!(warnings(&rig, "counts", 350..351)[0].starts_with("rule r dropped late events"));
    assert!(warnings(&rig, "counts", 410..900).is_empty());
}

#[test]
fn a_view_owns_up_to_a_long_wait_for_a_source() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{STREAM}; {}; {COUNTS}", rule("lateness = '0s', idle = '1h'", "ts FROM s")));
    send_as(&rig, "slow", 0..10);
    send_as(&rig, "quick", 0..50);
    assert!(warnings(&rig, "counts", 10..50).is_empty());
    send_as(&rig, "quick", 50..200);
    assert!(warnings(&rig, "counts", 10..50)[0].starts_with("rule r is waiting for a source"));
    send_as(&rig, "slow", 10..200);
    assert!(warnings(&rig, "counts", 10..50).is_empty());
}

#[test]
fn a_view_owns_up_to_a_rule_that_is_far_behind() {
    let rig = Rig::new(|config| config.log_bytes = 64 << 10);
    rig.sql(&format!("{STREAM}; {}; {COUNTS}", rule("lateness = '0s'", "ts, v FROM s")));
    rig.send("s", &lines(0..100));
    rig.node().upkeep().unwrap();
    rig.send("s", &lines(100..1_500));
    assert!(rig.ask("counts").unwrap().warnings[0].starts_with("rule r is behind its input"));
    assert!(rig.ask("counts?to=1772000050").unwrap().warnings.is_empty());
    assert!(warnings(&rig, "counts", 0..1_500).is_empty());
}

#[test]
fn a_view_owns_up_to_a_stop_even_after_the_rule_is_replaced() {
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    let wide = |key| {
        let select =
            format!("ts, v FROM s QUALIFY count(*) OVER (PARTITION BY {key} ROWS 1 PRECEDING) < 2");
        rule("lateness = '0s'", &select)
    };
    rig.sql(&format!("{STREAM}; {}; {COUNTS}", wide("v")));
    (0..6).for_each(|part| drop(rig.send("s", &lines(part * 4_000..(part + 1) * 4_000))));
    assert!(warnings(&rig, "counts", 0..30_000)[0].starts_with("rule r has stopped"));
    rig.sql(&wide("id"));
    assert!(warnings(&rig, "counts", 23_990..23_999)[0].starts_with("rule r was stopped"));
    assert!([0..100, 24_000..30_000].into_iter().all(|it| warnings(&rig, "counts", it).is_empty()));
}

#[test]
fn stored_rules_of_version_2_still_wait_and_know_their_gaps() {
    let rig = Rig::new(|config| copy(&fixtures().join("rules-2"), &config.data));
    rig.sql(COUNTS);
    assert_eq!((emitted(&rig), report(&rig).late), (vec![0, 0, 1, 1, 2, 2], 1));
    assert_eq!(values(&follow(&rig, "r", RowsFrom::Recent(5)).0), [0, 1, 1, 2, 2]);
    assert!(warnings(&rig, "counts", -9..-8)[0].starts_with("rule r dropped late events"));
    assert!(warnings(&rig, "counts", -8..9).is_empty());
    send_as(&rig, "b", 3..5);
    assert_eq!((emitted(&rig).split_off(6), report(&rig).late), (vec![3, 3, 4, 4], 1));
}

/// Each event is tried against the 3,000 before it.
const SLOW: &str = "a.ts, b.v FROM s a JOIN s b
    ON b.ts BETWEEN a.ts - INTERVAL '3000' SECOND AND a.ts AND a.v * b.v % 7 < 0";

#[test]
fn warming_holds_up_no_checkpoint_or_statement_and_ends_with_its_rule() {
    let mut rig = Rig::new(|_| {});
    let options = "lateness = '0s', idle = '1h'";
    rig.sql(&format!("{STREAM}; {}", rule(options, "ts, v FROM s WHERE v < 0")));
    (0..400).for_each(|part| drop(rig.send("s", &lines(part * 250..(part + 1) * 250))));
    // Counted frames need every event, and this tries each against thousands.
    let slow = "* FROM s MATCH_RECOGNIZE (MEASURES LAST(ts) AS ts, LAST(v) AS v
        PATTERN (a b* c) DEFINE b AS v > a.v, c AS v < a.v)";
    let result = rig.node().sql(&rule(&format!("{options}, within = '2000s'"), slow), false);
    assert!(result.unwrap()[0].contains("it has yet to take over"));
    for _ in 0..2 {
        rig.send("s", &lines(0..1));
        rig.node().checkpoint().unwrap();
        let progress = rig.node().progress();
        assert!(progress.saved == progress.applied && rig.node().rules().unwrap()[0].replacing);
        assert!(rig.node().status().jobs.iter().any(|job| job.kind == "warming"));
        rig.restart();
    }
    rig.sql(&format!("DROP RULE r; {}", rule(options, "ts, v FROM s")));
    rig.send("s", &lines(0..2));
    assert_eq!(emitted(&rig), [0, 1]);
}

#[test]
fn a_slow_rule_refuses_only_its_own_stream_and_stops_before_it_fills_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::new(folder.path());
    config.log_bytes = 2 << 20;
    let node = Node::open(config).unwrap();
    let rules = format!(
        "{}; CREATE RULE fast AS SELECT v FROM other WHERE v < 0",
        rule("lateness = '0s'", SLOW)
    );
    node.sql(&format!("{STREAM}; {OTHER}; {rules}"), false).unwrap();
    let send = |stream, part: i64| {
        let body = lines(part * 200..(part + 1) * 200);
        node.ingest(stream, body.as_bytes(), Delivery::AtLeastOnce)
    };
    let refusal = (0..10_000).find_map(|part| send("s", part).err()).unwrap();
    assert!(refusal.kind == ErrorKind::Unavailable && refusal.message.contains("rules"));
    send("other", 0).unwrap();

    let (began, state) = (Instant::now(), |rule: usize| node.rules().unwrap()[rule].state);
    for part in (1..).take_while(|_| state(1) == RuleState::Running) {
        assert!(began.elapsed() < Duration::from_secs(120));
        if send("other", part).is_err() {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    assert!(node.rules().unwrap()[1].error.as_ref().unwrap().contains("so far behind"));
    assert_eq!(state(0), RuleState::Running);
}

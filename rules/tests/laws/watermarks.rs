//! Lateness, idle timeouts, replacement, and the bound on memory.

use cougar_rules::{Rules, Version};

use crate::rig::{
    Event, LATENESS, Rig, SECOND, apply, assert_rows, define, int, random_log, run, seeds, time,
};

#[test]
fn an_event_from_the_future_waits_and_makes_no_other_late() {
    let mut rig = Rig::new("CREATE RULE r WITH (lateness = '2s') AS SELECT ts FROM t");
    rig.arrival_micros = 100 * SECOND;
    rig.push(&[
        Event::at(5_000, "a", 0),
        Event::at(98, "a", 0),
        Event::at(97, "a", 0),
        Event::at(99, "a", 0),
    ]);
    assert_eq!(rig.rows("r"), [[time(98)]]);
    assert_eq!(
        (rig.status("r").clock_micros, rig.status("r").counts.late),
        (Some(100 * SECOND), 1)
    );
    rig.finish();
    assert_eq!(rig.rows("r"), [[time(99)], [time(5_000)]]);
}

#[test]
fn silence_counts_only_after_idle_and_only_until_the_next_event() {
    let mut rig = Rig::new(
        "CREATE RULE r WITH (lateness = '2s', idle = '5s') AS SELECT ts FROM t WHERE v = 1",
    );
    rig.push(&[Event::at(0, "a", 0)]);
    assert_eq!(rig.rules.idle_timeouts().count(), 0);
    rig.push(&[Event::at(1, "a", 1)]);
    assert_eq!(rig.rules.idle_timeouts().next().unwrap().needed_micros, 5 * SECOND);
    rig.rules.pass_time(rig.position, 4 * SECOND, true);
    rig.rules.pass_time(rig.position - 1, 60 * SECOND, true);
    assert!(rig.rows("r").is_empty());
    (0..2).for_each(|_| rig.rules.pass_time(rig.position, 5 * SECOND, true));
    assert_eq!(
        (rig.rows("r"), rig.status("r").clock_micros),
        (vec![vec![time(1)]], Some(6 * SECOND))
    );
}

#[test]
fn a_later_rule_sees_only_later_events_and_keeps_its_own_time() {
    let mut rig = Rig::new("CREATE RULE old AS SELECT ts FROM t");
    rig.push(&[Event::at(100, "a", 0)]);
    rig.catalog = apply(&rig.catalog, "CREATE RULE new AS SELECT ts FROM t").unwrap();
    rig.rules.add(&rig.catalog.rules["new"]);
    rig.push(&[Event::at(5, "a", 0)]);
    rig.push(&[Event::at(101, "a", 0)]);
    rig.finish();
    assert_eq!(rig.rows("old"), [[time(100)], [time(101)]]);
    assert_eq!(rig.rows("new"), [[time(5)], [time(101)]]);
}

fn replace(rig: &mut Rig, sql: &str, past: &[Event]) {
    replace_within(usize::MAX, rig, sql, past);
}

fn replace_within(memory_bytes: usize, rig: &mut Rig, sql: &str, past: &[Event]) {
    let catalog = apply(&rig.catalog, sql).unwrap();
    let (rule, mut warming) = (catalog.rules["r"].clone(), Rig::of(catalog.clone(), usize::MAX));
    if let Some(mut replacement) = rig.rules.replacement(&rule, Version::Two) {
        warming.rules = std::mem::replace(&mut replacement.rules, Rules::new(0));
        warming.rules.limit_memory(memory_bytes);
        past.chunks(16).for_each(|batch| warming.push(batch));
        replacement.rules = warming.rules;
        rig.rules.absorb(replacement);
    } else {
        rig.rules.redefine(&rule);
    }
    rig.catalog = catalog;
}

#[test]
fn a_replacement_that_means_the_same_changes_no_row() {
    let selects = [
        ("", "ts, seq FROM t WHERE v > 2"),
        (
            "",
            "ts, seq, sum(v) OVER (PARTITION BY id ORDER BY ts RANGE INTERVAL '9' SECOND PRECEDING) AS n FROM t",
        ),
        ("", "ts, seq, sum(v) OVER (PARTITION BY id ORDER BY ts ROWS 3 PRECEDING) AS n FROM t"),
        (
            "",
            "a.ts, b.seq FROM t a JOIN t b ON a.v = b.v AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '4' SECOND",
        ),
        (
            ", within = '4s'",
            "* FROM t MATCH_RECOGNIZE (PARTITION BY id MEASURES LAST(ts) AS ts, count(*) AS n PATTERN (a b+) DEFINE b AS v > a.v)",
        ),
    ];
    seeds(60, |rng| {
        let ((options, select), log) =
            (selects[rng.usize(..selects.len())], random_log(rng, 80, &["t"]));
        // A needless filter makes another plan, which has to be warmed.
        let is_warmed = rng.bool();
        let sql = |idle| {
            let select = match idle {
                2 if is_warmed => format!("* FROM (SELECT {select}) WHERE ts IS NOT NULL"),
                _ => select.to_owned(),
            };
            format!(
                "CREATE OR REPLACE RULE r WITH ({LATENESS}, idle = '{idle}s' {options}) AS SELECT {select}"
            )
        };
        let (past, future) = log.split_at(rng.usize(..log.len()));
        let mut rig = Rig::new(&sql(1));
        rig.push_roughly(past, rng);
        replace(&mut rig, &sql(2), past);
        rig.push_roughly(future, rng);
        rig.finish();
        assert_rows(select, &rig.rows("r"), &run(&sql(1), &log, rng), 0.0);
        assert_eq!(rig.status("r").counts.events as usize, log.len());
    });
}

#[test]
fn a_change_of_lateness_neither_repeats_a_row_nor_skips_one() {
    for (before, after) in [(2, 10), (10, 2)] {
        let sql = |lateness| {
            format!("CREATE OR REPLACE RULE r WITH (lateness = '{lateness}s') AS SELECT v FROM t")
        };
        let log = Vec::from_iter((0..40).map(|second| Event::at(second, "a", second)));
        let mut rig = Rig::new(&sql(before));
        rig.push(&log[..20]);
        replace(&mut rig, &sql(after), &log[..20]);
        rig.push(&log[20..]);
        rig.finish();
        assert_eq!(rig.rows("r"), Vec::from_iter((0..40).map(|v| [int(v)])));
    }
}

fn copy(lateness: &str, stream: &str) -> String {
    format!("CREATE OR REPLACE RULE r WITH (lateness = '{lateness}') AS SELECT v FROM {stream}")
}

#[test]
fn a_replacement_keeps_the_clock_when_the_log_has_nothing_to_warm_it() {
    let mut rig = Rig::new(&copy("0s", "t"));
    rig.push(&[Event::at(100, "a", 1)]);
    replace(&mut rig, &copy("0s", "t WHERE v > 0"), &[]);
    rig.push(&[Event::at(50, "a", 2), Event::at(100, "a", 3)]);
    assert_eq!((rig.rows("r"), rig.status("r").counts.late), (vec![vec![int(1)], vec![int(3)]], 1));
}

#[test]
fn a_replacement_on_another_stream_emits_its_future_and_none_of_its_past() {
    for start in [0, 200] {
        let other = |second| Event { stream: "u", ..Event::at(start + second, "a", second) };
        let mut rig = Rig::new(&copy("0s", "t"));
        rig.push(&[Event::at(100, "a", 0)]);
        replace(&mut rig, &copy("0s", "u"), &[other(1), other(2)]);
        rig.push(&[other(3)]);
        assert_eq!(rig.rows("r"), [[int(0)], [int(3)]]);
    }
}

#[test]
fn a_replacement_holds_no_more_rows_than_fit() {
    let log = Vec::from_iter((0..5_000).map(|second| Event::at(second, "a", second)));
    let mut rig = Rig::new(&copy("2h", "t"));
    rig.push(&log[..4_000]);
    replace_within(20 << 10, &mut rig, &copy("0s", "t WHERE v >= 0"), &log[..4_000]);
    assert!(rig.status("r").stopped.unwrap().contains("--memory"));
    assert!(rig.rows("r").is_empty());

    // Once it has stopped, its replacement goes on from the present.
    rig.push(&log[4_000..4_999]);
    replace_within(20 << 10, &mut rig, &copy("0s", "t WHERE v > 0"), &log[..4_999]);
    rig.push(&log[4_999..]);
    assert_eq!(rig.rows("r"), [[int(4_999)]]);
    assert_eq!(rig.status("r").gaps.stopped.iter().last().unwrap().end, 4_999);
}

#[test]
fn only_the_rule_that_outgrows_the_memory_stops() {
    let catalog = define(
        "CREATE RULE wide WITH (lateness = '0s') AS SELECT ts FROM t QUALIFY count(*) OVER (PARTITION BY seq ROWS 1 PRECEDING) > 1;
         CREATE RULE loud WITH (lateness = '0s') AS SELECT a.ts, b.seq FROM t a JOIN t b ON a.ts = b.ts;
         CREATE RULE small WITH (lateness = '0s') AS SELECT seq FROM t WHERE seq % 1000 = 0",
    );
    let mut rig = Rig::of(catalog.unwrap(), 100 << 10);
    for second in 0..20 {
        rig.push(&Vec::from_iter(
            (0..200).map(|row| Event { seq: second * 200 + row, ..Event::at(second, "a", 0) }),
        ));
    }
    rig.reload();
    assert!(rig.status("wide").stopped.unwrap().contains("outgrew their 100 KiB of --memory"));
    assert!(rig.status("loud").stopped.unwrap().contains("more rows at once"));
    assert_eq!(rig.rows("small"), [0, 1_000, 2_000, 3_000].map(|seq| [int(seq)]));
}

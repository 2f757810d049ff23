//! What a node does at the edges of its memory, its log and its keys.

use std::ops::Range;
use std::sync::mpsc;

use cougar_engine::{Delivery, ErrorKind, Service};

use crate::rig::Rig;

const SCHEMA: &str =
    "CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW v WITH (bucket = '1h') AS SELECT k, count(*) AS n FROM s GROUP BY k";

/// Event `n` has the value `n`, and comes `n` seconds into March.
fn lines(numbers: Range<u32>, key: impl Fn(u32) -> String) -> String {
    numbers
        .map(|n| format!("{{\"ts\":{},\"k\":\"{}\",\"v\":{n}}}\n", 1_772_323_200 + n, key(n)))
        .collect()
}

#[test]
fn keys_beyond_memory_are_all_kept_and_can_be_ranked() {
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    rig.sql(SCHEMA);
    rig.send("s", &lines(0..60_000, |n| format!("key-{n}")));
    rig.node().checkpoint().unwrap();
    rig.send("s", &lines(60_000..90_000, |n| format!("key-{}", n % 20_000)));
    rig.sql("CREATE OR REPLACE VIEW v WITH (bucket = '1h') AS SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k");

    assert_eq!(rig.rows("v"), ["90000 | 4049955000"]);
    assert_eq!(
        rig.rows("v?by=k&order=-v&limit=2"),
        ["key-9999 | 3 | 169997", "key-9998 | 3 | 169994"]
    );
    assert_eq!(rig.rows("v?where=k = 'key-59999'"), ["1 | 59999"]);
    assert_eq!(rig.ask("v?by=k").unwrap_err().kind, ErrorKind::QueryTooLarge);
    assert_eq!(rig.node().status().memory.queries_bytes, 0);
}

#[test]
fn long_keys_that_start_alike_can_be_ranked() {
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    rig.sql(SCHEMA);
    let start = "x".repeat(2_000);
    for part in 0..4 {
        rig.send("s", &lines(part * 800..(part + 1) * 800, |n| format!("{start}{}", n % 3_199)));
        rig.node().checkpoint().unwrap();
    }
    assert_eq!(rig.rows("v?by=k&order=-n&limit=1"), [format!("{start}0 | 2")]);
}

#[test]
fn what_a_trimmed_log_cannot_fill_is_flagged_or_null() {
    let rig = Rig::new(|config| config.log_bytes = 64 << 10);
    rig.sql(SCHEMA);
    for hour in 0..20 {
        rig.send("s", &lines(hour * 3_600..hour * 3_600 + 1_000, |_| "a".into()));
        rig.node().checkpoint().unwrap();
    }
    rig.sql(
        "CREATE OR REPLACE VIEW v WITH (bucket = '1h') AS SELECT k, count(*) AS n, count(v) AS added FROM s GROUP BY k;
         CREATE VIEW late WITH (bucket = '1h') AS SELECT count(*) AS n FROM s",
    );
    let views = rig.node().views().unwrap();
    let from =
        views.iter().find(|view| view.name == "late").unwrap().complete_from.clone().unwrap();
    let whole = rig.rows(&format!("v?from={from}&select=n")).remove(0);
    assert!((1_000..20_000).contains(&whole.parse().unwrap()), "{whole}");

    assert_eq!(rig.rows(&format!("late?from={from}")), [whole.as_str()]);
    assert_eq!(rig.rows(&format!("v?from={from}&select=added")), [whole]);
    assert_eq!(rig.rows("v"), ["20000 | null"]);
    assert!(["late", "v"].iter().all(|view| rig.ask(view).unwrap().warnings[0].contains(&from)));
    assert!(rig.ask(&format!("v?from={from}")).unwrap().warnings.is_empty());
}

#[test]
fn a_hot_key_is_spread_over_the_shards() {
    let rig = Rig::new(|config| config.shards = 2);
    rig.sql(SCHEMA);
    for _ in 0..40 {
        rig.send("s", &lines(0..200, |n| if n % 10 == 9 { n.to_string() } else { "hot".into() }));
    }
    assert_eq!(rig.rows("v?by=k&order=-n&limit=1"), ["hot | 7200"]);
    let events = rig.node().status().shard_events;
    assert!(events.iter().all(|events| *events > 1_600), "{events:?}");
}

#[test]
fn long_keys_and_list_values_are_cut_and_counted() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{SCHEMA}; CREATE VIEW w AS SELECT topk(k, 1) AS top FROM s"));
    rig.send("s", &lines(0..3, |n| format!("{}{n}", "x".repeat(if n == 0 { 1 } else { 8 << 10 }))));
    assert_eq!(rig.rows("v?by=length(k) AS bytes"), ["2 | 1", "8192 | 2"]);
    assert!(rig.node().views().unwrap().iter().all(|view| view.truncated == 2));
}

#[test]
fn racing_repeats_count_once_in_a_later_view_too() {
    let mut rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    let body = lines(0..2_000, |_| "a".into());
    std::thread::scope(|threads| {
        for _ in 0..6 {
            threads.spawn(|| {
                rig.node()
                    .ingest("s", body.as_bytes(), Delivery::IdempotencyKey("one".into()))
                    .unwrap()
            });
        }
    });
    rig.node().checkpoint().unwrap();
    rig.restart();
    rig.sql("CREATE VIEW later AS SELECT count(*) AS n FROM s");
    assert_eq!([rig.rows("v"), rig.rows("later")], [["2000"], ["2000"]]);
}

#[test]
fn requests_that_do_not_wait_count_once_or_not_at_all() {
    let mut rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    let (reply, outcomes) = mpsc::channel();
    // More than the writer's queue holds, and each of them twice.
    for n in (0..2_000).map(|request| request / 2) {
        let body = lines(n..n + 1, |_| "a".into());
        let (delivery, to) = (Delivery::IdempotencyKey(n.to_string()), reply.clone());
        let done = Box::new(move |outcome| to.send(outcome).unwrap());
        if !rig.node().start_ingest("s", body.as_bytes(), &delivery, done) {
            reply.send(rig.node().ingest("s", body.as_bytes(), delivery)).unwrap();
        }
    }
    drop(reply);
    let receipts = Vec::from_iter(outcomes.iter().map(Result::unwrap));
    let repeats = receipts.iter().filter(|receipt| receipt.duplicate).count();
    assert_eq!((receipts.len(), repeats), (2_000, 1_000));
    assert_eq!(rig.rows("v"), ["1000"]);
    rig.restart();
    assert_eq!(rig.rows("v"), ["1000"]);
}

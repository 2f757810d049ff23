//! Alerts and timers, by a clock that the test sets. Real receivers are in `ops/tests`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cougar_aggregator::query::Parameters;
use cougar_engine::coordinator::Host;
use cougar_engine::{
    AlertsReport, Delivery, RowsFrom, Service, SourceRange, Tasks, Tenant, alerts,
};
use serde_json::json;

use crate::exports::exported;
use crate::fixture::{copy, fixtures, keep_as_fixture};
use crate::partitions::World;
use crate::repairs::holds_throughout;
use crate::rig::Rig;
use crate::rules::{STREAM, follow};

/// Nothing listens at the receiver's address, so its notices stay in their queue.
const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, k TEXT, v BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW v WITH (export = true) AS SELECT k, sum(v) AS total FROM s GROUP BY k;
    CREATE RECEIVER absent WITH (type = 'webhook', url = 'http://127.0.0.1:1/');
    CREATE ALERT high WITH (every = '100ms', for = '5m', notify = 'absent') AS
    SELECT k, MEASURE(total) AS total FROM v GROUP BY k HAVING MEASURE(total) > 10";

fn line(rig: &Rig, k: impl ToString, v: i64) -> String {
    format!("{}\n", json!({"ts": rig.node().now_micros(), "k": k.to_string(), "v": v}))
}

fn add(rig: &Rig, k: &str, v: i64) {
    rig.send("s", &line(rig, k, v));
}

/// The instances, and how many notices there have been.
fn summary(report: &AlertsReport) -> String {
    let instances = report.alerts.iter().flat_map(|alert| &alert.instances).map(|it| {
        let k = it.labels["k"].as_deref().unwrap_or_default();
        format!("{k} {} since {}, ", it.state.name(), &it.since[11..16])
    });
    format!("{}{} told", String::from_iter(instances), report.receivers[0].deliveries.pending)
}

/// Runs the alerts until their report passes `check`.
#[track_caller]
fn run_until(rig: &Rig, check: impl Fn(&AlertsReport) -> bool) -> AlertsReport {
    let (node, tasks, began) = (rig.node(), Tasks::default(), Instant::now());
    let report = std::thread::scope(|scope| {
        scope.spawn(|| alerts::run(node, &tasks));
        while !check(&node.alerts().unwrap()) && began.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(10));
        }
        tasks.stop();
        node.alerts().unwrap()
    });
    assert!(check(&report), "{report:#?}");
    report
}

#[track_caller]
fn becomes(rig: &mut Rig, wanted: &str) {
    run_until(rig, |report| summary(report) == wanted);
    holds_throughout(rig, |rig| assert_eq!(summary(&rig.node().alerts().unwrap()), wanted));
}

#[test]
fn an_instance_is_told_of_once_as_it_fires_and_once_as_it_ends_through_any_restart() {
    let mut rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    for (k, v) in [("a", 11), ("blip", 11), ("low", 1)] {
        add(&rig, k, v);
    }
    becomes(&mut rig, "a pending since 00:00, blip pending since 00:00, 0 told");
    rig.set_clock("2026-06-01T00:04:59Z");
    add(&rig, "blip", -5);
    add(&rig, "b", 20);
    becomes(&mut rig, "a pending since 00:00, b pending since 00:04, 0 told");
    rig.set_clock("2026-06-01T00:05:00Z");
    becomes(&mut rig, "a firing since 00:05, b pending since 00:04, 1 told");
    rig.set_clock("2026-06-01T00:20:00Z");
    add(&rig, "a", -5);
    becomes(&mut rig, "b firing since 00:20, 3 told");
    rig.sql("DROP ALERT high");
    becomes(&mut rig, "4 told");
}

#[test]
fn a_select_that_fails_resolves_nothing() {
    let rig = Rig::new(|_| {});
    rig.sql(
        &SCHEMA
            .replace("for = '5m', ", "")
            .replace("SELECT k, MEASURE", "SELECT left(k, 1) AS k, MEASURE")
            .replace("k HAVING", "v.k HAVING"),
    );
    add(&rig, "a", 11);
    run_until(&rig, |report| summary(report) == "a firing since 00:00, 1 told");
    add(&rig, "another", 11);
    let report = run_until(&rig, |report| report.alerts[0].error.is_some());
    assert!(report.alerts[0].error.as_ref().unwrap().contains("::text"), "{report:?}");
    assert_eq!(summary(&report), "a firing since 00:00, 1 told");
}

#[test]
fn a_rule_that_has_stopped_resolves_nothing() {
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    let through_a_rule = "CREATE RULE r WITH (lateness = '0s') AS SELECT a.ts, a.k, a.v FROM s a JOIN s b ON a.k = b.k AND a.ts = b.ts; CREATE VIEW v";
    let recent = "FROM v WHERE time >= now() - INTERVAL '5 minutes'";
    let schema =
        SCHEMA.replace("for = '5m', ", "").replace("FROM s", "FROM r").replace("FROM v", recent);
    rig.sql(&schema.replace("CREATE VIEW v", through_a_rule));
    add(&rig, "a", 11);
    rig.set_clock("2026-06-01T00:00:01Z");
    // Each of these joins every other.
    rig.send("s", &line(&rig, "a", 11).repeat(2_000));
    rig.set_clock("2026-06-01T00:00:02Z");
    rig.node().upkeep().unwrap();
    run_until(&rig, |report| summary(report) == "a firing since 00:00, 1 told");
    add(&rig, "a", 11);
    rig.node().upkeep().unwrap();
    rig.set_clock("2026-06-01T01:00:00Z");
    let report = run_until(&rig, |report| report.alerts[0].error.is_some());
    assert!(
        report.alerts[0].error.as_ref().unwrap().starts_with("it waits for rule r"),
        "{report:?}"
    );
    assert_eq!(summary(&report), "a firing since 00:00, 1 told");
}

#[test]
fn a_source_is_waited_for_through_a_second_restart() {
    let mut rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    let send = |rig: &Rig, offset| {
        let range = SourceRange {
            id: "web".into(),
            offset,
            end: Some(offset + 1),
            ..SourceRange::default()
        };
        rig.node().ingest("s", line(rig, "a", 11).as_bytes(), Delivery::Source(range)).unwrap();
    };
    send(&rig, 0);
    run_until(&rig, |report| report.alerts[0].instances.len() == 1);
    for minute in [10, 20] {
        rig.set_clock(&format!("2026-06-01T00:{minute}:00Z"));
        rig.restart();
        let report = run_until(&rig, |report| report.alerts[0].error.is_some());
        assert_eq!(summary(&report), "a pending since 00:00, 0 told");
    }
    send(&rig, 1);
    run_until(&rig, |report| summary(report) == "a firing since 00:20, 1 told");
}

#[test]
fn instances_past_the_limit_are_counted_and_push_none_out() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    add(&rig, "z", 11);
    run_until(&rig, |report| report.alerts[0].instances.len() == 1);
    rig.send("s", &String::from_iter((0..1_200).map(|k| line(&rig, k, 11))));
    let report = run_until(&rig, |report| report.alerts[0].error.is_some());
    let alert = &report.alerts[0];
    assert!(alert.error.as_ref().unwrap().starts_with("201 of its rows"), "{:?}", alert.error);
    assert_eq!(alert.instances.len(), 1_000);
    assert!(summary(&report).contains("z pending"));
}

#[test]
fn an_alert_that_could_never_run_is_refused_when_it_would_become_so() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    for (sql, cause) in [
        ("CREATE ALERT b AS SELECT kk FROM v", "kk"),
        ("CREATE ALERT b WITH (message = '{total}') AS SELECT k FROM v", "total"),
        ("CREATE ALERT b AS EXPLAIN SELECT k FROM v", "a SELECT"),
        ("DROP VIEW v", "high"),
        ("CREATE OR REPLACE VIEW v AS SELECT k, count(*) AS n FROM s GROUP BY k", "high"),
    ] {
        let error = rig.node().sql(sql, true).unwrap_err();
        assert!(error.message.contains(cause), "{sql}: {error}");
    }
    rig.sql("DROP ALERT high; DROP VIEW v");
}

#[test]
fn what_an_older_node_could_not_read_waits_for_its_upgrade() {
    let world = World::new(2, 2, |_| {});
    let node = world.node(0);
    world.has_old_node.store(true, Relaxed);
    node.sql(&format!("{STREAM}; CREATE VIEW n AS SELECT count(*) AS n FROM s"), false).unwrap();
    let statements = [
        "CREATE RECEIVER r WITH (type = 'webhook', url = 'http://127.0.0.1:1/')",
        "CREATE ALERT a AS SELECT 1 AS one",
        "CREATE VIEW v WITH (export = true) AS SELECT count(*) AS n FROM s",
        "CREATE RULE a AS SELECT ts FROM timer('* * * * *')",
        "CREATE RULE b AS SELECT ts FROM s UNION ALL SELECT ts FROM s",
        "CREATE RULE c (k TEXT DEFAULT '') AS SELECT ts FROM s WHERE id = $k",
        "CREATE RULE d AS SELECT count(*) AS n FROM s GROUP BY tumble(ts, INTERVAL '1' MINUTE)",
        "CREATE RULE e WITH (on_expiry = false) AS SELECT ts FROM s",
    ];
    for sql in statements {
        let error = node.sql(sql, true).unwrap_err();
        assert!(error.message.contains("upgrade"), "{sql}: {error}");
    }
    // It would not know of the filter, and so give every tenant's rows.
    let tenant = Tenant { views: vec!["n".into()], ..Tenant::default() };
    let asked = Parameters::default().asked_by(Some(tenant.into()));
    assert!(node.query("n", &asked).unwrap_err().message.contains("upgrade"));

    world.has_old_node.store(false, Relaxed);
    node.sql(&statements.join(";"), false).unwrap();
    node.query("n", &asked).unwrap();
}

fn rows(rig: &Rig, rule: &str) -> Vec<String> {
    follow(rig, rule, RowsFrom::Start).0.into_iter().map(|row| row.json).collect()
}

fn hours(rig: &Rig) -> Vec<String> {
    rows(rig, "hourly").iter().map(|row| row[18..23].to_owned()).collect()
}

#[test]
fn a_timer_ticks_once_at_each_time_and_makes_up_for_a_stop() {
    let mut rig = Rig::new(|_| {});
    rig.sql("CREATE RULE hourly AS SELECT ts FROM timer('5 * * * *')");
    rig.set_clock("2026-06-01T00:04:59Z");
    assert!(hours(&rig).is_empty());
    rig.set_clock("2026-06-01T00:05:00Z");
    holds_throughout(&mut rig, |rig| assert_eq!(hours(rig), ["00:05"]));
    rig.set_clock("2026-06-01T02:30:00Z");
    rig.restart();
    assert_eq!(hours(&rig), ["00:05", "01:05", "02:05"]);
    rig.set_clock("2026-06-01T01:00:00Z");
    rig.node().upkeep().unwrap();
    rig.set_clock("2026-06-01T02:30:00Z");
    holds_throughout(&mut rig, |rig| assert_eq!(hours(rig), ["00:05", "01:05", "02:05"]));
}

#[test]
fn two_timers_of_one_rule_make_up_their_ticks_in_order() {
    let rig = Rig::new(|_| {});
    rig.sql("CREATE RULE hourly AS SELECT ts FROM timer('5 * * * *') UNION ALL SELECT ts FROM timer('35 * * * *')");
    rig.set_clock("2026-06-01T02:10:00Z");
    assert_eq!(hours(&rig)[..4], ["00:05", "00:35", "01:05", "01:35"]);
    assert_eq!(rig.node().rules().unwrap()[0].late, 0);
}

/// It has each of these in its checkpoint, and again in its log.
#[test]
fn a_data_folder_with_alerts_totals_ticks_and_open_windows_opens_and_goes_on() {
    let mut rig = Rig::new(|config| copy(&fixtures().join("alerts-1"), &config.data));
    rig.set_clock("2026-06-01T02:06:00Z");
    assert_eq!(
        summary(&rig.node().alerts().unwrap()),
        "a firing since 00:06, b pending since 01:06, 1 told"
    );
    assert_eq!(Vec::from_iter(exported(rig.node()).into_values()), [[12.0], [20.0]]);
    assert_eq!(hours(&rig), ["00:05", "01:05", "02:05"]);
    becomes(&mut rig, "a firing since 00:06, b firing since 02:06, 2 told");

    rig.set_clock("2026-06-02T00:00:00Z");
    add(&rig, "c", 100);
    assert_eq!(rows(&rig, "visits"), [r#"{"k":"a","total":24}"#, r#"{"k":"b","total":40}"#]);
    let totals = rows(&rig, "lately").into_iter().map(|row| row.replace("{\"total\":", ""));
    assert_eq!(String::from_iter(totals), "11}12}32}21}20}null}");
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    rig.sql(
        "CREATE RULE hourly WITH (timezone = 'Europe/Paris') AS SELECT ts FROM timer('5 * * * *');
         CREATE RULE visits (weight BIGINT DEFAULT 2) WITH (lateness = '0s', idle = '1d') AS
         SELECT k, sum(v * $weight) AS total
         FROM (SELECT ts, k, v FROM s WHERE k = 'a' UNION ALL SELECT ts, k, v FROM s WHERE k <> 'a')
         GROUP BY session(ts, INTERVAL '3' HOUR), k;
         CREATE RULE lately WITH (lateness = '0s', idle = '1d', on_expiry = true) AS
         SELECT sum(v) OVER (ORDER BY ts RANGE INTERVAL '3' HOUR PRECEDING) AS total FROM s",
    );
    add(&rig, "a", 11);
    run_until(&rig, |report| summary(report).contains("a pending"));
    rig.set_clock("2026-06-01T00:06:00Z");
    add(&rig, "a", 1);
    run_until(&rig, |report| summary(report).contains("a firing"));
    rig.node().upkeep().and_then(|()| rig.node().checkpoint()).unwrap();
    rig.set_clock("2026-06-01T01:06:00Z");
    add(&rig, "b", 20);
    run_until(&rig, |report| summary(report).contains("b pending"));
    assert_eq!(hours(&rig), ["00:05", "01:05"]);
    keep_as_fixture(&rig, "alerts-1");
}

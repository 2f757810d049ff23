//! Lookup tables, beyond what `scripts/tables.txt` shows: rules, cost, memory, and what is stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cougar_checkpoint::store;
use cougar_engine::{Config, Delivery, ErrorKind, Node, Parts, RowsFrom, Service};
use cougar_ingest::log::{LocalLog, MemoryDisk};

use crate::fixture::{copy, fixtures};
use crate::rig::{Rig, ask, lines};
use crate::rules::follow;

const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, ad BIGINT) WITH (format = 'csv', time = 'ts', header = false);
    CREATE TABLE ads (id BIGINT PRIMARY KEY, name TEXT, price BIGINT)";
const VIEW: &str =
    "CREATE VIEW v AS SELECT name, count(*) AS n FROM s LEFT JOIN ads ON id = ad GROUP BY name";

fn send(rig: &Rig, second: i64, ad: i64) {
    assert_eq!(rig.send("s", &format!("{},{ad}\n", 1_772_000_000 + second)).accepted, 1);
}

fn load(rig: &Rig, rows: usize, name: impl Fn(usize) -> String) {
    let lines = String::from_iter((0..rows).map(|id| format!("{id},{}\n", name(id))));
    rig.node().load_table("ads", format!("id,name\n{lines}").as_bytes(), false).unwrap();
}

/// One column of a rule's rows.
fn emitted(rig: &Rig, rule: &str, column: &str) -> String {
    let rows = follow(rig, rule, RowsFrom::Start).0;
    let rows = rows.iter().map(|row| serde_json::from_str::<serde_json::Value>(&row.json).unwrap());
    Vec::from_iter(rows.map(|row| row[column].to_string())).join(" ")
}

#[test]
fn a_rule_that_is_behind_joins_the_table_as_it_was() {
    let troubles: [fn(&mut Rig); 4] = [
        |_| {},
        Rig::restart,
        |rig| rig.node().upkeep().unwrap(),
        |rig| {
            rig.node().checkpoint().unwrap();
            rig.restart();
        },
    ];
    for trouble in troubles {
        let mut rig = Rig::new(|_| {});
        rig.sql(&format!(
            "{SCHEMA}; INSERT INTO ads VALUES (1, 'a', 1), (2, 'b', 1);
             CREATE RULE r WITH (lateness = '5s', idle = '1h') AS
             SELECT ts, sum(price) OVER (PARTITION BY name ORDER BY ts ROWS 9 PRECEDING) AS spent
             FROM s JOIN ads ON id = ad WHERE name = 'a';
             CREATE RULE pairs WITH (lateness = '5s', idle = '1h') AS SELECT x.ts, x.price FROM
               (SELECT ts, price FROM s LEFT JOIN ads ON id = ad) x JOIN s y ON y.ts = x.ts"
        ));
        let changes = [
            "INSERT INTO ads VALUES (1, 'a', 10)",
            "INSERT INTO ads VALUES (1, 'a', 100); CREATE STREAM other (k TEXT)",
            "DELETE FROM ads WHERE id = 1",
            "INSERT INTO ads VALUES (1, 'a', 1000)",
            "DELETE FROM ads",
        ];
        for (second, change) in (0..).zip(changes) {
            send(&rig, second, 1);
            rig.sql(change);
            trouble(&mut rig);
        }
        send(&rig, 60, 2);
        assert_eq!(emitted(&rig, "r", "spent"), "1 11 111 1111");
        assert_eq!(emitted(&rig, "pairs", "price"), "1 10 100 null 1000");
    }
}

#[test]
fn a_replacement_is_warmed_with_the_table_as_it_was_though_it_has_been_dropped() {
    let mut rig = Rig::new(|_| {});
    let rule = |value: &str, join: &str| {
        format!(
            "CREATE OR REPLACE RULE r WITH (lateness = '0s', idle = '1h') AS
             SELECT ts, sum({value}) OVER (ORDER BY ts ROWS 9 PRECEDING) AS spent FROM s {join}"
        )
    };
    rig.sql(&format!("{SCHEMA}; {}", rule("ad", "")));
    for (second, price) in [(0, 10), (1, 200)] {
        rig.sql(&format!("INSERT INTO ads VALUES (1, 'a', {price})"));
        send(&rig, second, 1);
    }
    rig.sql(&format!(
        "INSERT INTO ads VALUES (1, 'a', 3000); {}",
        rule("price", "JOIN ads ON id = ad")
    ));
    send(&rig, 2, 1);
    rig.sql(&format!("{}; DROP TABLE ads", rule("ad", "")));
    rig.restart();
    send(&rig, 3, 1);
    assert_eq!(emitted(&rig, "r", "spent"), "1 2 3210 4");
}

#[test]
fn a_backfill_undoes_more_changes_than_it_holds_at_once() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    for round in 0..4 {
        load(
            &rig,
            2_000,
            |id| if id == 1 { round.to_string() } else { format!("{round}{id:1200}") },
        );
        (0..=round).for_each(|_| send(&rig, 0, 1));
    }
    rig.sql("CREATE RULE r WITH (lateness = '0s', idle = '1h') AS SELECT ts, name FROM s JOIN ads ON id = ad");
    send(&rig, 0, 1);
    for round in 4..7 {
        load(&rig, 2_000, |id| format!("{round}{id:1200}"));
    }
    assert_eq!(emitted(&rig, "r", "name"), "\"3\"");
    rig.sql(VIEW);
    assert_eq!(rig.rows("v?by=name"), ["0 | 1", "1 | 2", "2 | 3", "3 | 5"]);
    assert_eq!(rig.ask("v").unwrap().warnings, [""; 0]);
}

#[test]
fn a_request_that_a_change_overtakes_is_routed_again() {
    // A request asks which formats it may write after it has taken its catalog, and before it is logged.
    let (folder, slot) = (
        tempfile::tempdir().unwrap(),
        Arc::new(std::sync::OnceLock::<std::sync::Weak<Node>>::new()),
    );
    let log = Arc::new(LocalLog::open(Arc::new(MemoryDisk::new(0)), 1 << 20, 1).unwrap());
    let mut parts = Parts::new(log, store::open("embedded", folder.path()).unwrap());
    let (is_armed, hooked) = (Arc::new(AtomicBool::new(false)), slot.clone());
    let armed = is_armed.clone();
    parts.formats = cougar_engine::StoredFormats::new(move |_| {
        if let Some(node) =
            hooked.get().and_then(|it| it.upgrade()).filter(|_| armed.swap(false, Relaxed))
        {
            node.sql("INSERT INTO ads VALUES (1, 'new', 0)", false).unwrap();
        }
        true
    });
    parts.upkeep_threads = false;
    let node = Arc::new(Node::assemble(Config::new(folder.path()), parts).unwrap());
    slot.get_or_init(|| Arc::downgrade(&node));
    node.sql(&format!("{SCHEMA}; INSERT INTO ads VALUES (1, 'old', 0); {VIEW}"), false).unwrap();
    is_armed.store(true, Relaxed);
    node.ingest("s", b"1772000000,1\n", Delivery::AtLeastOnce).unwrap();
    assert_eq!(lines(&ask(&*node, "v?by=name").unwrap()), ["new | 1"]);
}

#[test]
fn only_what_changes_is_logged_and_stored() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{SCHEMA}; {VIEW}"));
    let written = |change: &dyn Fn()| {
        let before = rig.node().status().store.bytes_written;
        change();
        let logged = rig.node().status().log.bytes_since_checkpoint;
        rig.node().checkpoint().unwrap();
        (logged, rig.node().status().store.bytes_written - before)
    };
    let name = |id| format!("name {id}");
    let (logged, stored) = written(&|| load(&rig, 30_000, name));
    assert!(logged > 300_000 && stored > 300_000, "{logged} {stored}");
    assert_eq!(written(&|| load(&rig, 30_000, name)), (0, 0));
    for change in ["INSERT INTO ads VALUES (5, 'x', 1)", "DELETE FROM ads WHERE id = 6"] {
        let (logged, stored) = written(&|| rig.sql(change));
        assert!(logged < 300 && stored < 3_000, "{logged} {stored}");
    }
    assert!(written(&|| send(&rig, 0, 5)).1 < 3_000);
    assert!(written(&|| load(&rig, 30_000, name)).0 < 300);
}

#[test]
fn tables_keep_to_their_share_of_memory() {
    let rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    rig.sql(SCHEMA);
    load(&rig, 4_000, |id| format!("{id:1000}"));
    let file = String::from_iter((0..5_000).map(|id| format!("{id},{id:01000}\n")));
    let refusal =
        rig.node().load_table("ads", format!("id,name\n{file}").as_bytes(), false).unwrap_err();
    assert!(refusal.kind == ErrorKind::BodyTooLarge && refusal.message.contains("--memory"));
    let rows = Vec::from_iter((1..20).map(|id| format!("(-{id}, '{id:030000}', 0)")));
    let refusal = rig.node().sql(&format!("INSERT INTO ads VALUES {}", rows.join(",")), false);
    assert!(refusal.unwrap_err().message.contains("--memory"));
    assert_eq!(rig.node().tables().unwrap()[0].rows, 4_000);
}

const FIXTURE: &str = "tables-1";

/// The checkpoint has two runs, one of which removes a row. The log has both kinds of record after it.
#[test]
fn tables_of_version_1_open_and_go_on() {
    let rig = Rig::new(|config| copy(&fixtures().join(FIXTURE), &config.data));
    assert_eq!(rig.rows("v?by=name&read=committed"), ["ad 1 | 1"]);
    assert_eq!(Vec::from_iter(rig.node().tables().unwrap().iter().map(|it| it.rows)), [299, 1]);
    (1..=3).for_each(|ad| send(&rig, 9, ad));
    let expected = ["ad 1 | 1", "ad 3 | 1", "logged | 2", "saved | 1", "null | 1"];
    assert_eq!(rig.rows("v?by=name"), expected);
    rig.sql(&VIEW.replace(" v ", " again "));
    assert_eq!(rig.rows("again?by=name"), expected);
    assert_eq!(emitted(&rig, "r", "name"), r#""ad 1" "saved" "logged" "logged" "ad 3""#);
}

#[test]
#[ignore = "writes the fixture, and only if it is missing"]
fn write_the_fixture_of_tables() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!(
        "{SCHEMA}; {VIEW};
         CREATE RULE r WITH (lateness = '0s', idle = '1h') AS SELECT ts, name FROM s JOIN ads ON id = ad"
    ));
    load(&rig, 300, |id| format!("ad {id}"));
    send(&rig, 0, 1);
    rig.sql("INSERT INTO ads VALUES (1, 'saved', 5); DELETE FROM ads WHERE id = 2");
    rig.node().checkpoint().unwrap();
    send(&rig, 1, 1);
    rig.sql("INSERT INTO ads VALUES (1, 'logged', 6)");
    rig.sql(
        "CREATE TABLE more (a TEXT, b BOOLEAN, c TIMESTAMP, d DOUBLE, PRIMARY KEY (a, b, c));
             INSERT INTO more VALUES ('a', true, '2026-01-01', 0.5)",
    );
    send(&rig, 2, 1);
    if !fixtures().join(FIXTURE).exists() {
        copy(&rig.config.data, &fixtures().join(FIXTURE));
    }
}

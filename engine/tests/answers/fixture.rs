//! `tests/fixtures/version-1` is a data folder as format version 1 wrote it, and must always open.
//! It has a checkpoint with a roll-up, and a log with each kind of record after that.

use std::ops::Range;
use std::path::{Path, PathBuf};

use cougar_engine::{Delivery, Service, SourceRange};
use serde_json::{Value, json};

use crate::rig::Rig;

const SCHEMA: &str = "
    CREATE STREAM visits (ts TIMESTAMP, site TEXT, age BIGINT, robot BOOLEAN, id BIGINT, ms DOUBLE)
      WITH (format = 'csv', time = 'ts');
    CREATE VIEW minutes AS SELECT site, count(*) AS n, sum(id) AS ids FROM visits GROUP BY site;
    CREATE VIEW measures WITH (bucket = '1d') AS
    SELECT age, robot, count(*) AS n, sum(id) AS ids, sum(ms) AS all_ms, min(site) AS first_site,
           max(ms) AS slowest, avg(ms) AS mean, stddev(ms) AS spread, count(DISTINCT site) AS sites,
           approx_count_distinct(site) AS few, approx_count_distinct(id) AS many,
           topk(site, 1) AS top_site, approx_quantile(ms, 0.5) AS median
    FROM visits GROUP BY age, robot";

/// Not in the stream's order, so that a source whose header was lost is misread.
const HEADER: &str = "ms;id;robot;age;site;ts\n";

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn fixture() -> PathBuf {
    fixtures().join("version-1")
}

pub fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { std::fs::copy(from, to).map(drop).unwrap() }
    }
}

/// A fixture is never written again: a new version gets a folder of its own.
pub fn keep_as_fixture(rig: &Rig, name: &str) {
    let folder = fixtures().join(name);
    if std::env::var_os("COUGAR_WRITE_FIXTURE").is_some() && !folder.exists() {
        copy(&rig.config.data, &folder);
    }
}

/// An event every 30 s from the start of 2026. The source's position counts events.
fn send(rig: &Rig, source: &str, ids: Range<u64>) {
    let line = |id: u64| {
        let (site, second) = (["a", "a", "b", "c"][id as usize % 4], 1_767_225_600 + id * 30);
        format!("{};{id};false;30;{site};{second}\n", id % 100)
    };
    let (offset, end) = (ids.start, Some(ids.end.max(1)));
    let body =
        (if offset == 0 { HEADER } else { "" }).to_owned() + &String::from_iter(ids.map(line));
    let range = SourceRange { id: source.into(), offset, end, ..SourceRange::default() };
    let receipt = rig.node().ingest("visits", body.as_bytes(), Delivery::Source(range)).unwrap();
    assert_eq!((receipt.duplicate, receipt.rejected), (false, 0));
}

/// Sends a line that is rejected, and says whether the key was known.
fn is_repeat(rig: &Rig, key: &str) -> bool {
    let (body, key) =
        (format!("{HEADER}1;1;true;1;a;never\n"), Delivery::IdempotencyKey(key.into()));
    rig.node().ingest("visits", body.as_bytes(), key).unwrap().duplicate
}

#[test]
fn a_data_folder_of_version_1_opens_and_goes_on() {
    let rig = Rig::new(|config| copy(&fixture(), &config.data));
    assert_eq!(rig.rows("minutes?select=n&read=committed"), ["2800"]);
    assert_eq!(rig.rows("minutes?select=n&by=site"), ["a | 1450", "b | 725", "c | 725"]);
    assert_eq!(
        rig.rows("minutes?select=n&step=1d"),
        ["2026-01-01T00:00:00Z | 2880", "2026-01-02T00:00:00Z | 20"]
    );
    assert_eq!(
        rig.rows("minutes?select=n&from=2026-01-01T00:01:00Z&to=2026-01-01T02:01:00Z"),
        ["240"]
    );
    assert_eq!(rig.rows("late"), ["2900"]);

    let answer = rig.ask("measures?by=age,robot").unwrap();
    let mut row = serde_json::to_value(answer.rows().next()).unwrap();
    for (measure, truth, error) in
        [("spread", 28.871, 1e-4), ("many", 2900.0, 0.03), ("median", 49.0, 0.01)]
    {
        let found = row.as_object_mut().unwrap().remove(measure).as_ref().and_then(Value::as_f64);
        assert!((found.unwrap() / truth - 1.0).abs() < error, "{measure} is {found:?}");
    }
    let exact = json!({
        "age": 30, "robot": false, "n": 2900, "ids": 2899 * 1450, "all_ms": 49.5 * 2900.0,
        "first_site": "a", "slowest": 99.0, "mean": 49.5, "sites": 3, "few": 3,
        "top_site": [{"value": "a", "count": 1450, "error": 0}],
    });
    assert_eq!(row, exact);

    let sources = rig.node().sources("visits").unwrap();
    assert_eq!(Vec::from_iter(sources.iter().map(|it| (&*it.id, it.offset))), [("web", 2900)]);
    assert_eq!(rig.node().rejects("visits").unwrap().len(), 2);
    assert_eq!(["saved", "logged", "new"].map(|key| is_repeat(&rig, key)), [true, true, false]);

    // These are the same values again, so a changed hash would show as new ones.
    let many = rig.rows("measures?select=many");
    send(&rig, "again", 0..2900);
    assert_eq!(rig.rows("measures?select=many"), many);
    send(&rig, "web", 2900..3000);
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
    assert_eq!(rig.rows("measures?select=n&read=committed"), ["5900"]);
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    send(&rig, "web", 0..2800);
    assert!(!is_repeat(&rig, "saved"));
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
    assert!(rig.node().status().checkpoint.compactions > 0, "there is no roll-up");
    rig.sql("CREATE VIEW late AS SELECT count(*) AS n FROM visits");

    rig.sql("CREATE STREAM other (k TEXT) WITH (format = 'json')");
    send(&rig, "web", 2800..2900);
    assert!(!is_repeat(&rig, "logged"));
    send(&rig, "forgotten", 0..0);
    rig.node().forget_source("visits", "forgotten").unwrap();
    keep_as_fixture(&rig, "version-1");
}

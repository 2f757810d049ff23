//! However a view's groups come to be stored, its answers are the same.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::segment::Version;
use cougar_checkpoint::store;
use cougar_checkpoint::tools::Reader;
use cougar_engine::Service;
use fastrand::Rng;

use crate::fixture::{copy, fixtures, keep_as_fixture};
use crate::rig::Rig;

const MARCH: u32 = 1_772_323_200;
const STREAM: &str = "CREATE STREAM s (ts TIMESTAMP, site TEXT, land TEXT, paid BOOLEAN, id BIGINT)
    WITH (format = 'csv', header = false, time = 'ts');";
const VISITS: &str = "CREATE VIEW v WITH (bucket = '5m') AS
    SELECT site, land, paid, count(*) AS n, sum(id) AS ids, approx_count_distinct(id) AS people,
           approx_quantile(id, 0.9) AS p90, topk(id % 7, 2) AS top, count(DISTINCT id % 50) AS kinds
    FROM s GROUP BY site, land, paid";

/// Events of one day, some of which have no `land`.
fn visits(rng: &mut Rng, day: u32, count: usize) -> String {
    let mut lines = String::new();
    for _ in 0..count {
        let (second, site) = (MARCH + day * 86_400 + rng.u32(..86_400), rng.u32(1..400).ilog2());
        let land = rng.choice(["fr", "de", "é", ""]).unwrap();
        writeln!(lines, "{second},site{site},{land},{},{}", rng.bool(), rng.u32(..3_000)).unwrap();
    }
    lines
}

fn save(rig: &Rig) {
    rig.node().checkpoint().unwrap();
    rig.node().upkeep().unwrap();
}

/// Of each stored segment: its version, and the keys of each roll-up that has chosen some.
pub fn stored(rig: &Rig) -> Vec<(Version, Vec<Vec<usize>>)> {
    let reader = Reader::new(store::open("embedded", &rig.config.data).unwrap(), 0);
    let segments = reader.with_newest(|checkpoint| {
        Ok(Vec::from_iter(checkpoint.segments().map(|segment| {
            let shapes = reader.source(segment).roll_ups.into_iter().filter_map(|it| it.shape);
            (segment.version(), shapes.map(|it| Arc::unwrap_or_clone(it).keys).collect())
        })))
    });
    segments.unwrap()
}

/// To a spread of questions about `v`.
fn answers(rig: &Rig) -> Vec<Vec<String>> {
    let mut questions = Vec::new();
    for by in ["", "site", "land", "paid,land", "upper(land) AS land,site"] {
        for rest in [
            "select=n,ids&step=1h",
            "select=people,top&step=1d&from=2026-03-01T10:05:00Z&to=2026-03-05T00:00:00Z",
            "select=n,p90&where=land = 'é' OR land IS NULL",
            "select=kinds&where=site IN ('site3', 'site8') AND paid&step=1d&tz=Asia/Kathmandu",
            "select=n&where=land = 'fr'&step=1d&window=2d",
        ] {
            questions.push(format!("v?by={by}&{rest}"));
        }
    }
    questions.iter().map(|question| rig.rows(question)).collect()
}

#[test]
fn versions_and_roll_ups_change_no_answer() {
    let (mut rng, unsaved) = (Rng::with_seed(1), Rig::new(|_| {}));
    // With so little memory, some roll-ups are written in several runs and then joined.
    let mut rig = Rig::new(|config| config.memory_bytes = 8 << 20);
    [&unsaved, &rig].iter().for_each(|rig| rig.sql(&format!("{STREAM} {VISITS}")));
    let mut send = |rig: &Rig, day| {
        let lines = visits(&mut rng, day, 3_000);
        [&unsaved, rig].iter().for_each(|rig| drop(rig.send("s", &lines)));
    };

    rig.has_old_peer.store(true, Relaxed);
    for day in [0, 1, 1, 2, 3] {
        send(&rig, day);
        save(&rig);
    }
    assert!(stored(&rig).iter().all(|it| *it == (Version::One, vec![])), "{:?}", stored(&rig));

    rig.has_old_peer.store(false, Relaxed);
    send(&rig, 2);
    rig.node().checkpoint().unwrap();
    let versions = Vec::from_iter(stored(&rig).into_iter().map(|(version, _)| version));
    assert!(versions.contains(&Version::One) && versions.contains(&Version::Two));
    assert_eq!(answers(&rig), answers(&unsaved));

    rig.node().upkeep().unwrap();
    for (version, keys) in stored(&rig) {
        assert_eq!(version, Version::Two);
        assert!(keys.iter().any(|keys| !keys.contains(&0)), "{keys:?}");
    }
    // These merge with segments that have roll-ups already.
    for day in [0, 4, 4, 5] {
        send(&rig, day);
        save(&rig);
    }
    rig.restart();
    assert_eq!(answers(&rig), answers(&unsaved));
}

#[test]
fn a_set_larger_than_memory_is_stored_merged_and_counted() {
    let mut rig = Rig::new(|config| config.memory_bytes = 4 << 20);
    rig.sql(&format!(
        "{STREAM} CREATE VIEW v WITH (bucket = '1d') AS
         SELECT paid, count(*) AS n, count(DISTINCT site) AS sites FROM s GROUP BY paid"
    ));
    // Each part repeats half of the one before, and the two groups share a third of their values.
    for part in 0..10 {
        let line = |id: u32| {
            let paid = [id.is_multiple_of(3), id % 3 != 1][part as usize % 2];
            format!("{},{id:0100},,{paid},\n", MARCH + part / 5 * 86_400)
        };
        rig.send("s", &String::from_iter((part * 3_000..part * 3_000 + 6_000).map(line)));
        save(&rig);
    }
    rig.restart();
    assert!(rig.node().status().store.segments < 6);
    assert_eq!(rig.rows("v"), ["60000 | 33000"]);
    assert_eq!(rig.rows("v?by=paid"), ["false | 30000 | 21000", "true | 30000 | 21000"]);
    assert_eq!(
        rig.rows("v?select=sites&step=1d"),
        ["2026-03-01T00:00:00Z | 18000", "2026-03-02T00:00:00Z | 18000"]
    );
    assert_eq!(rig.rows("v?select=n&where=paid"), ["30000"]);
}

#[test]
fn a_scan_that_is_shared_between_threads_counts_each_row_once() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!(
        "{STREAM} CREATE VIEW v AS SELECT id, count(*) AS n, max(site) AS last FROM s GROUP BY id"
    ));
    let line = |id: u32| format!("{MARCH},{id:040},,,{id}\n");
    rig.send("s", &String::from_iter((0..60_000).map(line)));
    let row = |key, count, last: u32| format!("{key} | {count} | {last:040}");
    assert_eq!(rig.rows("v?by=id % 2 AS odd"), [row(0, 30_000, 59_998), row(1, 30_000, 59_999)]);
    // Each thread's table fills, which leaves the rest of its share to the first.
    assert_eq!(rig.rows("v?by=id % 59999 AS k&having=n <> 1"), [row(0, 2, 59_999)]);
}

#[test]
fn compaction_writes_in_proportion_to_the_number_of_views() {
    let bytes_written = |views: usize| {
        let rig = Rig::new(|_| {});
        let view = |at| format!("CREATE VIEW v{at} AS SELECT sum(id + {at}) AS n FROM s;");
        rig.sql(&format!("{STREAM} {}", String::from_iter((0..views).map(view))));
        for _ in 0..4 {
            rig.send("s", &format!("{MARCH},,,,1\n"));
            rig.node().checkpoint().unwrap();
        }
        let before = rig.node().status().store.bytes_written;
        rig.node().upkeep().unwrap();
        assert_eq!(rig.node().status().store.segments, views as u64);
        rig.node().status().store.bytes_written - before
    };
    let (few, many) = (bytes_written(4), bytes_written(40));
    assert!(many < 12 * few, "{few} bytes became {many}");
}

const NAMES: &str = "CREATE VIEW names WITH (bucket = '1d') AS
    SELECT count(DISTINCT site || ', a long name, so that the set overflows its block: ' || CAST(id AS TEXT)) AS n FROM s";

/// The fixture's events. No generator of random numbers promises the same ones for ever.
fn send_day(rig: &Rig, day: u32) {
    let line = |at: u32| {
        let (second, id) = (MARCH + day * 86_400 + at * 7_919 % 86_400, at + day * 500);
        let land = ["fr", "de", "é", "", "fr"][at as usize % 5];
        format!("{second},site{},{land},{},{id}\n", id % 9, at.is_multiple_of(4))
    };
    assert_eq!(rig.send("s", &String::from_iter((0..2_000).map(line))).accepted, 2_000);
}

/// Of each view it has a segment of version 2, with roll-ups or an overflowing set, and one of version 1.
#[test]
fn a_stored_folder_with_both_versions_answers_exactly_and_goes_on() {
    let rig = Rig::new(|config| copy(&fixtures().join("segments-2"), &config.data));
    let found = stored(&rig);
    assert!(found.contains(&(Version::One, vec![])), "{found:?}");
    assert!(found.iter().any(|(version, keys)| *version == Version::Two && !keys.is_empty()));
    assert_eq!(rig.rows("v?select=n,ids,kinds"), ["4000 | 4998000 | 50"]);
    assert_eq!(rig.rows("names"), ["2500"]);

    let unsaved = Rig::new(|_| {});
    unsaved.sql(&format!("{STREAM} {VISITS}; {NAMES}"));
    (0..2).for_each(|day| send_day(&unsaved, day));
    assert_eq!(answers(&rig), answers(&unsaved));
    [&rig, &unsaved].into_iter().for_each(|rig| send_day(rig, 2));
    save(&rig);
    assert!(stored(&rig).iter().all(|(version, _)| *version == Version::Two));
    assert_eq!(answers(&rig), answers(&unsaved));
    assert_eq!(rig.rows("names"), ["3000"]);
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = Rig::new(|_| {});
    rig.sql(&format!("{STREAM} {VISITS}; {NAMES}"));
    send_day(&rig, 0);
    save(&rig);
    rig.has_old_peer.store(true, Relaxed);
    send_day(&rig, 1);
    rig.node().checkpoint().unwrap();
    keep_as_fixture(&rig, "segments-2");
}

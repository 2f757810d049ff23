//! Sparse columns and finished sources cost only what they hold, once every node reads their formats.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use cougar_engine::{Delivery, Error, Receipt, Service, SourceRange};

use crate::fixture::{copy, fixtures, keep_as_fixture};
use crate::rig::Rig;

const SPARSE_SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, f DOUBLE, i BIGINT, t TEXT, b BOOLEAN, w TIMESTAMP) WITH (time = 'ts');
    CREATE VIEW v AS SELECT count(*) AS n, sum(f) AS f, sum(i) AS i, max(t) AS t, count(t) AS ts,
                            count(*) FILTER (WHERE b) AS b, count(w) AS w FROM s";

fn source(number: u64) -> String {
    format!("{:032x}", u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
}

/// A position counts requests.
fn send_from(rig: &Rig, number: u64, offset: u64, note: &str) -> Result<Receipt, Error> {
    let (id, end, note) = (source(number), Some(offset + 1), Some(note.to_owned()));
    let range = SourceRange { id, offset, end, note, size: Some(10), discard: None };
    rig.node().ingest("s", b"{\"ts\":1772323200}\n", Delivery::Source(range))
}

fn start_sources(rig: &Rig, numbers: Range<u64>, note: &str) {
    numbers.for_each(|number| assert_eq!(send_from(rig, number, 0, note).unwrap().accepted, 1));
}

fn as_in_a_mixed_cluster(rig: &mut Rig) {
    rig.has_old_peer.store(true, Relaxed);
    rig.restart();
}

#[test]
fn sparse_columns_take_less_of_the_log_than_their_lines() {
    let columns = String::from_iter((0..200).map(|column| format!(", c{column} DOUBLE")));
    let line = |row: usize| format!("{{\"ts\":1772323200,\"c{}\":{row}.5}}\n", row % 200);
    let lines = String::from_iter((0..2_000).map(line));
    let mut rig = Rig::new(|_| {});
    rig.sql(&format!(
        "CREATE STREAM s (ts TIMESTAMP{columns}) WITH (time = 'ts');
         CREATE VIEW v AS SELECT count(c7) AS n, sum(c7) AS total FROM s"
    ));
    let logged_bytes = |rig: &Rig| {
        let before = rig.node().status().log.bytes;
        rig.send("s", &lines);
        (rig.node().status().log.bytes - before) as usize
    };
    assert!(logged_bytes(&rig) < lines.len());
    as_in_a_mixed_cluster(&mut rig);
    assert!(logged_bytes(&rig) > 2_000 * 200 * 8, "version 1 has every row of every column");
    rig.restart();
    assert_eq!(rig.rows("v"), ["20 | 18150"]);
}

#[test]
fn finished_sources_are_written_once_and_kept() {
    let (mut rig, note) = (Rig::new(|_| {}), "n".repeat(2_000));
    rig.sql(SPARSE_SCHEMA);
    start_sources(&rig, 0..300, &note);
    let checkpoint_bytes = |rig: &Rig| {
        rig.node().checkpoint().unwrap();
        rig.node().status().checkpoint.last_bytes
    };
    assert!(checkpoint_bytes(&rig) > 600_000);
    assert!(rig.node().status().memory.cache_bytes > 600_000, "they count as memory");
    for (offset, most_bytes) in [(1, 80_000), (2, 40_000), (3, 40_000)] {
        rig.restart();
        send_from(&rig, 7, offset, "").unwrap();
        assert!(checkpoint_bytes(&rig) < most_bytes);
    }

    as_in_a_mixed_cluster(&mut rig);
    rig.node().forget_source("s", &source(8)).unwrap();
    rig.node().checkpoint().unwrap();
    rig.restart();
    let sources = rig.node().sources("s").unwrap();
    assert!(sources.len() == 299 && sources.is_sorted_by_key(|it| &it.id));
    assert_eq!(rig.node().streams().unwrap()[0].lag, 298 * 9 + 6);
    assert!(send_from(&rig, 299, 0, "").unwrap().duplicate);
}

#[test]
fn new_sources_are_refused_once_positions_take_half_the_memory() {
    let (rig, note) = (Rig::new(|config| config.memory_bytes = 1 << 20), "n".repeat(8_000));
    rig.sql(SPARSE_SCHEMA);
    let refused = (0..100).find_map(|number| send_from(&rig, number, 0, &note).err());
    assert!(refused.unwrap().message.contains("half of --memory"));
    send_from(&rig, 0, 1, &note).unwrap();
    (0..2).for_each(|number| rig.node().forget_source("s", &source(number)).unwrap());
    send_from(&rig, 1_000, 0, "").unwrap();
}

/// Its checkpoint has two chunks of positions, and its log a sparse column of each type after that.
#[test]
fn a_data_folder_with_version_2_of_batches_and_sources_opens() {
    let rig = Rig::new(|config| copy(&fixtures().join("ingest-2"), &config.data));
    assert_eq!(rig.rows("v"), ["140 | 51 | 52 | t52 | 2 | 1 | 2"]);
    let sources = rig.node().sources("s").unwrap();
    assert_eq!(sources.len(), 40);
    for it in sources {
        assert_eq!((it.offset, it.lag, it.note), (1, Some(9), Some("é".repeat(500))));
    }
    assert!((0..40).all(|number| send_from(&rig, number, 0, "").unwrap().duplicate));
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = Rig::new(|_| {});
    rig.sql(SPARSE_SCHEMA);
    start_sources(&rig, 0..40, &"é".repeat(500));
    rig.node().checkpoint().unwrap();
    let line = |row: u32| {
        let field = match row % 50 {
            0 => format!(r#","f":{row}.5"#),
            1 => format!(r#","i":{row}"#),
            2 => format!(r#","t":"t{row}""#),
            3 => format!(r#","b":{}"#, row == 3),
            4 => format!(r#","w":{}"#, 1_772_323_200 + row),
            _ => String::new(),
        };
        format!("{{\"ts\":1772323200{field}}}\n")
    };
    rig.send("s", &String::from_iter((0..100).map(line)));
    keep_as_fixture(&rig, "ingest-2");
}

//! Streams with labels, whole lines and lenient values, as they are stored.

use cougar_engine::{Body, Delivery, Labels, Service, SourceRange};

use crate::fixture::{copy, fixtures, keep_as_fixture};
use crate::repairs::holds_throughout;
use crate::rig::Rig;

const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, host TEXT FROM LABEL 'host', n BIGINT, line TEXT FROM LINE, unused TEXT)
    WITH (format = 'w3c', on_bad_value = 'null');
    CREATE VIEW v AS SELECT host, count(*) AS events, sum(n) AS n, max(line) AS line FROM s GROUP BY host";

/// The source's position counts requests.
fn send(rig: &Rig, offset: u64, host: &str, lines: &str) {
    let (labels, pieces) = (Labels::from([("host".into(), host.into())]), [lines.as_bytes()]);
    let range = SourceRange { id: "a".into(), offset, end: Some(offset + 1), ..Default::default() };
    let body = Body { labels: &labels, ..Body::of_lines(&pieces) };
    assert_eq!(rig.node().ingest_body("s", body, Delivery::Source(range)).unwrap().rejected, 0);
}

#[test]
fn a_data_folder_with_labels_opens_and_its_source_goes_on() {
    let mut rig = Rig::new(|config| copy(&fixtures().join("streams-2"), &config.data));
    send(&rig, 2, "b", "4 2026-03-01 12:00:00\n");
    holds_throughout(&mut rig, |rig| {
        assert_eq!(
            rig.rows("v?by=host"),
            ["a | 2 | 1 | x 2026-03-01 10:00:00", "b | 2 | 4 | y 2026-03-01 11:00:00"]
        );
        let stream = rig.node().streams().unwrap().remove(0);
        assert_eq!((stream.nulled["n"], stream.hints.len()), (2, 1));
    });
}

#[test]
#[ignore = "writes the fixture, and only if COUGAR_WRITE_FIXTURE is set and it is not there"]
fn write_the_fixture() {
    let rig = Rig::new(|_| {});
    rig.sql(SCHEMA);
    send(&rig, 0, "a", "#Fields: n date time\n1 2026-03-01 10:00:00\nx 2026-03-01 10:00:00\n");
    rig.node().checkpoint().unwrap();
    send(&rig, 1, "b", "y 2026-03-01 11:00:00\n");
    keep_as_fixture(&rig, "streams-2");
}

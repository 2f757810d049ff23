use std::collections::BTreeSet;

use clap::ValueEnum;
use cougar_ingest::format::Decoder;
use serde_json::Value;

use super::*;
use crate::Harness;
use crate::bodies::{Bodies, Totals};
use crate::definitions::Definitions;

fn small(format: Format) -> Workload {
    Workload { format, lap: 1_000, batch: 300, span: 20 * DAY, ..Workload::default() }
}

fn file(workload: &Workload, events: u64) -> String {
    let mut out = Vec::new();
    workload.write(events, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn objects(workload: &Workload, events: u64) -> Vec<Value> {
    file(workload, events).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The bodies of three laps as one file, and what they are said to hold.
fn three_laps(workload: &Workload) -> (String, Totals) {
    let bodies = Bodies::generate(&Harness::without_nodes(), workload, None).unwrap();
    let (header, mut scratch) = (workload.format.header(), Vec::new());
    let (mut text, mut totals) = (header.clone(), Totals::default());
    for request in 0..bodies.requests_for(3 * workload.lap) {
        let (body, its_totals) = bodies.get(request, &mut scratch).unwrap();
        text += str::from_utf8(body).unwrap().strip_prefix(&header).unwrap();
        totals += its_totals;
    }
    (text, totals)
}

#[test]
fn the_seed_decides_the_bytes() {
    let workload = small(Format::Varied);
    assert!(file(&workload, 200) == file(&workload, 200));
    assert!(file(&workload, 200) != file(&Workload { seed: 2, ..workload }, 200));
}

#[test]
fn restamped_bodies_are_the_lines_of_later_laps_and_a_node_can_read_them() {
    for format in Format::value_variants() {
        let workload = Workload { view: Shape::Insights, views: 10, ..small(*format) };
        let (text, _) = three_laps(&workload);
        assert!(text == file(&workload, 3_000), "{format:?}");

        let decoder = Decoder::new(Definitions::parse(&workload.sql()).unwrap().stream()).unwrap();
        let (now_micros, mut times) = (jiff::Timestamp::now().as_microsecond(), Vec::new());
        let mut note = |batch: cougar_sql::batch::Batch| times.extend_from_slice(batch.micros());
        let decoded = decoder.decode(text.as_bytes(), now_micros, None, &mut note).unwrap();
        assert_eq!(decoded.accepted, 3_000, "{format:?}: {:?}", decoded.rejects.first());
        for (number, micros) in times.into_iter().enumerate() {
            let in_order = epoch_seconds(0) * 1_000 + workload.millis_of(number as u64);
            assert!(
                (0..=2_000).contains(&(micros / 1_000 - in_order as i64)),
                "{format:?} {number}"
            );
        }
    }
}

#[test]
fn the_totals_are_those_of_the_lines() {
    let workload = small(Format::Json);
    let bytes = objects(&workload, 3_000).iter().map(|line| line["bytes"].as_u64().unwrap()).sum();
    assert_eq!(
        three_laps(&workload).1,
        Totals { accepted: 3_000, rejected: 0, bytes_field: bytes }
    );
}

#[test]
fn skew_and_the_hot_key_give_the_first_key_its_share() {
    let share = |workload: Workload, field: &str, key: &str| {
        objects(&workload, 1_000).iter().filter(|line| line[field] == key).count()
    };
    let base = Workload { keys: 10, ..small(Format::Json) };
    let of_first_domain =
        |skew, hot| share(Workload { skew, hot, ..base.clone() }, "domain", "site0.example");
    assert!((70..130).contains(&of_first_domain(0.0, 0.0)));
    assert!((290..390).contains(&of_first_domain(1.0, 0.0)));
    assert!((880..940).contains(&of_first_domain(0.0, 0.9)));
    let wide = Workload { view: Shape::Wide, hot: 0.9, ..base.clone() };
    assert!((870..930).contains(&share(wide, "user_id", "u0000000000")));
}

#[test]
fn varied_lines_differ_in_order_and_in_fields() {
    let workload = small(Format::Varied);
    let text = file(&workload, 500);
    let first_keys: BTreeSet<_> = text.lines().map(|line| line.split('"').nth(1)).collect();
    assert_eq!(first_keys.len(), 11);
    let ageless = objects(&workload, 500).iter().filter(|line| line.get("age").is_none()).count();
    assert!((110..190).contains(&ageless), "{ageless}");
}

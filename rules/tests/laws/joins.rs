//! Joins and absences, against nested loops.

use crate::rig::{
    Event, LATENESS, Rig, Row, assert_rows, int, on_time, random_log, run, seeds, text, time,
};

type Holds = fn(&Event, &Event) -> bool;

const CONDITIONS: [(&str, Holds); 6] = [
    ("true", |_, _| true),
    ("b.id = a.id", |a, b| a.id.is_some() && a.id == b.id),
    ("a.id = b.id AND b.v = a.v + 1.0", |a, b| {
        a.id.is_some() && a.id == b.id && a.v.is_some_and(|v| b.v == Some(v + 1))
    }),
    ("b.id = a.id AND b.v > a.v", |a, b| {
        a.id.is_some() && a.id == b.id && a.v.is_some() && b.v > a.v
    }),
    ("a.v > 2 AND b.id = 'a'", |a, b| a.v > Some(2) && b.id == Some("a")),
    ("(a.v = b.v OR b.id IS NULL)", |a, b| (a.v.is_some() && a.v == b.v) || b.id.is_none()),
];

#[test]
fn every_kind_of_join() {
    seeds(250, |rng| {
        let right = ["t", "u"][rng.usize(..2)];
        let log = random_log(rng, 80, &["t", right]);
        let (condition, holds) = CONDITIONS[rng.usize(..CONDITIONS.len())];
        let (from, kind) = (rng.i64(-6..4), rng.usize(..5));
        let to = from + rng.i64(0..7);
        let span = match rng.bool() {
            true => format!(
                "b.ts BETWEEN a.ts + INTERVAL '{from}' SECOND AND a.ts + INTERVAL '{to}' SECOND"
            ),
            false => format!(
                "a.ts < b.ts - INTERVAL '{}' SECOND AND (INTERVAL '{}' SECOND + a.ts) > b.ts",
                from - 1,
                to + 1
            ),
        };
        let on = format!("{condition} AND {span}");
        let select = match kind {
            0 => format!(
                "a.ts, a.seq, b.seq AS other, b.id FROM t a JOIN {right} b ON {on} WHERE a.seq % 9 > 0"
            ),
            1 => format!(
                "b.ts, a.seq, b.seq AS other, b.id FROM t a, {right} b WHERE {on} AND a.seq % 9 > 0"
            ),
            2 => format!(
                "a.ts, a.seq, b.seq AS other, b.id FROM t a LEFT JOIN {right} b ON {on} WHERE a.seq % 9 > 0"
            ),
            3 => format!(
                "ts, seq FROM t a WHERE seq % 9 > 0 AND EXISTS (SELECT 1 FROM {right} b WHERE {on})"
            ),
            _ => format!(
                "ts, seq FROM t a WHERE NOT EXISTS (SELECT * FROM {right} b WHERE {on}) AND seq % 9 > 0"
            ),
        };
        let events = on_time(&log);
        let lefts = Vec::from_iter(events.iter().filter(|a| a.stream == "t" && a.seq % 9 > 0));
        let rights = Vec::from_iter(events.iter().filter(|b| b.stream == right));
        let pair =
            |a: &Event, b: &Event| (from..=to).contains(&(b.second - a.second)) && holds(a, b);
        let row = |second, a: &Event, b: Option<&Event>| {
            vec![time(second), int(a.seq), int(b.map(|b| b.seq)), text(b.and_then(|b| b.id))]
        };
        let mut wanted: Vec<Row> = Vec::new();
        for b in rights.iter().filter(|_| kind == 1) {
            wanted.extend(lefts.iter().filter(|a| pair(a, b)).map(|a| row(b.second, a, Some(b))));
        }
        for a in lefts {
            let partners = Vec::from_iter(rights.iter().filter(|b| pair(a, b)));
            match (kind, partners.is_empty()) {
                (0 | 2, false) => wanted.extend(partners.iter().map(|b| row(a.second, a, Some(b)))),
                (2, true) => wanted.push(row(a.second, a, None)),
                (3, false) | (4, true) => wanted.push(vec![time(a.second), int(a.seq)]),
                _ => {}
            }
        }
        let sql = format!("CREATE RULE r WITH ({LATENESS}) AS SELECT {select}");
        assert_rows(&sql, &run(&sql, &log, rng), &wanted, 0.0);
    });
}

#[test]
fn a_join_that_tries_too_many_pairs_stops() {
    let mut rig =
        Rig::new("CREATE RULE r AS SELECT t.seq FROM t JOIN u ON t.ts = u.ts AND t.v < u.v");
    rig.push(&[Event { stream: "u", ..Event::at(0, "a", 0) }; 10_002]);
    rig.push(&[Event::at(0, "a", 0)]);
    rig.finish();
    assert!(rig.status("r").stopped.unwrap().contains("over 10000 others"));
}

#[test]
fn an_anchor_keeps_its_verdict_across_batches_of_pairs() {
    let mut rig = Rig::new(
        "CREATE RULE r AS SELECT seq FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.ts = a.ts AND b.seq < a.seq)",
    );
    rig.push(&Vec::from_iter((0..200).map(|seq| Event { seq, ..Event::at(0, "a", 0) })));
    rig.finish();
    assert_eq!(rig.rows("r"), [[int(0)]]);
}

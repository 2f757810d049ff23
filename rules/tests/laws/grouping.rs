//! Tumbling and session windows.

use crate::rig::{Event, LATENESS, Rig, assert_rows, on_time, random_log, run, seeds, text, time};
use crate::windows::{CALLS, evaluate};

struct Window {
    start: i64,
    end: i64,
    events: Vec<Event>,
}

/// In the order that they close, and then that they opened.
fn windows(events: &[Event], kind: &str, length: i64) -> Vec<Window> {
    let mut all = Vec::<Window>::new();
    for event in events {
        let start =
            event.second - if kind == "tumble" { event.second.rem_euclid(length) } else { 0 };
        match all.iter_mut().find(|it| it.events[0].id == event.id && event.second < it.end) {
            Some(window) => {
                window.end = start + length;
                window.events.push(*event);
            }
            None => all.push(Window { start, end: start + length, events: vec![*event] }),
        }
    }
    all.sort_by_key(|window| window.end);
    all
}

#[test]
fn every_measure_over_both_kinds_of_window() {
    let mut calls = CALLS.iter().filter(|call| !call.contains("_value")).cycle();
    seeds(6 * CALLS.len() as u64, |rng| {
        let (call, length) = (calls.next().unwrap(), rng.i64(1..9));
        let (kind, is_filtered) = (["tumble", "session"][rng.usize(..2)], rng.bool());
        let sql = format!(
            "CREATE RULE r WITH ({LATENESS}) AS SELECT window_start, window_end, id, {call} {} AS result
             FROM t WHERE seq % 7 > 0 GROUP BY {kind}(ts, INTERVAL '{length}' SECOND), id
             HAVING count(*) <> 3",
            if is_filtered { "FILTER (WHERE v > 1)" } else { "" },
        );
        let log = random_log(rng, 120, &["t"]);
        let events = Vec::from_iter(on_time(&log).into_iter().filter(|event| event.seq % 7 > 0));
        let kept = windows(&events, kind, length).into_iter().filter(|it| it.events.len() != 3);
        let wanted = kept.map(|Window { start, end, mut events }| {
            let id = text(events[0].id);
            events.retain(|event| !is_filtered || event.v > Some(1));
            vec![time(start), time(end), id, evaluate(call, &events)]
        });
        assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(wanted), 1e-9);
    });
}

#[test]
fn memory_follows_open_groups_and_neither_events_nor_closed_windows() {
    let mut rig = Rig::new(
        "CREATE RULE long WITH (lateness = '0s') AS SELECT id, count(*) AS n, avg(v) AS mean
         FROM t GROUP BY session(ts, INTERVAL '1' HOUR), id;
         CREATE RULE short WITH (lateness = '0s') AS SELECT seq, count(DISTINCT id) AS n
         FROM t GROUP BY tumble(ts, INTERVAL '5' SECOND), seq",
    );
    let mut peaks = [[0; 2]; 2];
    for second in 0..400 {
        let event = |key| Event { seq: second * 20 + key, ..Event::at(second, "a", 1) };
        rig.push(&Vec::from_iter((0..20).map(event)));
        for (peak, rule) in peaks[usize::from(second >= 20)].iter_mut().zip(["long", "short"]) {
            *peak = rig.status(rule).memory_bytes.max(*peak);
        }
    }
    assert!(peaks[0].iter().zip(peaks[1]).all(|(early, late)| late < 2 * early), "{peaks:?}");
    rig.finish();
    assert_eq!((rig.rows("long").len(), rig.rows("short").len()), (1, 8_000));
}

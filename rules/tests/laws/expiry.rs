//! `on_expiry`: a window's value is given again as each event leaves its frame.

use crate::rig::{Event, LATENESS, assert_rows, int, on_time, random_log, run, seeds, time};
use crate::windows::{CALLS, evaluate};

#[test]
fn every_function_is_given_again_as_events_leave() {
    let mut calls = CALLS.iter().cycle();
    seeds(4 * CALLS.len() as u64, |rng| {
        let (call, length, is_keyed) = (calls.next().unwrap(), rng.i64(1..9), rng.bool());
        let sql = format!(
            "CREATE RULE r WITH ({LATENESS}, on_expiry = true) AS SELECT ts, seq,
                 {call} OVER ({} ORDER BY ts RANGE INTERVAL '{length}' SECOND PRECEDING) AS result
             FROM t WHERE seq % 7 > 0",
            if is_keyed { "PARTITION BY id" } else { "" }
        );
        let log = random_log(rng, 80, &["t"]);
        let events = Vec::from_iter(on_time(&log).into_iter().filter(|event| event.seq % 7 > 0));
        let coming = events.iter().map(|event| (event.second, false, event));
        let leaving = events.iter().map(|event| (event.second + length, true, event));
        let mut moments = Vec::from_iter(coming.chain(leaving));
        moments.sort_by_key(|(second, is_leaving, _)| (*second, *is_leaving));
        let wanted = moments.into_iter().map(|(second, is_leaving, event)| {
            let ages = 0..=length - i64::from(is_leaving);
            let is_in_frame = |other: &&Event| {
                (!is_keyed || other.id == event.id) && ages.contains(&(second - other.second))
            };
            let frame = Vec::from_iter(events.iter().filter(is_in_frame).copied());
            vec![time(second), int(event.seq), evaluate(call, &frame)]
        });
        let error = if call.starts_with("approx_quantile") { 0.01 } else { 1e-9 };
        assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(wanted), error);
    });
}

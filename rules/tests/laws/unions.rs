//! Unions, as the input of each kind of operator.

use crate::rig::{Event, LATENESS, assert_rows, int, on_time, random_log, run, seeds, text, time};

/// `u`'s events are filtered and computed, and a part of `t` comes twice.
const UNION: &str = "(SELECT ts, seq, id, v FROM t
    UNION ALL SELECT ts, seq, id, v + 10 FROM u WHERE seq % 3 > 0
    UNION ALL SELECT ts, seq, 'again', v FROM t WHERE v = 2)";

/// The union's rows: by time, then as they arrived, then by their SELECT.
fn united(log: &[Event]) -> Vec<Event> {
    let rows = |event: Event| match event.stream {
        "t" => [Some(event), (event.v == Some(2)).then_some(Event { id: Some("again"), ..event })],
        _ => [(event.seq % 3 > 0).then_some(Event { v: event.v.map(|v| v + 10), ..event }), None],
    };
    on_time(log).into_iter().flat_map(rows).flatten().collect()
}

#[test]
fn a_window_follows_the_events_of_all_the_streams() {
    let sql = format!(
        "CREATE RULE r WITH ({LATENESS}) AS SELECT ts, seq, id, lag(seq) OVER (ORDER BY ts) AS earlier,
             sum(v) OVER (PARTITION BY id ORDER BY ts RANGE INTERVAL '4' SECOND PRECEDING) AS total
         FROM {UNION}"
    );
    seeds(60, |rng| {
        let log = random_log(rng, 90, &["t", "u"]);
        let events = united(&log);
        let wanted = events.iter().enumerate().map(|(index, event)| {
            let frame = events.iter().filter(|other| {
                other.id == event.id && (0..=4).contains(&(event.second - other.second))
            });
            let total = frame.filter_map(|other| other.v).reduce(|sum, v| sum + v);
            let earlier = index.checked_sub(1).map(|earlier| events[earlier].seq);
            vec![time(event.second), int(event.seq), text(event.id), int(earlier), int(total)]
        });
        assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(wanted), 0.0);
    });
}

#[test]
fn a_pattern_matches_across_streams_on_computed_columns() {
    let sql = format!(
        "CREATE RULE r WITH ({LATENESS}, within = '1h') AS SELECT * FROM {UNION} MATCH_RECOGNIZE (
             MEASURES b.ts AS ts, a.seq AS first, b.seq AS second
             PATTERN (a b) DEFINE a AS v < 8, b AS v >= 8)"
    );
    seeds(60, |rng| {
        let log = random_log(rng, 90, &["t", "u"]);
        let events = united(&log);
        let matches = events
            .windows(2)
            .filter(|pair| pair[0].v.is_some_and(|v| v < 8) && pair[1].v >= Some(8))
            .map(|pair| vec![time(pair[1].second), int(pair[0].seq), int(pair[1].seq)]);
        assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(matches), 0.0);
    });
}

#[test]
fn a_union_joins_one_of_its_own_streams() {
    let sql = format!(
        "CREATE RULE r WITH ({LATENESS}) AS SELECT a.ts, a.seq, a.id, b.seq AS other
         FROM {UNION} a JOIN u b ON a.v = b.v AND b.ts BETWEEN a.ts - INTERVAL '2' SECOND AND a.ts"
    );
    seeds(60, |rng| {
        let log = random_log(rng, 90, &["t", "u"]);
        let rights = Vec::from_iter(on_time(&log).into_iter().filter(|b| b.stream == "u"));
        let mut wanted = Vec::new();
        for a in united(&log) {
            let joined = rights.iter().filter(|b| {
                a.v.is_some() && a.v == b.v && (0..=2).contains(&(a.second - b.second))
            });
            wanted.extend(joined.map(|b| vec![time(a.second), int(a.seq), text(a.id), int(b.seq)]));
        }
        let mut found = run(&sql, &log, rng);
        // The order of a join's rows at one time is not promised.
        for rows in [&mut found, &mut wanted] {
            rows.sort_by_key(|row| format!("{row:?}"));
        }
        assert_rows(&sql, &found, &wanted, 0.0);
    });
}

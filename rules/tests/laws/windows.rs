//! Filters and windows. A frame's expected value comes from the view's own measure, run afresh.

use std::sync::Arc;

use cougar_sql::batch::Column;
use cougar_sql::measure::{self, Argument, Hit};
use cougar_sql::value::{DataType, Value};
use fastrand::Rng;

use crate::rig::{
    Event, LATENESS, Rig, Row, assert_rows, int, on_time, random_log, run, seeds, time,
};

const COLUMNS: [(&str, DataType); 5] = [
    ("ts", DataType::Time),
    ("seq", DataType::Int),
    ("id", DataType::Text),
    ("v", DataType::Int),
    ("x", DataType::Float),
];

pub const CALLS: [&str; 24] = [
    "count(*)",
    "count(v)",
    "sum(v)",
    "sum(x)",
    "avg(v)",
    "avg(x)",
    "min(v)",
    "max(x)",
    "min(ts)",
    "min(id)",
    "max(id)",
    "stddev(v)",
    "stddev(x)",
    "count(DISTINCT id)",
    "count(DISTINCT x)",
    "approx_count_distinct(v)",
    "approx_quantile(x, 0.9)",
    "approx_quantile(v, 0.5)",
    "approx_quantile(v, 0)",
    "topk(id, 2)",
    "topk(id, 3, v)",
    "first_value(id)",
    "first_value(x)",
    "last_value(v)",
];

pub fn evaluate(call: &str, frame: &[Event]) -> Value {
    let (name, arguments) = call.trim_end_matches(')').split_once('(').unwrap();
    let written =
        arguments.trim_start_matches("DISTINCT ").split(", ").filter(|argument| *argument != "*");
    let (described, columns): (Vec<_>, Vec<_>) = written
        .map(|argument| match COLUMNS.iter().position(|(name, _)| *name == argument) {
            Some(index) => {
                let values = frame.iter().map(|event| event.row().swap_remove(index));
                let data_type = COLUMNS[index].1;
                (
                    Argument { data_type, constant: None },
                    Arc::new(Column::from_values(data_type, values)),
                )
            }
            None => {
                let constant = argument
                    .parse()
                    .map_or_else(|_| Value::Float(argument.parse().unwrap()), Value::Int);
                (
                    Argument { data_type: DataType::Float, constant: Some(constant) },
                    Arc::new(Column::nulls(DataType::Int, 0)),
                )
            }
        })
        .unzip();
    if name.ends_with("_value") {
        let row =
            frame.len().checked_sub(1).map(|last| if name == "last_value" { last } else { 0 });
        return row.map_or(Value::Null, |row| columns[0].value(row));
    }
    let aggregate = measure::bind(name, arguments.starts_with("DISTINCT"), &described).unwrap();
    let inputs = Vec::from_iter(aggregate.inputs().iter().map(|input| columns[*input].clone()));
    let mut states = aggregate.states();
    states.resize(1);
    states
        .update(&Vec::from_iter((0..frame.len() as u32).map(|row| Hit { row, group: 0 })), &inputs);
    match states.finish(0) {
        Value::Top(list) => Value::Text(serde_json::to_string(&list).unwrap()),
        other => other,
    }
}

fn check_a_window(rng: &mut Rng, call: &str) {
    let log = random_log(rng, 90, &["t"]);
    let (axis, keys, nearest) = (rng.usize(..3), rng.usize(..3), rng.i64(0..4) / 2);
    let farthest = nearest + rng.i64(0..9);
    let is_filtered = rng.bool() && !call.contains("_value");
    let frame = match axis {
        0 => format!(
            "ts RANGE BETWEEN INTERVAL '{farthest}' SECOND PRECEDING AND INTERVAL '{nearest}' SECOND PRECEDING"
        ),
        1 => format!("ts ROWS BETWEEN {farthest} PRECEDING AND {nearest} PRECEDING"),
        _ => format!("n RANGE BETWEEN {farthest} PRECEDING AND {nearest} PRECEDING"),
    };
    let sql = format!(
        "CREATE RULE r WITH ({LATENESS}) AS SELECT ts, seq, {call} {} OVER ({} ORDER BY {frame}) AS result
         FROM (SELECT *, row_number() OVER (ORDER BY ts) AS n FROM t WHERE seq % 7 > 0) QUALIFY seq % 5 > 0",
        if is_filtered { "FILTER (WHERE v > 1)" } else { "" },
        ["", "PARTITION BY id", "PARTITION BY id, seq % 2"][keys],
    );
    let events = Vec::from_iter(on_time(&log).into_iter().filter(|event| event.seq % 7 > 0));
    let key = |event: &Event| ((keys > 0).then_some(event.id), (keys > 1).then_some(event.seq % 2));
    let position = |index: usize| match axis {
        0 => events[index].second,
        1 => {
            events[..index].iter().filter(|other| key(other) == key(&events[index])).count() as i64
        }
        _ => index as i64,
    };
    let positions = Vec::from_iter((0..events.len()).map(position));
    let wanted = events.iter().zip(&positions).filter(|(event, _)| event.seq % 5 > 0).map(
        |(event, here)| {
            let frame = events.iter().zip(&positions).filter(|(other, there)| {
                key(other) == key(event)
                    && (nearest..=farthest).contains(&(here - *there))
                    && (!is_filtered || other.v > Some(1))
            });
            vec![
                time(event.second),
                int(event.seq),
                evaluate(call, &Vec::from_iter(frame.map(|(other, _)| *other))),
            ]
        },
    );
    let error = if call.starts_with("approx_quantile") { 0.01 } else { 1e-9 };
    assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(wanted), error);
}

#[test]
fn every_function_over_every_kind_of_frame() {
    let mut calls = CALLS.iter().cycle();
    seeds(8 * CALLS.len() as u64, |rng| check_a_window(rng, calls.next().unwrap()));
}

#[test]
fn large_batches_are_sliced_and_merged_without_parting_peers() {
    seeds(12, |rng| {
        let mut log = random_log(rng, 4_000, &["t"]);
        if rng.bool() {
            log.sort_by_key(|event| event.second);
        }
        let sql = format!(
            "CREATE RULE r WITH ({LATENESS}) AS SELECT seq, lag(seq, 2) OVER (ORDER BY ts) AS earlier, count(*) OVER now AS peers
             FROM t WINDOW now AS (ORDER BY ts RANGE CURRENT ROW)"
        );
        let events = on_time(&log);
        let peers = events
            .chunk_by(|one, other| one.second == other.second)
            .flat_map(|peers| vec![peers.len(); peers.len()]);
        let wanted = peers.enumerate().map(|(index, peers)| {
            let earlier = index.checked_sub(2).map(|earlier| events[earlier].seq);
            vec![int(events[index].seq), int(earlier), int(peers as i64)]
        });
        assert_rows(&sql, &run(&sql, &log, rng), &Vec::from_iter(wanted), 0.0);
    });
}

#[test]
fn many_filters_give_what_each_would_alone() {
    type Holds = fn(&Event) -> bool;
    let filters: [(&str, Holds); 9] = [
        ("id = 'a'", |event| event.id == Some("a")),
        ("id = 'a' AND x > 50", |event| event.id == Some("a") && event.x > Some(50.0)),
        ("id IN ('a', 'b') AND v BETWEEN 2 AND 4", |event| {
            matches!((event.id, event.v), (Some("a" | "b"), Some(2..=4)))
        }),
        ("id IS NULL AND 3 > v", |event| event.id.is_none() && event.v.is_some_and(|v| v < 3)),
        ("v = 3 OR v = 5", |event| matches!(event.v, Some(3 | 5))),
        ("id = '' AND NOT (v > 3)", |event| {
            event.id == Some("") && event.v.is_some_and(|v| v <= 3)
        }),
        ("id = 'b' OR v > 5", |event| event.id == Some("b") || event.v > Some(5)),
        ("id = 'a' AND id = 'b'", |_| false),
        ("true", |_| true),
    ];
    let rule = |(index, (filter, _)): (usize, &(&str, Holds))| {
        format!("CREATE RULE r{index} WITH ({LATENESS}) AS SELECT * FROM t WHERE {filter};")
    };
    let sql: String = filters.iter().enumerate().map(rule).collect();
    seeds(20, |rng| {
        let (log, mut rig) = (random_log(rng, 150, &["t"]), Rig::new(&sql));
        rig.push_roughly(&log, rng);
        rig.finish();
        let events = on_time(&log);
        for (index, (filter, holds)) in filters.iter().enumerate() {
            let wanted: Vec<Row> =
                events.iter().filter(|event| holds(event)).map(Event::row).collect();
            assert_rows(filter, &rig.rows(&format!("r{index}")), &wanted, 0.0);
            assert_eq!(
                rig.status(&format!("r{index}")).counts.late as usize,
                log.len() - events.len()
            );
        }
    });
}

#[test]
fn memory_follows_the_window_and_not_the_keys_that_have_passed() {
    let mut rig = Rig::new(
        "CREATE RULE w WITH (lateness = '0s') AS
         SELECT ts FROM t QUALIFY sum(v) OVER (PARTITION BY seq ORDER BY ts RANGE INTERVAL '5' SECOND PRECEDING) < 0;
         CREATE RULE j WITH (lateness = '0s') AS
         SELECT a.ts FROM t a JOIN t b ON a.seq = b.seq AND b.ts > a.ts AND b.ts < a.ts + INTERVAL '5' SECOND;
         CREATE RULE p WITH (lateness = '0s', within = '5s') AS SELECT * FROM t
         MATCH_RECOGNIZE (PARTITION BY seq MEASURES LAST(ts) AS ts PATTERN (a+ b) DEFINE b AS v < 0)",
    );
    let mut peaks = [[0; 3]; 2];
    for second in 0..200 {
        rig.push(&Vec::from_iter(
            (0..20).map(|key| Event { seq: second * 20 + key, ..Event::at(second, "a", 1) }),
        ));
        for (peak, rule) in peaks[usize::from(second >= 30)].iter_mut().zip(["w", "j", "p"]) {
            *peak = rig.status(rule).memory_bytes.max(*peak);
        }
    }
    assert!(peaks[0].iter().zip(peaks[1]).all(|(early, late)| late < 2 * early), "{peaks:?}");
}

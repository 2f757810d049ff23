//! Random queries over data in every stage (live, frozen, stored, compacted, rolled up), against a
//! naive count of the raw events.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use cougar_engine::Service;
use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::rig::Rig;

/// 2026-03-20, so that Paris changes its clocks within the data.
const START: i64 = 1_773_964_800;
const DAYS: i64 = 16;
const BUCKET: i64 = 300;

pub const SCHEMA: &str = "
    CREATE STREAM s (ts TIMESTAMP, a BIGINT, b BIGINT, v BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW v WITH (bucket = '5m') AS
    SELECT a, b, count(*) AS n, sum(v) AS total, count(DISTINCT v) AS kinds FROM s GROUP BY a, b";

/// Each value comes after whether it is NULL, so that NULL sorts last.
type Key = Vec<(bool, Option<i64>)>;

pub struct Event {
    bucket: i64,
    keys: [Option<i64>; 2],
    value: i64,
}

#[test]
fn answers_equal_a_naive_count() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::new(|config| config.shards = 3);
        rig.sql(SCHEMA);
        let mut events = Vec::new();
        for _ in 0..14 {
            rig.has_old_peer.store(seed % 2 == 1 && rng.bool(), Relaxed);
            rig.send("s", &lines(&mut rng, &mut events));
            match rng.u8(..6) {
                0 => {
                    rig.config.shards = rng.usize(1..5);
                    rig.restart();
                }
                1..4 => rig.node().checkpoint().unwrap(),
                _ => {}
            }
            rig.node().upkeep().unwrap();
            for _ in 0..4 {
                let (question, expected) = question(&mut rng, &events);
                assert_eq!(rig.rows(&question), expected, "seed {seed}: {question}");
            }
        }
        assert!(rig.node().status().checkpoint.compactions > 0 || seed > 0);
    }
}

pub fn lines(rng: &mut Rng, events: &mut Vec<Event>) -> String {
    let (from, seconds) = (START + rng.i64(0..DAYS * 86_400), 1 << rng.u8(8..19));
    let mut lines = String::new();
    for _ in 0..rng.usize(1..500) {
        let (second, value) = (from + rng.i64(0..seconds), rng.i64(-9..40));
        let keys = [4, 3].map(|values| Some(rng.i64(-1..values)).filter(|key| *key != 1));
        let [a, b] = keys.map(show);
        writeln!(lines, r#"{{"ts":{second},"a":{a},"b":{b},"v":{value}}}"#).unwrap();
        events.push(Event { bucket: second - second % BUCKET, keys, value });
    }
    lines
}

fn show(value: Option<i64>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

/// A query by days, and its rows.
pub fn question(rng: &mut Rng, events: &[Event]) -> (String, Vec<String>) {
    let zone = rng.choice(["UTC", "Europe/Paris", "Asia/Kathmandu"]).unwrap();
    let by: &[usize] = rng.choice([&[][..], &[0], &[1], &[0, 1], &[1, 0]]).unwrap();
    let only = rng.bool().then(|| [rng.i64(-1..4), rng.i64(-1..4)]);
    let (window, fill, limit) =
        (rng.choice([1, 1, 2, 5]).unwrap(), rng.bool(), rng.choice([2, 99]).unwrap());
    let from = START + rng.i64(-86_400..DAYS * 43_200);
    let to = from + rng.i64(1..DAYS * 86_400);

    let names = by.iter().map(|key| ["a", "b"][*key]).collect::<Vec<_>>().join(",");
    let mut question = format!(
        "v?step=1d&tz={zone}&from={from}&to={to}&by={names}&fill={fill}&order=-total&limit={limit}"
    );
    if let Some([x, y]) = only {
        write!(question, "&where=a IN ({x}, {y})").unwrap();
    }
    if window > 1 {
        write!(question, "&window={window}d").unwrap();
    }

    let date = |second| Timestamp::from_second(second).unwrap().in_tz(zone).unwrap().date();
    let back = |day: Date| (1..window).fold(day, |day, _| day.yesterday().unwrap());
    let mut groups: BTreeMap<Key, Vec<(Date, i64)>> = BTreeMap::new();
    if by.is_empty() {
        groups.insert(Vec::new(), Vec::new());
    }
    let first = back(date(from));
    for event in events
        .iter()
        .filter(|event| only.is_none_or(|only| only.map(Some).contains(&event.keys[0])))
    {
        let day = date(event.bucket);
        if event.bucket < to && if window > 1 { day >= first } else { event.bucket >= from } {
            let key = by.iter().map(|key| (event.keys[*key].is_none(), event.keys[*key])).collect();
            groups.entry(key).or_default().push((day, event.value));
        }
    }

    let mut rows = Vec::new();
    let days = std::iter::successors(Some(date(from)), |day| day.tomorrow().ok());
    for day in days.take_while(|day| *day <= date(to - 1)) {
        let start = day.in_tz(zone).unwrap();
        let time = start
            .timestamp()
            .display_with_offset(start.offset())
            .to_string()
            .replace("+00:00", "Z");
        let mut of_day = Vec::new();
        for (key, all) in &groups {
            let covered = back(day)..=day;
            let values: Vec<i64> =
                all.iter().filter(|(day, _)| covered.contains(day)).map(|each| each.1).collect();
            let (total, kinds) = (values.iter().sum::<i64>(), BTreeSet::from_iter(&values).len());
            let key: String = key.iter().map(|(_, key)| show(*key) + " | ").collect();
            if fill || !values.is_empty() {
                of_day
                    .push((-total, format!("{time} | {key}{} | {total} | {kinds}", values.len())));
            }
        }
        of_day.sort_by_key(|(total, _)| *total);
        rows.extend(of_day.into_iter().take(limit).map(|(_, row)| row));
    }
    (question, rows)
}

#[test]
fn keys_copied_from_live_tables_answer_as_frozen_ones_do() {
    let mut rng = Rng::with_seed(1);
    let rig = Rig::new(|config| config.shards = 3);
    rig.sql(
        "CREATE STREAM s (ts TIMESTAMP, a BIGINT, b BIGINT, v BIGINT) WITH (format = 'json', time = 'ts');
         CREATE VIEW v WITH (bucket = '1h') AS
         SELECT a, b, count(*) AS n, sum(v) AS total, approx_count_distinct(v) AS kinds FROM s GROUP BY a, b",
    );
    for _ in 0..100 {
        rig.send("s", &lines(&mut rng, &mut Vec::new()));
        let [a, b, other] = [(); 3].map(|()| rng.i64(-1..4));
        let from = START + rng.i64(0..DAYS * 86_400);
        let range = [String::new(), format!("from={from}"), format!("to={from}&window=2d")];
        let question = format!(
            "v?where=a = {a} AND b IN ({b}, {other})&step=1d&fill={}&{}",
            rng.bool(),
            rng.choice(range).unwrap()
        );
        let answer = || serde_json::to_value(rig.ask(&question).unwrap()).unwrap();
        let live = answer();
        rig.node().checkpoint().unwrap();
        assert_eq!(live, answer(), "{question}");
    }

    let pieces = || rig.node().snapshot("v", false).unwrap().sources.len();
    let before = pieces();
    for _ in 0..3 {
        rig.send("s", &format!(r#"{{"ts":{START},"a":7,"b":7}}"#));
        rig.ask("v?where=a = 7 AND b = 7").unwrap();
    }
    assert_eq!(pieces(), before + 1, "a look-up freezes nothing");
}

#[test]
fn a_key_with_a_large_state_is_frozen_instead_of_copied() {
    let rig = Rig::new(|_| {});
    rig.sql(
        "CREATE STREAM s (a BIGINT, v BIGINT) WITH (format = 'json');
         CREATE VIEW v AS SELECT a, count(DISTINCT v) AS kinds FROM s GROUP BY a",
    );
    let body = String::from_iter((0..100_000).map(|v| format!("{{\"a\":1,\"v\":{v}}}\n")));
    for _ in 0..2 {
        rig.send("s", &body);
        assert_eq!(rig.rows("v?where=a = 1"), ["100000"]);
    }
    assert_eq!(rig.node().snapshot("v", false).unwrap().sources.len(), 2);
}

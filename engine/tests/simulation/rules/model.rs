//! What a rule should have emitted: its SELECT, worked out afresh over a list of events.

use crate::model::{Event, STREAM};

const LATENESS_SECONDS: i64 = 20;
/// How far past its own event the join looks.
const AHEAD_SECONDS: i64 = 5;

/// Each kind of rule is named after its operator.
pub const NAMES: [&str; 3] = ["a_window", "a_join", "a_pattern"];

/// The time, `k`, `v`, and the serial number of the definition that emitted it.
pub type Row = [i64; 4];

#[derive(Debug, Clone)]
pub struct Rule {
    pub name: &'static str,
    /// The first made it, and each of the others replaced the one before.
    pub definitions: Vec<Definition>,
}

#[derive(Debug, Clone, Copy)]
pub struct Definition {
    /// No other definition has it.
    pub serial: i64,
    /// How far back it looks, or for the pattern how large a size it wants.
    pub reach: i64,
    /// The first event that fills its state, and the first that comes after it.
    pub warm_from: usize,
    pub begins: usize,
}

impl Rule {
    /// All that follows the rule's name.
    pub fn sql(&self) -> String {
        let Definition { serial, reach, .. } = self.definitions.last().unwrap();
        let select = match self.name {
            "a_window" => format!(
                "ts, k, sum(size) OVER (PARTITION BY k ORDER BY ts ROWS {reach} PRECEDING) AS v \
                 FROM {STREAM}"
            ),
            "a_join" => format!(
                "a.ts, a.k, b.size AS v FROM {STREAM} a JOIN {STREAM} b ON b.k = a.k \
                 AND b.size > a.size AND b.ts BETWEEN a.ts - INTERVAL '{reach}' SECOND \
                 AND a.ts + INTERVAL '{AHEAD_SECONDS}' SECOND"
            ),
            _ => format!(
                "ts, k, v FROM {STREAM} MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts \
                 MEASURES b.ts AS ts, a.size + b.size AS v PATTERN (a b) \
                 DEFINE b AS size > a.size AND size > {reach}00)"
            ),
        };
        // The node's idle time-outs run on real time, so none may come. The model waits for no source.
        format!(
            "WITH (lateness = '{LATENESS_SECONDS}s', idle = '1d', max_wait = '0s') AS SELECT {serial} AS serial, {select}"
        )
    }

    pub fn view_name(&self) -> String {
        format!("{}_totals", self.name)
    }

    /// Each definition gives the rows that came due while it was in force.
    pub fn rows(&self, events: &[Event]) -> Vec<Row> {
        let (mut rows, mut clock) = (Vec::new(), 0);
        let ends = self.definitions.iter().skip(1).map(|it| it.begins).chain([events.len()]);
        for (definition, end) in self.definitions.iter().zip(ends) {
            let mut on_time = Vec::new();
            clock =
                admit(&events[definition.warm_from..definition.begins], 0, &mut on_time).max(clock);
            let past = self.select(definition, &mut on_time, clock).len();
            clock = admit(&events[definition.begins..end], clock, &mut on_time);
            rows.extend(&self.select(definition, &mut on_time, clock)[past..]);
        }
        rows
    }

    /// The rows that no event which is still on time could change.
    fn select(&self, definition: &Definition, events: &mut [Event], clock: i64) -> Vec<Row> {
        events.sort_by_key(|event| event.second);
        let (Definition { serial, reach, .. }, watermark) = (*definition, clock - LATENESS_SECONDS);
        let (mut rows, mut unmatched) = (Vec::new(), [None; 3]);
        for (place, &Event { second, key, size }) in events.iter().enumerate() {
            let of_key = |event: &&Event| event.key == key;
            let values: Vec<i64> = match self.name {
                _ if second > watermark => break,
                "a_window" => {
                    let frame = events[..=place].iter().rev().filter(of_key);
                    vec![frame.take(reach as usize + 1).map(|event| event.size).sum()]
                }
                "a_join" if second + AHEAD_SECONDS >= watermark => break,
                "a_join" => {
                    let span = second - reach..=second + AHEAD_SECONDS;
                    let near = events.iter().filter(of_key).filter(|it| span.contains(&it.second));
                    near.map(|event| event.size).filter(|other| *other > size).collect()
                }
                _ => {
                    let unmatched = &mut unmatched[usize::from(key)];
                    let first = unmatched.filter(|first| size > *first && size > reach * 100);
                    *unmatched = first.is_none().then_some(size);
                    Vec::from_iter(first.map(|first| first + size))
                }
            };
            rows.extend(values.into_iter().map(|value| [second, key.into(), value, serial]));
        }
        rows
    }
}

/// Keeps those of `events` that are not late, and gives the clock after them.
fn admit(events: &[Event], mut clock: i64, on_time: &mut Vec<Event>) -> i64 {
    for event in events {
        if event.second + LATENESS_SECONDS >= clock {
            on_time.push(*event);
        }
        clock = clock.max(event.second);
    }
    clock
}

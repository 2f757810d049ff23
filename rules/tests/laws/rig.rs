//! Events, and a way to run rules over them.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_rules::{Arrival, Rule, RuleStatus, Rules, Sender, Version};
use cougar_sql::batch::{Batch, Column};
use cougar_sql::codec::Reader;
use cougar_sql::stream::Stream;
use cougar_sql::syntax::statement::Statement;
use cougar_sql::value::Value;
use cougar_sql::{Name, SqlError, each_statement};
use fastrand::Rng;

pub const SECOND: i64 = 1_000_000;
pub const LATENESS: &str = "lateness = '3s'";
const LATENESS_SECONDS: i64 = 3;

pub type Row = Vec<Value>;

/// Streams and rules by name. A stream's first column is its time.
#[derive(Clone, Default)]
pub struct Catalog {
    streams: BTreeMap<String, Stream>,
    pub rules: BTreeMap<String, Arc<Rule>>,
    last_id: u64,
}

/// Creates or replaces the streams and rules in `sql`, and passes over other statements.
pub fn apply(catalog: &Catalog, sql: &str) -> Result<Catalog, SqlError> {
    let Catalog { mut streams, mut rules, mut last_id } = catalog.clone();
    each_statement(sql, |statement| {
        last_id += 1;
        let stream = match statement {
            Statement::CreateStream(new) => {
                let columns = new.columns.into_iter().map(Into::into).collect();
                Stream {
                    id: last_id,
                    name: new.name.text,
                    columns,
                    time: Some(0),
                    ..Stream::default()
                }
            }
            Statement::CreateRule(new) => {
                let find = |name: &Name| {
                    streams.get(&name.text).cloned().ok_or_else(|| name.unknown("stream", []))
                };
                let id = rules.get(&new.name.text).map_or(last_id, |old| old.id);
                let rule = Arc::new(Rule {
                    id,
                    revision: last_id,
                    ..Rule::new(
                        &new,
                        cougar_rules::plan::Inputs { streams: &find, tables: &|_| None },
                    )?
                });
                rules.insert(new.name.text, rule.clone());
                rule.output()
            }
            _ => return Ok(()),
        };
        streams.insert(stream.name.clone(), stream);
        Ok(())
    })?;
    Ok(Catalog { streams, rules, last_id })
}

/// `sql`, after the streams `t` and `u`, whose columns are an [`Event`]'s.
pub fn define(sql: &str) -> Result<Catalog, SqlError> {
    let columns = "(ts TIMESTAMP, seq BIGINT, id TEXT, v BIGINT, x DOUBLE)";
    apply(
        &Catalog::default(),
        &format!("CREATE STREAM t {columns}; CREATE STREAM u {columns};\n{sql}"),
    )
}

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub stream: &'static str,
    pub second: i64,
    /// Its place in the log.
    pub seq: i64,
    pub id: Option<&'static str>,
    pub v: Option<i64>,
    pub x: Option<f64>,
}

pub fn int(number: impl Into<Option<i64>>) -> Value {
    number.into().map_or(Value::Null, |number| Value::Int(number.into()))
}

pub fn time(second: i64) -> Value {
    Value::Time(second * SECOND)
}

pub fn text<'a>(text: impl Into<Option<&'a str>>) -> Value {
    text.into().map_or(Value::Null, |text| Value::Text(text.into()))
}

impl Event {
    pub fn at(second: i64, id: &'static str, v: i64) -> Self {
        Self { stream: "t", second, seq: 0, id: Some(id), v: Some(v), x: None }
    }

    pub fn row(&self) -> Row {
        vec![
            time(self.second),
            int(self.seq),
            text(self.id),
            int(self.v),
            self.x.map_or(Value::Null, Value::Float),
        ]
    }
}

/// With ties, gaps, NULLs and disorder, some of it beyond the lateness.
pub fn random_log(rng: &mut Rng, events: usize, streams: &[&'static str]) -> Vec<Event> {
    const IDS: [&str; 5] = ["a", "", "b", "a name that is too long to be copied for each row", "é"];
    let (ids, crowding, disorder) =
        (rng.usize(1..=IDS.len()), rng.usize(1..=events.max(60) / 10), rng.i64(0..6));
    let mut now = 0;
    let event = |seq| {
        now += if rng.usize(..crowding) > 0 { 0 } else { [1, 1, 1, 2, 12][rng.usize(..5)] };
        Event {
            stream: streams[rng.usize(..streams.len())],
            second: now - rng.i64(0..=disorder),
            seq,
            id: (rng.u8(..12) > 0).then(|| IDS[rng.usize(..ids)]),
            v: (rng.u8(..10) > 0).then(|| rng.i64(-2..8)),
            x: (rng.u8(..10) > 0).then(|| if rng.u8(..30) == 0 { 1e18 } else { rng.f64() * 100.0 }),
        }
    };
    (0..events as i64).map(event).collect()
}

/// The events that count, in the order that they do.
pub fn on_time(log: &[Event]) -> Vec<Event> {
    let mut clock = i64::MIN;
    let mut events = log.to_vec();
    events.retain(|event| {
        clock = clock.max(event.second);
        event.second + LATENESS_SECONDS >= clock
    });
    events.sort_by_key(|event| event.second);
    events
}

pub struct Rig {
    pub catalog: Catalog,
    pub rules: Rules,
    pub position: u64,
    pub arrival_micros: i64,
    pub sender: Option<Sender>,
    rows: BTreeMap<u64, Vec<Row>>,
    next_rows: BTreeMap<u64, u64>,
}

impl Rig {
    pub fn new(sql: &str) -> Self {
        Self::of(define(sql).unwrap_or_else(|error| panic!("{error}")), usize::MAX)
    }

    pub fn of(catalog: Catalog, memory_bytes: usize) -> Self {
        let mut rules = Rules::new(memory_bytes);
        catalog.rules.values().for_each(|rule| rules.add(rule));
        let (rows, next_rows) = Default::default();
        Self {
            catalog,
            rules,
            position: 0,
            arrival_micros: i64::MAX,
            sender: None,
            rows,
            next_rows,
        }
    }

    /// Sends one batch.
    pub fn push_rows(&mut self, stream: &str, rows: &[Row]) {
        let stream = &self.catalog.streams[stream];
        let columns = stream.columns.iter().enumerate().map(|(index, column)| {
            Arc::new(Column::from_values(
                column.data_type,
                rows.iter().map(|row| row[index].clone()),
            ))
        });
        let columns: Vec<_> = columns.collect();
        self.position += 1;
        let arrival =
            Arrival { micros: self.arrival_micros, position: self.position, sender: self.sender };
        self.rules.push(stream.id, &Batch { times: columns[0].clone(), columns }, arrival);
    }

    pub fn push(&mut self, events: &[Event]) {
        for run in events.chunk_by(|one, other| one.stream == other.stream) {
            self.push_rows(run[0].stream, &Vec::from_iter(run.iter().map(Event::row)));
        }
    }

    /// Sends `log` in random batches, and at random stores and loads the rules.
    pub fn push_roughly(&mut self, mut log: &[Event], rng: &mut Rng) {
        let max_rows = [1, 8, log.len().max(1)][rng.usize(..3)].max(log.len() / 200);
        while !log.is_empty() {
            self.push(log.split_off(..rng.usize(1..=max_rows).min(log.len())).unwrap());
            if rng.u8(..6) == 0 {
                self.reload();
            }
        }
    }

    pub fn reload(&mut self) {
        self.collect();
        let mut stored = Vec::new();
        self.rules.store(&mut stored, Version::Two);
        let mut reader = Reader::new(&stored);
        self.rules = Rules::load(&mut reader, self.catalog.rules.values(), usize::MAX).unwrap();
        assert!(reader.is_empty());
    }

    /// Lets all the time pass that any rule waits for.
    pub fn finish(&mut self) {
        while let Some(timeout) =
            self.rules.idle_timeouts().min_by_key(|timeout| timeout.needed_micros)
        {
            assert!(timeout.needed_micros > timeout.passed_micros);
            self.rules.pass_time(timeout.after, timeout.needed_micros, timeout.runs_clock);
        }
    }

    fn collect(&mut self) {
        for output in self.rules.take_output() {
            let next = self.next_rows.entry(output.revision).or_default();
            assert_eq!(std::mem::replace(next, output.end_row()), output.first_row);
            let row = |row| output.batch.columns.iter().map(|column| column.value(row)).collect();
            self.rows.entry(output.rule).or_default().extend((0..output.batch.rows()).map(row));
        }
    }

    /// Those emitted since the last call.
    pub fn rows(&mut self, rule: &str) -> Vec<Row> {
        self.collect();
        self.rows.remove(&self.catalog.rules[rule].id).unwrap_or_default()
    }

    pub fn status(&self, rule: &str) -> RuleStatus<'_> {
        self.rules.statuses().find(|status| status.rule.name == rule).unwrap()
    }
}

/// The rows of the rule `r`, which must be the same to the bit however the log is cut up.
pub fn run(sql: &str, log: &[Event], rng: &mut Rng) -> Vec<Row> {
    let catalog = define(sql).unwrap_or_else(|error| panic!("{error}"));
    let [first, second] = [(); 2].map(|()| {
        let mut rig = Rig::of(catalog.clone(), usize::MAX);
        rig.push_roughly(log, rng);
        rig.finish();
        assert_eq!(rig.status("r").stopped, None, "{sql}");
        rig.rows("r")
    });
    assert!(first == second, "{sql}: batches or reloads changed the rows");
    first
}

/// Calls `check` with each seed. `RULE_SEEDS` multiplies their number.
pub fn seeds(count: u64, mut check: impl FnMut(&mut Rng)) {
    let times = std::env::var("RULE_SEEDS").map_or(1, |times| times.parse().unwrap());
    for seed in 0..count * times {
        let checked = std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(checked).is_ok(), "seed {seed}");
    }
}

#[track_caller]
pub fn assert_rows(sql: &str, found: &[Row], wanted: &[Row], relative_error: f64) {
    let same = |(found, wanted): (&Value, &Value)| match (found, wanted) {
        (Value::Float(found), Value::Float(wanted)) => {
            (found - wanted).abs() <= relative_error * wanted.abs()
        }
        _ => found == wanted,
    };
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        let is_same = found.len() == wanted.len() && found.iter().zip(wanted).all(same);
        assert!(is_same, "{sql}\nrow {index} is {found:?}, not {wanted:?}");
    }
    assert_eq!(found.len(), wanted.len(), "{sql}");
}

//! Logs the rules' rows, as events of each rule's own stream.

use std::collections::BTreeMap;

use cougar_ingest::record::{Entry, Events, Position, RecordBuilder, Token};
use cougar_rules::Output;

use super::runner::Runner;
use crate::node::Core;
use crate::node::books::Books;
use crate::{Error, ErrorKind};

/// Small enough for a subscriber to read one at a time.
const MAX_RECORD_BYTES: u64 = 512 << 10;

/// Each definition is a source of its own, whose offsets count its rows.
fn source(revision: u64) -> String {
    format!("revision {revision}")
}

/// How many rows of this one's definition are in the log. `None` once its rule has been dropped.
fn written(books: &Books, output: &Output) -> Option<u64> {
    let sources = &books.streams.get(&output.rule)?.ledger.sources;
    Some(sources.get(&source(output.revision)).map_or(0, |source| source.offset))
}

impl Runner {
    pub fn forget_written(&mut self, books: &Books) {
        self.keep_unwritten(|output| {
            written(books, output).is_some_and(|rows| rows < output.end_row())
        });
    }

    fn give_up(&mut self, rule: u64, cause: &str) {
        self.rules.stop(rule, cause);
        self.keep_unwritten(|output| output.rule != rule);
        self.collect();
    }
}

impl Core {
    pub(super) fn write_rows(&self, outputs: &[Output]) -> Result<(), Error> {
        self.check_room()?;
        let (rules, records): (Vec<u64>, Vec<_>) = self.records(outputs).into_iter().unzip();
        let outcomes = self.submit_all(records);

        let mut runner = self.rules.runner.lock();
        runner.forget_written(&self.state.lock().books);
        let mut trouble = Ok(());
        for (rule, error) in rules
            .into_iter()
            .zip(outcomes)
            .filter_map(|(rule, outcome)| Some((rule, outcome.err()?)))
        {
            if error.kind == ErrorKind::BodyTooLarge {
                runner.give_up(rule, &format!("one of its rows cannot be logged: {error}"));
            } else {
                trouble = Err(error);
            }
        }
        // The log is full of what the rules have yet to read, and they cannot read on until it has room.
        let is_full = trouble.is_err() && self.health.lock().log_full.is_some();
        let is_stuck = is_full && self.rules_backlog_bytes() > self.config.log_bytes / 4 * 3;
        let largest = runner
            .unwritten
            .iter()
            .max_by_key(|output| output.memory_bytes())
            .map(|output| output.rule);
        if let Some(rule) =
            largest.filter(|_| is_stuck && runner.unwritten_bytes > self.budget.rules_bytes / 4)
        {
            runner.give_up(rule, "its rows filled the log faster than the rules could read it; raise --log-size, and replace it");
        }
        self.publish(&runner);
        trouble
    }

    /// The records for those of the rows that are not in the log, each with its rule.
    fn records(&self, outputs: &[Output]) -> Vec<(u64, (RecordBuilder, Entry))> {
        let state = self.state.lock();
        let offsets = Vec::from_iter(outputs.iter().map(|output| written(&state.books, output)));
        drop(state);
        let most_bytes = MAX_RECORD_BYTES.min(self.config.log_bytes / 16) as usize;
        let mut by_revision = BTreeMap::<u64, Vec<Output>>::new();
        for (output, written) in outputs.iter().zip(offsets) {
            if let Some(new) = written.and_then(|rows| output.part(rows..u64::MAX)) {
                split(new, most_bytes, by_revision.entry(output.revision).or_default());
            }
        }
        let (mut records, arrival_micros) = (Vec::new(), self.now_micros());
        for mut rest in by_revision.values().map(Vec::as_slice) {
            while !rest.is_empty() {
                let mut bytes = 0;
                let fitting = rest.iter().take_while(|output| {
                    bytes += output.memory_bytes();
                    bytes <= most_bytes
                });
                let (together, later) = rest.split_at(fitting.count().max(1));
                records.push((together[0].rule, record(together, arrival_micros)));
                rest = later;
            }
        }
        records
    }
}

fn split(output: Output, most_bytes: usize, parts: &mut Vec<Output>) {
    if output.memory_bytes() <= most_bytes || output.batch.rows() == 1 {
        return parts.push(output);
    }
    let middle = output.first_row.midpoint(output.end_row());
    for half in [0..middle, middle..u64::MAX].into_iter().filter_map(|half| output.part(half)) {
        split(half, most_bytes, parts);
    }
}

/// `outputs` are consecutive, and there is at least one.
fn record(outputs: &[Output], arrival_micros: i64) -> (RecordBuilder, Entry) {
    let (mut record, first) = (RecordBuilder::default(), &outputs[0]);
    outputs.iter().for_each(|output| record.add(&output.batch));
    let end = outputs[outputs.len() - 1].end_row();
    let to = Position { offset: end, updated_micros: arrival_micros, ..Position::default() };
    let events = Events {
        stream: first.rule,
        arrival_micros,
        latest_micros: outputs.iter().flat_map(|output| output.batch.micros()).max().copied(),
        token: Token::Source { id: source(first.revision), from: first.first_row, to },
        accepted: end - first.first_row,
        ..Events::default()
    };
    (record, Entry::Events(events))
}

//! Makes the rules' rows into records, as events of each rule's own stream.

use std::collections::BTreeMap;

use cougar_ingest::record::{Entry, EventTimes, Events, Position, RecordBuilder, Token};
use cougar_rules::Output;

use crate::committer::Write;
use crate::context::Context;
use crate::partition::{Metadata, Partition};

/// Small enough for a subscriber to read one at a time.
const MAX_RECORD_BYTES: u64 = 512 << 10;

/// Each definition is a source of its own, whose offsets count its rows.
fn source(revision: u64) -> String {
    format!("revision {revision}")
}

/// How many rows of this one's definition are in the log. `None` once its rule has been dropped.
pub fn written_rows(metadata: &Metadata, output: &Output) -> Option<u64> {
    let sources = &metadata.streams.get(&output.rule)?.ledger.sources;
    Some(sources.get(&source(output.revision)).map_or(0, |source| source.offset))
}

/// The records for those of the rows that are not in the log, each with its rule.
pub(super) fn records(
    outputs: &[Output],
    partition: &Partition,
    context: &Context,
) -> Vec<(u64, Write)> {
    let offsets: Vec<_> =
        partition.read(|head| outputs.iter().map(|it| written_rows(&head.metadata, it)).collect());
    let max_bytes = MAX_RECORD_BYTES.min(context.config.log_bytes / 16) as usize;
    let mut by_revision = BTreeMap::<u64, Vec<Output>>::new();
    for (output, written) in outputs.iter().zip(offsets) {
        if let Some(new) = written.and_then(|rows| output.part(rows..u64::MAX)) {
            split(new, max_bytes, by_revision.entry(output.revision).or_default());
        }
    }
    let (mut records, arrival_micros) = (Vec::new(), context.now_micros());
    for mut rest in by_revision.values().map(Vec::as_slice) {
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().take_while(|output| {
                bytes += output.memory_bytes();
                bytes <= max_bytes
            });
            let (together, later) = rest.split_at(fitting.count().max(1));
            records.push((together[0].rule, record(together, arrival_micros)));
            rest = later;
        }
    }
    records
}

fn split(output: Output, max_bytes: usize, parts: &mut Vec<Output>) {
    if output.memory_bytes() <= max_bytes || output.batch.rows() == 1 {
        return parts.push(output);
    }
    let middle = output.first_row.midpoint(output.end_row());
    for half in [0..middle, middle..u64::MAX].into_iter().filter_map(|half| output.part(half)) {
        split(half, max_bytes, parts);
    }
}

/// `outputs` are consecutive, and there is at least one.
fn record(outputs: &[Output], arrival_micros: i64) -> Write {
    let (mut record, first) = (RecordBuilder::default(), &outputs[0]);
    outputs.iter().for_each(|output| record.add(&output.batch));
    let end = outputs[outputs.len() - 1].end_row();
    let to = Position { offset: end, updated_micros: arrival_micros, ..Position::default() };
    let mut times = EventTimes::default();
    outputs.iter().for_each(|output| times.add(&output.batch, arrival_micros));
    let events = Events {
        stream: first.rule,
        arrival_micros,
        latest_micros: times.latest_micros,
        seconds: times.seconds(),
        token: Token::Source { id: source(first.revision), from: first.first_row, to },
        accepted: end - first.first_row,
        ..Events::default()
    };
    Write::new(record, Entry::Events(events))
}

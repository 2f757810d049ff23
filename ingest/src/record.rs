//! What the log holds. Replaying the records in order rebuilds a node, with no clock and no parsing.
//!
//! A record is its batches, then its [`Entry`] as JSON, then the length of that JSON in four bytes.
//! The entry comes last because its counts are only known once the batches are written. In a record that has
//! had events [erased](crate::erase), spaces follow the JSON, and a batch may be [`PACKED`].

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_sql::batch::{Batch, BatchVersion};
use cougar_sql::codec::{Corrupt, Put, Reader};
use cougar_sql::lookup::Delta;
use cougar_sql::span::{Span, SpanSet};
use cougar_sql::value::MICROS_PER_SECOND;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
#[doc(hidden)]
pub use {Shuffled as Relayed, ShuffledEvents as RelayedEvents, Token as Claim};

use crate::alerts::AlertNote;
use crate::format::Reject;
use crate::log::LogError;

/// No batch has this many rows. Its plain length follows, and then its zstd frame after that one's length.
const PACKED: [u8; 3] = [0xff, 0xff, 0x7f];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Events(Events),
    /// Every definition, as it is from here on.
    Catalog {
        catalog: Arc<Catalog>,
        now_micros: i64,
        /// If it replaces rules, the position that their windows are filled from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warm_from: Option<u64>,
        /// If there are lookup tables.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rows: Option<RowChanges>,
    },
    /// Lookup tables change, and no definition does.
    Rows(RowChanges),
    ForgetSource {
        stream: u64,
        source: String,
    },
    Rules(RuleNote),
    Alerts(AlertNote),
}

impl Entry {
    /// A record that changes nothing. Every release reads it as a catalog that is out of date.
    pub fn marker() -> Self {
        Self::Catalog { catalog: Arc::default(), now_micros: 0, warm_from: None, rows: None }
    }

    pub fn row_changes(&self) -> Option<&RowChanges> {
        match self {
            Self::Catalog { rows, .. } => rows.as_ref(),
            Self::Rows(rows) => Some(rows),
            _ => None,
        }
    }

    /// The time of the latest event in the record, if it has one.
    pub fn latest_micros(&self) -> Option<i64> {
        match self {
            Self::Events(events) => events.latest_micros,
            Self::Rules(RuleNote::Shuffled(relayed)) => relayed.events?.latest(),
            Self::Rules(RuleNote::Ticks { to, .. }) => Some(*to),
            _ => None,
        }
    }
}

/// How lookup tables change. The record's batches have the rows, old and new, so it can be undone too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowChanges {
    /// The version of the catalog that it starts from. After any other, the record does not count.
    pub from: u64,
    pub tables: Vec<TableChange>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TableChange {
    pub table: u64,
    /// That of the catalog in which the table got its new rows.
    pub version: u64,
    /// How many batches have rows that go, and then rows that come.
    pub removed: usize,
    pub added: usize,
}

impl RowChanges {
    /// What `record`, which has these changes, does to a table, and the table's version after it.
    pub fn delta(&self, table: u64, record: Record<'_>) -> Result<Option<(Delta, u64)>, LogError> {
        let Some(place) = self.tables.iter().position(|it| it.table == table) else {
            return Ok(None);
        };
        let (change, mut batches) = (self.tables[place], record.batches());
        let mut next =
            || batches.next().unwrap_or_else(|| Err(record.damaged(Corrupt("it lacks rows"))));
        for earlier in &self.tables[..place] {
            (0..earlier.removed.saturating_add(earlier.added))
                .try_for_each(|_| next().map(drop))?;
        }
        let mut take = |count| (0..count).map(|_| next()).collect::<Result<_, _>>();
        Ok(Some((
            Delta { removed: take(change.removed)?, added: take(change.added)? },
            change.version,
        )))
    }
}

/// A record that rules need for replay, other than events.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleNote {
    /// An idle time-out: the rules whose latest events came in the record that ends at `after` have had
    /// none for this much uptime.
    #[serde(rename = "silence")]
    Idle { after: u64, micros: i64 },
    /// As `Idle`, but it only ends their wait for sources, and does not run their clocks on.
    Quiet { after: u64, micros: i64 },
    /// Sources could not send at this time, or until it. From the first of these on, the rules run
    /// as of version 2.
    Outage { micros: i64 },
    /// The rule's webhook is done with its first `rows` rows, of which `dropped` were given up.
    Delivered {
        rule: u64,
        rows: u64,
        #[serde(default)]
        dropped: u64,
    },
    /// A timer's ticks, which are the record's batch. It counts only if the timer stood at `from`.
    Ticks { timer: u64, from: i64, to: i64 },
    #[serde(rename = "relayed")]
    Shuffled(Shuffled),
}

/// In a cluster, a range of some partition's log, with the events in it that this one's rules read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shuffled {
    pub partition: u32,
    /// Where the range starts. It is applied only if the previous range ended here, which deduplicates
    /// it. `None` for the first range of a partition's first rule.
    pub from: Option<u64>,
    pub to: u64,
    pub events: Option<ShuffledEvents>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ShuffledEvents {
    pub stream: u64,
    pub arrival_micros: i64,
    /// `i64::MIN` for a source's request that has no events.
    pub latest_micros: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl ShuffledEvents {
    pub fn latest(self) -> Option<i64> {
        Some(self.latest_micros).filter(|micros| *micros > i64::MIN)
    }
}

/// The source of a request, as rules know it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    pub id: u64,
    pub has_lag: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted: bool,
}

impl Origin {
    fn new(stream: u64, source: &str, has_lag: bool) -> Self {
        let id = xxhash_rust::xxh3::xxh3_64_with_seed(source.as_bytes(), stream);
        Self { id, has_lag, is_deleted: false }
    }

    pub fn deleted(stream: u64, source: &str) -> Self {
        Self { is_deleted: true, ..Self::new(stream, source, false) }
    }
}

/// One ingest request. Whether it is a repeat is decided when it is applied, in log order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Events {
    pub stream: u64,
    pub arrival_micros: i64,
    /// The time of the latest event, if there is one.
    pub latest_micros: Option<i64>,
    /// If some events are dated after their arrival: those seconds, and all up to the latest other event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<SpanSet>,
    #[serde(rename = "claim")]
    pub token: Token,
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    pub rejects: Vec<Reject>,
    /// By a column's index, the values that did not fit it and became NULL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nulled: BTreeMap<usize, u64>,
    /// Those of the ledger's empty columns that these events leave so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub empty: Vec<usize>,
}

impl Events {
    pub fn origin(&self) -> Option<Origin> {
        let Token::Source { id, to, .. } = &self.token else { return None };
        Some(Origin::new(self.stream, id, to.lag().is_some_and(|lag| lag > 0)))
    }
}

/// Works out the times of an [`Events`] from its batches.
#[derive(Default)]
pub struct EventTimes {
    pub latest_micros: Option<i64>,
    seconds: SpanSet,
    has_ahead: bool,
}

impl EventTimes {
    pub fn add(&mut self, batch: &Batch, arrival_micros: i64) {
        let (times, present) =
            (batch.micros(), Span::of_micros(arrival_micros).end * MICROS_PER_SECOND);
        let mut latest = times.iter().max().copied();
        self.latest_micros = self.latest_micros.max(latest);
        if latest >= Some(present) {
            let mut ahead = Vec::from_iter(
                times.iter().filter(|time| **time >= present).map(|it| Span::of_micros(*it)),
            );
            ahead.dedup();
            self.seconds.extend(ahead);
            (self.has_ahead, latest) =
                (true, times.iter().filter(|time| **time < present).max().copied());
        }
        self.seconds.extend(latest.map(|it| Span { end: Span::of_micros(it).end, ..Span::ALL }));
    }

    pub fn seconds(self) -> Option<SpanSet> {
        self.has_ahead.then_some(self.seconds)
    }
}

/// What a request is deduplicated by.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Token {
    #[default]
    None,
    Key(String),
    /// The body takes the source from `from` to `to`.
    Source {
        id: String,
        from: u64,
        to: Position,
    },
}

/// How far a source has been read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    pub offset: u64,
    /// Where the source ended, as its sender last saw it.
    pub size: Option<u64>,
    /// Text that the sender stores with the position, for its own use.
    pub note: Option<String>,
    /// What the decoder needs for the next body, such as a CSV header.
    #[serde(rename = "carry")]
    pub decoder_state: Option<String>,
    pub updated_micros: i64,
}

impl Position {
    pub fn lag(&self) -> Option<u64> {
        self.size.map(|size| size.saturating_sub(self.offset))
    }
}

/// By default it writes what every release reads.
#[derive(Default)]
pub struct RecordBuilder {
    bytes: Vec<u8>,
    version: BatchVersion,
}

impl RecordBuilder {
    pub fn new(version: BatchVersion, capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity), version }
    }

    pub fn with_batches_of(record: &[u8]) -> Result<Self, Corrupt> {
        Ok(Self { bytes: split(record)?.0.to_vec(), ..Self::default() })
    }

    pub fn add(&mut self, batch: &Batch) {
        batch.write_as(self.version, &mut self.bytes);
    }

    /// The most that it holds while it adds a batch that takes `batch_bytes` in memory.
    pub fn peak_bytes(&self, batch_bytes: usize) -> usize {
        let (length, capacity) = (self.bytes.len() + batch_bytes, self.bytes.capacity());
        if length <= capacity { capacity } else { capacity + length.max(2 * capacity) }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn finish(mut self, entry: &Entry) -> Vec<u8> {
        let start = self.bytes.len();
        serde_json::to_writer(&mut self.bytes, entry).expect("an entry is plain data");
        let length = (self.bytes.len() - start) as u32;
        self.bytes.extend_from_slice(&length.to_le_bytes());
        self.bytes
    }

    /// As [`finish`](Self::finish), in exactly `length` bytes if that is enough.
    pub(crate) fn finish_padded(&self, entry: &Entry, length: usize) -> Option<Vec<u8>> {
        let json = serde_json::to_vec(entry).expect("an entry is plain data");
        let room = length
            .checked_sub(self.bytes.len() + size_of::<u32>())
            .filter(|it| *it >= json.len())?;
        Some(
            [&self.bytes, &json, &vec![b' '; room - json.len()], &(room as u32).to_le_bytes()[..]]
                .concat(),
        )
    }

    /// The same batches, compressed.
    pub(crate) fn packed(&self) -> Option<Self> {
        let (mut rest, mut bytes) = (Reader::new(&self.bytes), Vec::new());
        while let all @ [_, ..] = rest.rest() {
            Batch::read(&mut rest).ok()?;
            let plain = &all[..all.len() - rest.rest().len()];
            bytes.extend(PACKED);
            bytes.put_varint(plain.len() as u64);
            bytes.put_bytes(&zstd::bulk::compress(plain, 0).ok()?);
        }
        Some(Self { bytes, version: self.version })
    }
}

/// A record as it lies in the log.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub end: u64,
    pub bytes: &'a [u8],
}

impl Record<'_> {
    pub fn entry(self) -> Result<Entry, LogError> {
        let (_, json) = split(self.bytes).map_err(|cause| self.damaged(cause))?;
        // Sound bytes can hold a definition that this node cannot plan, and the cause says why.
        serde_json::from_slice(json).map_err(|cause| {
            let end = self.end;
            LogError::Damaged(format!(
                "the log's record that ends at {end} cannot be read: {:.600}",
                cause.to_string()
            ))
        })
    }

    pub fn events(self) -> Result<Option<Events>, LogError> {
        events(self.bytes).map_err(|cause| self.damaged(cause))
    }

    /// Its entry, if that can be about events. It passes over definitions.
    pub(crate) fn entry_unless_catalog(self) -> Result<Option<Entry>, LogError> {
        Ok(match skim(self.bytes).map_err(|cause| self.damaged(cause))? {
            Skimmed::Events(events) => Some(Entry::Events(*events)),
            Skimmed::Rules(note) => Some(Entry::Rules(note)),
            _ => None,
        })
    }

    /// As [`Entry::row_changes`], without planning any definitions.
    pub fn row_changes(self) -> Result<Option<RowChanges>, LogError> {
        Ok(match skim(self.bytes).map_err(|cause| self.damaged(cause))? {
            Skimmed::Catalog { rows } => rows,
            Skimmed::Rows(rows) => Some(rows),
            _ => None,
        })
    }

    pub fn batches(self) -> impl Iterator<Item = Result<Batch, LogError>> {
        batches(self.bytes).map(move |batch| batch.map_err(|cause| self.damaged(cause)))
    }

    pub fn damaged(self, cause: Corrupt) -> LogError {
        LogError::Damaged(format!("the log's record that ends at {} is damaged: {cause}", self.end))
    }
}

pub fn entry(record: &[u8]) -> Result<Entry, Corrupt> {
    serde_json::from_slice(split(record)?.1).map_err(|_| Corrupt("its entry cannot be read"))
}

/// The entry, if it is one of events. It passes over definitions, which [`entry`] has to plan again.
pub fn events(record: &[u8]) -> Result<Option<Events>, Corrupt> {
    Ok(if let Skimmed::Events(events) = skim(record)? { Some(*events) } else { None })
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Skimmed {
    Events(Box<Events>),
    Catalog { rows: Option<RowChanges> },
    Rows(RowChanges),
    ForgetSource(IgnoredAny),
    Alerts(IgnoredAny),
    Rules(RuleNote),
}

fn skim(record: &[u8]) -> Result<Skimmed, Corrupt> {
    serde_json::from_slice(split(record)?.1).map_err(|_| Corrupt("its entry cannot be read"))
}

pub fn entry_bytes(record: &[u8]) -> usize {
    split(record).map_or(0, |(_, entry)| entry.len())
}

/// Reads the batches one at a time, so that a large request never needs all its columns in memory.
pub fn batches(record: &[u8]) -> impl Iterator<Item = Result<Batch, Corrupt>> {
    let mut rest = Some(split(record).map(|(batches, _)| Reader::new(batches)));
    std::iter::from_fn(move || match rest.take()? {
        Ok(reader) if reader.is_empty() => None,
        Ok(mut reader) => Some(read_batch(&mut reader).inspect(|_| rest = Some(Ok(reader)))),
        Err(cause) => Some(Err(cause)),
    })
}

fn read_batch(reader: &mut Reader<'_>) -> Result<Batch, Corrupt> {
    /// Decoders cut a batch long before this.
    const MAX_PLAIN_BYTES: u64 = 256 << 20;
    if !reader.rest().starts_with(&PACKED) {
        return Batch::read(reader);
    }
    reader.take(PACKED.len())?;
    let length = reader.varint()?.min(MAX_PLAIN_BYTES) as usize;
    let plain = zstd::bulk::decompress(reader.bytes()?, length);
    Batch::read(&mut Reader::new(&plain.map_err(|_| Corrupt("a batch cannot be unpacked"))?))
}

fn split(record: &[u8]) -> Result<(&[u8], &[u8]), Corrupt> {
    let parts = record.split_last_chunk().and_then(|(rest, length)| {
        rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?)
    });
    parts.ok_or(Corrupt("it is too short for its entry"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_for_events_reads_no_definitions() {
        let record = |json: &str| [json.as_bytes(), &(json.len() as u32).to_le_bytes()].concat();
        let stream = |record: &[u8]| events(record).map(|it| it.map(|it| it.stream)).ok();
        let unplannable = record(r#"{"catalog":{"catalog":7}}"#);
        assert!(entry(&unplannable).is_err() && stream(&unplannable) == Some(None));
        assert_eq!(stream(&record(r#"{"unknown":{}}"#)), None);
        for (entry, expected) in [
            (Entry::Events(Events { stream: 3, ..Events::default() }), Some(3)),
            (Entry::ForgetSource { stream: 3, source: "web".into() }, None),
            (Entry::Rules(RuleNote::Delivered { rule: 3, rows: 1, dropped: 0 }), None),
        ] {
            assert_eq!(stream(&RecordBuilder::default().finish(&entry)), Some(expected));
        }
    }
}

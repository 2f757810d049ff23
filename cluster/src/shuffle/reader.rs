//! Reads one partition's log for the shuffle, without its owner.
//!
//! A log also holds duplicates. The partition's checkpoint lists those up to its position, and has the
//! ledgers with which the later records are deduplicated here, just as the owner does.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use cougar_checkpoint::store::Store;
use cougar_checkpoint::tools::Reader;
use cougar_engine::{Deduplication, Error, Saved, break_if, read_records};
use cougar_ingest::ledger::Outcome;
use cougar_ingest::log::Log;
use cougar_ingest::record::{Entry, Origin, RecordBuilder, RuleNote, Shuffled, ShuffledEvents};

use crate::unavailable;

/// One reading stops once it has passed either.
const MAX_QUEUED_BYTES: usize = 1 << 20;
const MAX_SCANNED_BYTES: usize = 16 << 20;

pub struct RemoteReader {
    /// How far it has been copied, and how far it has been read.
    pub logged: u64,
    pub read_to: u64,
    /// The end of the last record that was not itself just a position. Copying those would never end.
    pub last_news: u64,
    pub queue: VecDeque<Copied>,
    saved_position: u64,
    /// With a ledger for just the streams that are wanted.
    deduplication: Deduplication,
}

pub struct Copied {
    pub end: u64,
    pub events: ShuffledEvents,
    pub batches: RecordBuilder,
}

impl RemoteReader {
    /// For the events of `streams` after `position`.
    pub fn open(
        store: Arc<dyn Store>,
        log: &dyn Log,
        streams: &BTreeSet<u64>,
        position: u64,
    ) -> Result<Self, Error> {
        let saved = Saved::with_newest(&Arc::new(Reader::new(store, 0)), |saved| {
            if saved.log().id != log.id() {
                return Err(unavailable(format!(
                    "{} has yet to be taken up by an owner",
                    log.id()
                )));
            }
            Ok((saved.log().position, saved.deduplication()?))
        })?;
        let (saved_position, mut deduplication) =
            saved.unwrap_or((log.start(), Deduplication::default()));
        let ledger =
            |stream: &u64| (*stream, deduplication.ledgers.remove(stream).unwrap_or_default());
        deduplication.ledgers = streams.iter().map(ledger).collect();
        let (read_to, queue) = (position.min(saved_position), VecDeque::new());
        Ok(Self {
            logged: position,
            read_to,
            last_news: position,
            queue,
            saved_position,
            deduplication,
        })
    }

    /// Reads towards `end`, unless it has copies waiting.
    pub fn fill(&mut self, log: &dyn Log, end: u64) -> Result<(), Error> {
        if !self.queue.is_empty() || self.read_to >= end {
            return Ok(());
        }
        let (mut queued_bytes, mut scanned_bytes, mut last) = (0, 0, end);
        let flow = read_records(log, self.read_to, end, |record| {
            if let Some(events) =
                self.counted(record.end, record.entry()?).filter(|_| record.end > self.logged)
            {
                let batches = RecordBuilder::with_batches_of(record.bytes)
                    .map_err(|it| record.damaged(it))?;
                self.queue.push_back(Copied { end: record.end, events, batches });
                queued_bytes += record.bytes.len();
            }
            (scanned_bytes, last) = (scanned_bytes + record.bytes.len(), record.end);
            Ok(break_if(queued_bytes > MAX_QUEUED_BYTES || scanned_bytes > MAX_SCANNED_BYTES))
        })?;
        self.read_to = if flow.is_break() { last } else { end };
        Ok(log.trim(self.read_to)?)
    }

    /// The record's events or its news of a source, if they are wanted and their partition counts them.
    fn counted(&mut self, end: u64, entry: Entry) -> Option<ShuffledEvents> {
        if !matches!(entry, Entry::Rules(RuleNote::Shuffled(Shuffled { events: None, .. }))) {
            self.last_news = self.last_news.max(end);
        }
        let is_saved = end <= self.saved_position;
        let events = match entry {
            Entry::Events(events) => events,
            Entry::ForgetSource { stream, source } => {
                let ledger = self.deduplication.ledgers.get_mut(&stream)?;
                if !is_saved {
                    ledger.forget(&source);
                }
                let origin = Some(Origin::deleted(stream, &source));
                let (arrival_micros, latest_micros) = (i64::MIN, i64::MIN);
                return Some(ShuffledEvents { stream, arrival_micros, latest_micros, origin });
            }
            _ => return None,
        };
        let ledger = self.deduplication.ledgers.get_mut(&events.stream)?;
        let counts = match is_saved {
            true => !self.deduplication.duplicates.contains(&end),
            false => ledger.check(&events.token, events.arrival_micros) == Outcome::New,
        };
        if counts && !is_saved {
            ledger.record(&events);
        }
        let origin = events.origin();
        (counts && (events.latest_micros.is_some() || origin.is_some())).then(|| ShuffledEvents {
            stream: events.stream,
            arrival_micros: events.arrival_micros,
            latest_micros: events.latest_micros.unwrap_or(i64::MIN),
            origin,
        })
    }
}

//! Reads one partition's log for the relay, without its owner.
//!
//! A log also holds the repeats that its owner refused. The partition's checkpoint lists those up to
//! its position, and has the ledgers with which the rest are judged here, just as the owner does.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_checkpoint::store::Store;
use cougar_checkpoint::tools::Reader;
use cougar_ingest::ledger::{Ledger, Outcome};
use cougar_ingest::log::Log;
use cougar_ingest::record::{self, Entry, RecordBuilder, RuleNote, Shuffled, ShuffledEvents};

use crate::node::apply::damaged;
use crate::node::books::Books;
use crate::node::open::read_log;
use crate::{Error, ErrorKind};

/// One reading stops once it has passed either.
const MAX_QUEUED_BYTES: usize = 1 << 20;
const MAX_SCANNED_BYTES: usize = 16 << 20;

pub(super) struct Feed {
    /// How far the relay has taken it, and how far it has been read.
    pub logged: u64,
    pub read_to: u64,
    /// The end of the last record that was not itself a bare position. Noting those would never end.
    pub last_news: u64,
    pub queue: VecDeque<Copied>,
    saved_position: u64,
    refused: BTreeSet<u64>,
    /// For each stream that is wanted.
    ledgers: BTreeMap<u64, Ledger>,
}

pub(super) struct Copied {
    pub end: u64,
    pub events: ShuffledEvents,
    pub batches: RecordBuilder,
}

impl Feed {
    /// For the events of `streams` after `position`.
    pub fn open(
        store: Arc<dyn Store>,
        log: &dyn Log,
        streams: &BTreeSet<u64>,
        position: u64,
    ) -> Result<Self, Error> {
        let reader = Reader::new(store, 0);
        let saved = reader.with_newest(|checkpoint| {
            let books = Books::read(
                checkpoint,
                |blob| reader.read_json(blob),
                |blob| reader.read_bytes(blob),
            );
            let books = books.map_err(|error| match error.kind {
                ErrorKind::Damaged => cougar_checkpoint::Error::Damaged(error.message),
                _ => cougar_checkpoint::Error::Unavailable(error.message),
            });
            Ok((books?, checkpoint.log().clone()))
        });
        let (mut books, saved_position) = match saved {
            // No node has opened the partition yet.
            Err(cougar_checkpoint::Error::Refused(_)) => (Books::default(), log.start()),
            Ok((_, at)) if at.id != log.id() => {
                return Err(ErrorKind::Unavailable
                    .because(format!("{} has yet to be taken up by an owner", log.id())));
            }
            saved => saved.map(|(books, at)| (books, at.position))?,
        };
        let ledger =
            |stream: &u64| (*stream, books.streams.remove(stream).unwrap_or_default().ledger);
        Ok(Self {
            logged: position,
            read_to: position.min(saved_position),
            last_news: position,
            queue: VecDeque::new(),
            saved_position,
            ledgers: streams.iter().map(ledger).collect(),
            refused: books.refused,
        })
    }

    /// Reads towards `end`, unless it has copies waiting.
    pub fn fill(&mut self, log: &dyn Log, end: u64) -> Result<(), Error> {
        if !self.queue.is_empty() || self.read_to >= end {
            return Ok(());
        }
        let (mut queued_bytes, mut scanned_bytes, mut stopped_at) = (0, 0, None);
        read_log(log, self.read_to, end, |position, record| {
            let entry = record::entry(record).map_err(|cause| damaged(position, &cause))?;
            if let Some(events) = self.judge(position, entry).filter(|_| position > self.logged) {
                let batches = RecordBuilder::with_batches_of(record)
                    .map_err(|cause| damaged(position, &cause))?;
                self.queue.push_back(Copied { end: position, events, batches });
                queued_bytes += record.len();
            }
            scanned_bytes += record.len();
            stopped_at = (queued_bytes > MAX_QUEUED_BYTES || scanned_bytes > MAX_SCANNED_BYTES)
                .then_some(position);
            Ok(if stopped_at.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        self.read_to = stopped_at.unwrap_or(end);
        Ok(log.trim(self.read_to)?)
    }

    /// The record's events, if they are wanted and their partition counts them.
    fn judge(&mut self, end: u64, entry: Entry) -> Option<ShuffledEvents> {
        if !matches!(entry, Entry::Rules(RuleNote::Shuffled(Shuffled { events: None, .. }))) {
            self.last_news = self.last_news.max(end);
        }
        let is_saved = end <= self.saved_position;
        let events = match entry {
            Entry::Events(events) => events,
            Entry::ForgetSource { stream, source } if !is_saved => {
                self.ledgers.get_mut(&stream)?.forget(&source);
                return None;
            }
            _ => return None,
        };
        let ledger = self.ledgers.get_mut(&events.stream)?;
        let counts = match is_saved {
            true => !self.refused.contains(&end),
            false => ledger.check(&events.token, events.arrival_micros) == Outcome::New,
        };
        if counts && !is_saved {
            ledger.record(&events);
        }
        let latest_micros = events.latest_micros.filter(|_| counts)?;
        Some(ShuffledEvents {
            stream: events.stream,
            arrival_micros: events.arrival_micros,
            latest_micros,
        })
    }
}

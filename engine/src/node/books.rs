//! All of a node's state but its tables: what a checkpoint stores beside the segments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Stream, View};
use cougar_aggregator::query::Coverage;
use cougar_aggregator::span::Span;
use cougar_checkpoint::{Blob, Checkpoint, Checkpoints, Upload};
use cougar_ingest::ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::rules::RuleBooks;
use crate::{Error, ErrorKind};

const BOOKS: &str = "books";

/// Cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Books {
    /// The log that the positions in here are of.
    log: String,
    pub catalog: Arc<Catalog>,
    /// Both have an entry for each id in the catalog.
    pub streams: BTreeMap<u64, StreamBook>,
    pub views: BTreeMap<u64, ViewBook>,
    /// The ends of records that lost a race with their own repeat. A backfill passes over them.
    pub refused: BTreeSet<u64>,
    #[serde(default)]
    pub rules: RuleBooks,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StreamBook {
    pub ledger: Ledger,
    pub reach: Reach,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ViewBook {
    pub coverage: Coverage,
    /// The buckets that have had an event.
    pub span: Span,
    pub truncated: u64,
}

impl Books {
    pub fn load(checkpoints: &Checkpoints) -> Result<Self, Error> {
        Self::read(
            &checkpoints.current(),
            |blob| checkpoints.read_json(blob),
            |blob| checkpoints.read_bytes(blob),
        )
    }

    pub fn read(
        checkpoint: &Checkpoint,
        read_json: impl FnOnce(&Blob) -> Result<Self, cougar_checkpoint::Error>,
        read_bytes: impl Fn(&Blob) -> Result<Vec<u8>, cougar_checkpoint::Error>,
    ) -> Result<Self, Error> {
        let state = &checkpoint.contents.state;
        let mut books = Self::without_keys(checkpoint, read_json)?;
        for (id, stream) in &mut books.streams {
            stream.ledger.keys.load(|version| {
                let name = keys_name(*id, version);
                let missing = || ErrorKind::Damaged.because(format!("the checkpoint lacks {name}"));
                Ok::<_, Error>(read_bytes(state.get(&name).ok_or_else(missing)?)?)
            })?;
        }
        if books.log != checkpoint.log().id {
            books.log.clone_from(&checkpoint.log().id);
            books.forget_log(u64::MAX);
            books.rules.change_log(checkpoint.log().position);
        }
        // A later one is of statements that were under way. If they were logged, replay brings it back.
        books.rules.warming.retain(|version, _| *version <= books.catalog.version());
        Ok(books)
    }

    /// The stored books, short of their idempotency keys.
    pub fn without_keys<E>(
        checkpoint: &Checkpoint,
        read: impl FnOnce(&Blob) -> Result<Self, E>,
    ) -> Result<Self, E> {
        checkpoint.contents.state.get(BOOKS).map_or_else(|| Ok(Self::default()), read)
    }

    /// Writes the books, and returns the checkpoint's state. What is `stored` already is not written again.
    pub fn store(
        &self,
        upload: &mut Upload<'_>,
        stored: &BTreeMap<String, Blob>,
    ) -> Result<BTreeMap<String, Blob>, Error> {
        let mut state = BTreeMap::from([(BOOKS.to_owned(), upload.json(self)?)]);
        for (id, stream) in &self.streams {
            for (version, bytes) in stream.ledger.keys.chunks() {
                let name = keys_name(*id, version);
                let blob = stored.get(&name).cloned().map_or_else(|| upload.bytes(&bytes()), Ok)?;
                state.insert(name, blob);
            }
        }
        Ok(state)
    }

    /// Notes that the records up to `start` have left the log.
    pub fn forget_log(&mut self, start: u64) {
        self.refused.retain(|end| *end > start);
        self.streams.values_mut().for_each(|stream| stream.reach.forget(start));
    }

    pub fn stream(&self, name: &str) -> Result<(&Arc<Stream>, &Ledger), Error> {
        let found =
            self.catalog.stream(name).map(|stream| (stream, &self.streams[&stream.id].ledger));
        found.ok_or_else(|| {
            Error::not_found("stream", name, self.catalog.streams().map(|each| each.name.as_str()))
        })
    }

    /// As [`stream`](Self::stream), for a client that would change it.
    pub fn writable_stream(&self, name: &str) -> Result<(&Arc<Stream>, &Ledger), Error> {
        if self.catalog.rule(name).is_some() {
            return Err(ErrorKind::Invalid.because(format!(
                "\"{name}\" is a rule's output, which only the rule writes; send to a stream that it reads"
            )));
        }
        self.stream(name)
    }

    pub fn view(&self, name: &str) -> Result<&Arc<View>, Error> {
        let known = self.catalog.views().map(|each| each.name.as_str());
        self.catalog.view(name).ok_or_else(|| Error::not_found("view", name, known))
    }

    pub fn view_by_id(&self, id: u64) -> Option<&Arc<View>> {
        self.catalog.views().find(|view| view.id == id)
    }
}

fn keys_name(stream: u64, version: u64) -> String {
    format!("keys-{stream}-{version}")
}

/// How late in event time a stream's records run, along the log. It tells a backfill which buckets
/// may lack events that the log no longer has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Reach {
    /// The latest event that has left the log.
    lost_micros: Option<i64>,
    stretches: Vec<Stretch>,
}

/// The records from the one that ends at `first_end` until the next stretch.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stretch {
    first_end: u64,
    latest_micros: i64,
}

impl Reach {
    pub fn note(&mut self, end: u64, latest_micros: i64, log_start: u64) {
        /// A backfill gives up at most this fraction of the log's history to the coarseness.
        const STRETCHES: u64 = 64;
        match self.stretches.last_mut() {
            Some(last) if end - last.first_end < end.saturating_sub(log_start) / STRETCHES => {
                last.latest_micros = last.latest_micros.max(latest_micros);
            }
            _ => self.stretches.push(Stretch { first_end: end, latest_micros }),
        }
    }

    /// No event that is missing from a log that begins at `start` is later than this.
    pub fn lost_micros(&self, start: u64) -> Option<i64> {
        let touched = self.stretches.iter().take_while(|stretch| stretch.first_end <= start);
        touched.map(|stretch| stretch.latest_micros).chain(self.lost_micros).max()
    }

    fn forget(&mut self, start: u64) {
        self.lost_micros = self.lost_micros(start);
        self.stretches.retain(|stretch| stretch.first_end > start);
    }
}

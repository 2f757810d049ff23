//! What the records up to one position in the log have built.
//!
//! Each of a view's events is in exactly one place: the shards, an unsaved piece, or the current
//! checkpoint. It moves only under this state's lock.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::query::Query;
use cougar_aggregator::route::Routed;
use cougar_aggregator::shard::{Copied, Frozen, Shards};
use cougar_aggregator::span::Span;
use cougar_checkpoint::{Checkpoint, Checkpoints};
use cougar_ingest::format::Decoder;

use super::books::Books;
use super::open::no_thread;
use super::rules::RecentRecords;
use super::unsaved::{Piece, Unsaved};
use crate::config::Budget;
use crate::{Error, ErrorKind};

pub(super) struct State {
    /// The end of the last record applied.
    pub position: u64,
    pub books: Books,
    /// By stream id.
    pub decoders: BTreeMap<u64, Arc<Decoder>>,
    pub shards: Shards,
    pub unsaved: Unsaved,
    /// The books of the current checkpoint, as of the last [`observe`](Self::observe).
    pub saved: Arc<Books>,
    /// A running backfill needs the log from here.
    pub pin: Option<u64>,
    /// The rules of the current checkpoint, and of any in doubt, need the log from here.
    pub rules_pin: u64,
    pub rule_records: RecentRecords,
    /// The end of the record that gave the present definitions, if it has been applied since the start.
    pub catalog_end: u64,
    /// The live tables have filled since the last checkpoint began.
    pub overflowed: bool,
    /// The position and books of a checkpoint that is under way or in doubt.
    captured: Option<(u64, Arc<Books>)>,
    /// The views that have a live table, each with the span that holds the start of its buckets.
    live: BTreeMap<u64, Span>,
    /// What was in memory at the last freeze of all views.
    last_frozen: Vec<Weak<Frozen>>,
}

/// Everything at one position that the current checkpoint lacks.
pub(super) struct Capture {
    pub position: u64,
    pub books: Arc<Books>,
    /// By view id, for every view.
    pub pieces: BTreeMap<u64, Vec<Piece>>,
}

impl State {
    pub fn new(books: Books, position: u64, shards: usize, budget: &Budget) -> Result<Self, Error> {
        Ok(Self {
            position,
            rules_pin: books.rules.needed_from(),
            rule_records: RecentRecords::new(position),
            catalog_end: 0,
            decoders: decoders(&books.catalog)?,
            saved: Arc::new(books.clone()),
            books,
            shards: Shards::start(shards, &budget.live, &budget.sealed).map_err(no_thread)?,
            unsaved: Unsaved::default(),
            pin: None,
            overflowed: false,
            captured: None,
            live: BTreeMap::new(),
            last_frozen: Vec::new(),
        })
    }

    /// Hands one batch to the shards, and freezes their tables if they are full.
    pub fn add(&mut self, batch: &Arc<[Routed]>, budget: &Budget) -> Result<(), Error> {
        self.shards.add(batch)?;
        for routed in batch.iter().filter(|routed| !routed.span.is_empty()) {
            let starts =
                Span { end: routed.span.end - routed.view.bucket_seconds + 1, ..routed.span };
            let live = self.live.entry(routed.view.id).or_insert(Span::NONE);
            *live = live.union(starts);
            let book = self.books.views.entry(routed.view.id).or_default();
            book.span = book.span.union(routed.span);
            book.truncated += routed.truncated;
        }
        if budget.live.used() <= budget.live.limit() {
            return Ok(());
        }
        let earlier: Vec<Arc<Frozen>> = self.last_frozen.iter().filter_map(Weak::upgrade).collect();
        if earlier.iter().all(|frozen| frozen.is_handed_over()) {
            // Normally a checkpoint has sealed these long since. If not, ingest must wait for it.
            earlier.iter().try_for_each(|frozen| frozen.seal().map(drop))?;
            self.freeze_all()?;
            self.overflowed = true;
        }
        Ok(())
    }

    /// Moves a view's live tables, if it has any, among the unsaved pieces.
    pub fn freeze(&mut self, view: u64) -> Result<(), Error> {
        if self.live.remove(&view).is_some() {
            self.unsaved.add(view, Piece::Frozen(Arc::new(self.shards.freeze(view)?)));
        }
        Ok(())
    }

    /// What `query` needs of a view's live tables, if that is little, and the span of them all.
    pub fn look_up(
        &mut self,
        view: &Arc<View>,
        query: &Query,
    ) -> Result<Option<(Copied, Span)>, Error> {
        let live = self.live.get(&view.id).filter(|_| query.is_of(view));
        let Some((wanted, live)) = live.and_then(|live| Some((query.look_up(*live)?, *live)))
        else {
            return Ok(None);
        };
        Ok(Some((self.shards.copy(wanted)?, live)))
    }

    fn freeze_all(&mut self) -> Result<(), Error> {
        self.live.clone().into_keys().try_for_each(|view| self.freeze(view))?;
        self.last_frozen = self.unsaved.in_memory().iter().map(Arc::downgrade).collect();
        Ok(())
    }

    /// Returns the current checkpoint, having let go of the pieces that it holds.
    pub fn observe(&mut self, checkpoints: &Checkpoints) -> Arc<Checkpoint> {
        let current = checkpoints.current();
        if let Some((_, books)) =
            self.captured.take_if(|(position, _)| *position <= current.log().position)
        {
            self.saved = books;
            self.unsaved.drop_captured();
        }
        current
    }

    /// Starts a checkpoint. No earlier one may be in doubt.
    pub fn capture(&mut self) -> Result<Capture, Error> {
        self.freeze_all()?;
        self.overflowed = false;
        self.unsaved.set_captured(true);
        let books = Arc::new(self.books.clone());
        self.captured = Some((self.position, books.clone()));
        let pieces =
            books.catalog.views().map(|view| (view.id, self.unsaved.of(view.id))).collect();
        Ok(Capture { position: self.position, books, pieces })
    }

    /// Gives up a checkpoint that can no longer take effect.
    pub fn abandon_capture(&mut self) {
        self.captured = None;
        self.unsaved.set_captured(false);
    }
}

pub(super) fn decoders(catalog: &Catalog) -> Result<BTreeMap<u64, Arc<Decoder>>, Error> {
    let decoders = catalog.streams().map(|stream| match Decoder::new(stream) {
        Ok(decoder) => Ok((stream.id, Arc::new(decoder))),
        Err(cause) => Err(ErrorKind::Invalid.because(format!("stream {}: {cause}", stream.name))),
    });
    decoders.collect()
}

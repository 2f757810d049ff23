//! Fills new views, and new states of old ones, from the events that are still in the log.
//!
//! It builds in a shard of its own, and shows nothing until the catalog's record is applied.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::shard::Shards;
use cougar_aggregator::span::Span;
use cougar_ingest::record;
use cougar_sql::value::MICROS_PER_SECOND;

use super::Core;
use super::apply::damaged;
use super::ingest::route;
use super::open::no_thread;
use super::state::State;
use super::unsaved::Piece;
use crate::{Error, ErrorKind};

/// The log behind a backfill is let go after each stretch of this length, so a full log never stalls ingest for long.
const STRETCH_BYTES: usize = 8 << 20;
const MAX_STARTS: usize = 8;

pub(super) struct Backfill {
    catalog_version: u64,
    builds: Vec<Build>,
    position: u64,
    shards: Shards,
    memory: Pool,
}

struct Build {
    /// The view with only the states that it lacks.
    view: Arc<View>,
    is_new: bool,
    complete_from: Option<i64>,
    span: Span,
    truncated: u64,
    pieces: Vec<Piece>,
}

impl Core {
    /// Builds what `catalog` adds, up to nearly the log's end, without holding up ingest.
    pub(super) fn backfill(&self, catalog: &Catalog) -> Result<Backfill, Error> {
        // Kafka heeds no pin. It may have dropped the oldest records, or part of one, unannounced.
        for _ in 1..MAX_STARTS {
            let start = self.log.start();
            match self.backfill_once(catalog) {
                Err(error) if error.kind == ErrorKind::Damaged && self.log.start() > start => {}
                outcome => return outcome,
            }
        }
        self.backfill_once(catalog)
    }

    fn backfill_once(&self, catalog: &Catalog) -> Result<Backfill, Error> {
        let mut backfill = Backfill::begin(self, &mut self.state.lock(), catalog)?;
        let mut more = true;
        loop {
            // Also after the last stretch, or a full log would have no room for the catalog's record.
            let mut state = self.state.lock();
            state.pin = state.pin.map(|_| backfill.position);
            self.release_log(&state)?;
            if !more {
                return Ok(backfill);
            }
            let (end, refused) = (state.position, state.books.refused.clone());
            drop(state);
            more = backfill.advance(self, end, &refused)?;
            if more && self.budget.sealed.used() > self.budget.sealed.limit() / 2 {
                backfill.spill(self)?;
            }
        }
    }
}

impl Backfill {
    /// Pins the log if there is anything to build.
    pub fn begin(core: &Core, state: &mut State, catalog: &Catalog) -> Result<Self, Error> {
        let mut builds = Vec::new();
        for view in catalog.views().filter(|view| state.books.streams.contains_key(&view.stream)) {
            let (mut view, old) = (View::clone(view), state.books.view_by_id(view.id));
            view.states
                .retain(|new| old.is_none_or(|old| old.states.iter().all(|old| old.id != new.id)));
            if old.is_none() || !view.states.is_empty() {
                let (view, is_new) = (Arc::new(view), old.is_none());
                builds.push(Build {
                    view,
                    is_new,
                    complete_from: None,
                    span: Span::NONE,
                    truncated: 0,
                    pieces: Vec::new(),
                });
            }
        }
        state.pin = (!builds.is_empty()).then_some(0);
        core.release_log(state)?;
        let position = core.log.start();
        for build in &mut builds {
            let lost = state.books.streams[&build.view.stream].reach.lost_micros(position);
            let bucket = |micros: i64| {
                Span::bucket(micros.div_euclid(MICROS_PER_SECOND), build.view.bucket_seconds)
            };
            build.complete_from = lost.map(|micros| bucket(micros).end);
        }
        let memory = Pool::new(core.budget.live.limit() / 2);
        let shards = Shards::start(1, &memory, &core.budget.sealed).map_err(no_thread)?;
        Ok(Self {
            catalog_version: state.books.catalog.version(),
            builds,
            position,
            shards,
            memory,
        })
    }

    pub fn starts_from(&self, catalog: &Catalog) -> bool {
        self.catalog_version == catalog.version()
    }

    pub fn has_history(&self) -> bool {
        self.builds.iter().any(|build| !build.span.is_empty())
    }

    /// Reads one stretch towards `end`, and says whether more is left.
    pub fn advance(
        &mut self,
        core: &Core,
        end: u64,
        refused: &BTreeSet<u64>,
    ) -> Result<bool, Error> {
        if self.builds.is_empty() {
            return Ok(false);
        }
        let mut bytes = 0;
        core.read_log(self.position, end, |position, record| {
            if !refused.contains(&position) {
                self.add(position, record)?;
            }
            (self.position, bytes) = (position, bytes + record.len());
            Ok(if bytes < STRETCH_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(bytes >= STRETCH_BYTES)
    }

    fn add(&mut self, end: u64, record: &[u8]) -> Result<(), Error> {
        let Some(events) = record::events(record).map_err(|cause| damaged(end, &cause))? else {
            return Ok(());
        };
        let reads = |build: &Build| build.view.stream == events.stream;
        if !self.builds.iter().any(reads) {
            return Ok(());
        }
        for batch in record::batches(record) {
            let batch = batch.map_err(|cause| damaged(end, &cause))?;
            let routed =
                route(self.builds.iter().map(|build| &build.view), events.stream, &batch, 1);
            for (build, routed) in
                self.builds.iter_mut().filter(|build| reads(build)).zip(routed.iter())
            {
                build.span = build.span.union(routed.span);
                build.truncated += routed.truncated;
            }
            self.shards.add(&routed)?;
            if self.memory.used() > self.memory.limit() {
                for build in &mut self.builds {
                    let frozen = self.shards.freeze(build.view.id)?;
                    frozen.seal()?;
                    build.pieces.push(Piece::Frozen(Arc::new(frozen)));
                }
            }
        }
        Ok(())
    }

    /// Moves what has been built from memory to the store, where no checkpoint refers to it yet.
    fn spill(&mut self, core: &Core) -> Result<(), Error> {
        let mut upload = core.checkpoints.upload();
        for piece in self.builds.iter_mut().flat_map(|build| &mut build.pieces) {
            if let Piece::Frozen(frozen) = piece {
                *piece = Piece::Uploaded(upload.segment(&*frozen.seal()?)?);
            }
        }
        upload.finish()?;
        Ok(())
    }

    pub fn hand_over(mut self, state: &mut State) -> Result<(), Error> {
        for Build { view, is_new, complete_from, span, truncated, mut pieces } in self.builds {
            let book = state.books.views.entry(view.id).or_default();
            if is_new {
                (book.coverage.view, book.span, book.truncated) = (complete_from, span, truncated);
            } else if let Some(bound) = complete_from {
                book.coverage.states.extend(view.states.iter().map(|state| (state.id, bound)));
            }
            if !span.is_empty() {
                pieces.push(Piece::Frozen(Arc::new(self.shards.freeze(view.id)?)));
            }
            pieces.into_iter().for_each(|piece| state.unsaved.add(view.id, piece));
        }
        Ok(())
    }
}

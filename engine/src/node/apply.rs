//! What a synced record does to the state. Live requests and replay both come through here.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::route::Routed;
use cougar_aggregator::span::Span;
use cougar_ingest::ledger::Outcome;
use cougar_ingest::record::{self, Entry, Events, RuleNote};
use cougar_sql::codec::Corrupt;

use super::Core;
use super::backfill::Backfill;
use super::ingest::route;
use super::state::{self, State};
use crate::{Error, ErrorKind};

/// Work on a record that was done ahead, off the writer's thread. It can all be redone from the log.
pub(super) enum Prepared {
    Nothing,
    Routed { catalog_version: u64, batches: Vec<Arc<[Routed]>> },
    Backfill(Box<Backfill>),
}

impl Core {
    pub(super) fn apply_stored(&self, end: u64, record: &[u8]) -> Result<(), Error> {
        let entry = record::entry(record).map_err(|cause| damaged(end, &cause))?;
        let prepared = match &entry {
            Entry::Catalog { catalog, .. } => Prepared::Backfill(Box::new(self.backfill(catalog)?)),
            _ => Prepared::Nothing,
        };
        self.apply(end, record, entry, prepared).map(drop)
    }

    /// Applies the record that ends at `end`. Events get a outcome, unless their stream has gone.
    pub(super) fn apply(
        &self,
        end: u64,
        record: &[u8],
        entry: Entry,
        prepared: Prepared,
    ) -> Result<Option<Outcome>, Error> {
        let mut state = self.state.lock();
        let mut outcome = None;
        match entry {
            Entry::Events(events) => {
                outcome = self.add_events(&mut state, end, record, &events, prepared)?
            }
            Entry::Catalog { catalog, now_micros, warm_from } => {
                if catalog.version() > state.books.catalog.version() {
                    state.install_rules(self.home, &catalog, end, warm_from);
                    self.install(&mut state, catalog, now_micros, prepared)?;
                }
                state.pin = None;
            }
            Entry::Rules(RuleNote::Shuffled(relayed)) => {
                if !state.books.rules.follow(&relayed) {
                    state.books.refused.insert(end);
                }
            }
            Entry::Rules(_) => {}
            Entry::ForgetSource { stream, source } => {
                if let Some(book) = state.books.streams.get_mut(&stream) {
                    book.ledger.forget(&source);
                }
            }
        }
        state.position = end;
        if !state.books.rules.since.is_empty() {
            self.bells.rules.ring();
        }
        self.changes.fetch_add(1, Relaxed);
        Ok(outcome)
    }

    fn add_events(
        &self,
        state: &mut State,
        end: u64,
        record: &[u8],
        events: &Events,
        prepared: Prepared,
    ) -> Result<Option<Outcome>, Error> {
        let Some(book) = state.books.streams.get_mut(&events.stream) else { return Ok(None) };
        let outcome = book.ledger.check(&events.token, events.arrival_micros);
        if outcome != Outcome::New {
            state.books.refused.insert(end);
            return Ok(Some(outcome));
        }
        book.ledger.record(events);
        if let Some(latest_micros) = events.latest_micros {
            book.reach.note(end, latest_micros, self.log.start());
        }
        if state.books.rules.is_rule(events.stream) {
            state.rule_records.note(events.stream, state.position, end, events.accepted);
        }
        let catalog = state.books.catalog.clone();
        match prepared {
            Prepared::Routed { catalog_version, batches }
                if catalog_version == catalog.version() =>
            {
                batches.into_iter().try_for_each(|batch| state.add(&batch, &self.budget))?;
            }
            _ => {
                for batch in record::batches(record) {
                    let batch = batch.map_err(|cause| damaged(end, &cause))?;
                    state.add(
                        &route(catalog.views(), events.stream, &batch, self.config.shards),
                        &self.budget,
                    )?;
                }
            }
        }
        Ok(Some(outcome))
    }

    /// Changes every definition at once. A new view appears here with all its history.
    fn install(
        &self,
        state: &mut State,
        catalog: Arc<Catalog>,
        now_micros: i64,
        prepared: Prepared,
    ) -> Result<(), Error> {
        let mut backfill = match prepared {
            Prepared::Backfill(backfill) if backfill.starts_from(&state.books.catalog) => *backfill,
            _ => Backfill::begin(self, state, &catalog)?,
        };
        while backfill.advance(self, state.position, &state.books.refused)? {}

        for old in state.books.catalog.clone().views() {
            // A table has the states of the definition that it was made under.
            state.freeze(old.id)?;
            let Some(new) = catalog.views().find(|new| new.id == old.id) else {
                state.unsaved.drop_view(old.id);
                state.books.views.remove(&old.id);
                continue;
            };
            let book = state.books.views.entry(old.id).or_default();
            book.coverage.states.retain(|id, _| new.states.iter().any(|state| state.id == *id));
            // A longer retention cannot bring back what the shorter one let go.
            let let_go =
                Span { start: new.retained(now_micros).start, end: old.retained(now_micros).start };
            if let_go.overlaps(book.span) {
                book.coverage.view = book.coverage.view.max(Some(let_go.end));
            }
        }
        state.decoders = state::decoders(&catalog)?;
        state.books.streams.retain(|id, _| state.decoders.contains_key(id));
        for stream in catalog.streams() {
            state.books.streams.entry(stream.id).or_default();
        }
        for view in catalog.views() {
            state.books.views.entry(view.id).or_default();
        }
        state.books.catalog = catalog;
        backfill.hand_over(state)
    }
}

pub(super) fn damaged(end: u64, cause: &Corrupt) -> Error {
    ErrorKind::Damaged.because(format!("the log's record that ends at {end} is damaged: {cause}"))
}

//! What a synced record does. Live requests and replay both come through here.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::erasure::Deletion;
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::{Coverage, Gaps};
use cougar_aggregator::span::{Span, SpanSet};
use cougar_ingest::erase::LogDeletion;
use cougar_ingest::format::Decoder;
use cougar_ingest::ledger::Outcome;
use cougar_ingest::record::Events;
use cougar_sql::batch::Batch;
use cougar_sql::span::ceil_seconds;

use super::memtables::{Immutable, Memtables};
use super::metadata::{Backfill, Metadata, StreamMetadata};
use super::missed::Missed;
use super::repairs::{self, Site};
use super::rules::{Placement, RuleRecord};
use crate::{Error, ErrorKind};

/// What the records up to one position have built, short of the aggregates.
pub struct Head {
    /// The end of the last record applied.
    pub position: u64,
    pub metadata: Metadata,
    /// By stream id.
    pub decoders: BTreeMap<u64, Arc<Decoder>>,
    /// The end of the record that gave the present catalog whole, if it has been applied since the start.
    pub catalog_end: u64,
}

/// What a backfill has built.
pub struct Backfilled {
    /// With only the states that it was for.
    pub view: Arc<View>,
    pub backfill: Backfill,
    /// The version of the definitions that `view` is from.
    pub as_of: u64,
    pub span: Span,
    pub truncated: u64,
    pub missed: Missed,
    pub tables: Vec<Immutable>,
}

impl Head {
    pub fn new(mut metadata: Metadata, position: u64) -> Result<Self, Error> {
        metadata.rules.list_from(position);
        Ok(Self { position, decoders: decoders(&metadata.catalog)?, metadata, catalog_end: 0 })
    }

    /// Deduplicates the request whose record ends at `end`. `None` if its stream has been dropped.
    pub(super) fn admit(&mut self, events: &Events, end: u64, log_start: u64) -> Option<Outcome> {
        let stream = self.metadata.streams.get_mut(&events.stream)?;
        let outcome = stream.ledger.check(&events.token, events.arrival_micros);
        if outcome != Outcome::New {
            self.metadata.duplicates.insert(end);
            return Some(outcome);
        }
        stream.ledger.record(events);
        if let Some(latest_micros) = events.latest_micros {
            stream.time_index.note(end, latest_micros, events.seconds.as_ref(), log_start);
        }
        self.metadata.clock_micros = Some(events.arrival_micros);
        if let Some(recent) = self.metadata.rules.recent.get_mut(&events.stream) {
            let record = RuleRecord { after: self.position, end, rows: events.accepted };
            Arc::make_mut(recent).push(record);
        }
        Some(outcome)
    }

    pub(super) fn add(
        &mut self,
        batch: &Arc<[Routed]>,
        memtables: &mut Memtables,
    ) -> Result<(), Error> {
        for routed in batch.iter() {
            let view = self.metadata.views.entry(routed.view.id).or_default();
            (view.span, view.truncated) =
                (view.span.union(routed.span), view.truncated + routed.truncated);
            routed.totals.iter().for_each(|more| Arc::make_mut(&mut view.totals).add(more));
        }
        memtables.add(batch)
    }

    /// For a request that was read before its stream gained a column, and is applied after.
    pub(super) fn note_if_narrow(&mut self, events: &Events, batch: &Batch) {
        let Metadata { catalog, views, .. } = &mut self.metadata;
        let stream = catalog.stream_by_id(events.stream);
        if stream.is_none_or(|stream| batch.columns.len() >= stream.columns.len()) {
            return;
        }
        for view in catalog.views().filter(|view| view.stream == events.stream) {
            let mut missed = Missed::default();
            missed.add_narrow(view, batch);
            let gaps = missed.gaps(view, false, events.arrival_micros);
            views.entry(view.id).or_default().change_coverage(|coverage| coverage.merge(&gaps));
        }
    }

    /// Changes every definition at once. A new view or state goes live here, and a backfill is noted for
    /// what came before.
    pub(super) fn install(
        &mut self,
        catalog: Arc<Catalog>,
        now_micros: i64,
        site: &Site<'_>,
        memtables: &mut Memtables,
    ) -> Result<(), Error> {
        let earlier = std::mem::replace(&mut self.metadata.catalog, catalog.clone());
        self.decoders = decoders(&catalog)?;
        self.change_views(&earlier, now_micros, memtables)?;
        memtables.version = catalog.definitions_version();
        self.change_streams();
        self.change_columns(&earlier);
        for repair in catalog.repairs_after(earlier.version()) {
            repairs::carry_out(repair, site, &mut self.metadata, memtables);
        }
        catalog
            .views()
            .for_each(|view| self.note_gaps(view, earlier.view_by_id(view.id), now_micros));
        Ok(())
    }

    /// Follows what the present catalog has done to the views of an `earlier` one.
    fn change_views(
        &mut self,
        earlier: &Catalog,
        now_micros: i64,
        memtables: &mut Memtables,
    ) -> Result<(), Error> {
        let Metadata { catalog, views, .. } = &mut self.metadata;
        for old in earlier.views() {
            // A table has the states of the definition that it was made under.
            memtables.freeze(old.id)?;
            let Some(new) = catalog.view_by_id(old.id) else {
                memtables.drop_view(old.id);
                views.remove(&old.id);
                continue;
            };
            let known = views.entry(old.id).or_default();
            known.change_coverage(|coverage| coverage.retain_states(new));
            known.totals = Arc::new(known.totals.kept_by(new));
            known.amendments.redefine(catalog.definitions_version(), old, new);
            // A longer retention cannot bring back what the shorter one let go.
            let expired =
                Span { start: new.retained(now_micros).start, end: old.retained(now_micros).start };
            if expired.overlaps(known.span) || (!expired.is_empty() && known.filling.is_some()) {
                known.change_coverage(|coverage| {
                    coverage.view = coverage.view.max(Some(expired.end))
                });
            }
        }
        Ok(())
    }

    /// Forgets the streams that the catalog has dropped, and starts those that it has made.
    fn change_streams(&mut self) {
        let Metadata { catalog, streams, deletions, .. } = &mut self.metadata;
        for (stream, _) in streams.extract_if(.., |id, _| !self.decoders.contains_key(id)) {
            deletions.push(LogDeletion {
                stream,
                until: self.position,
                deletion: Arc::new(Deletion::EVERYTHING),
            });
        }
        // In order of creation, so that a rule comes after those that it reads.
        let mut created =
            Vec::from_iter(catalog.streams().filter(|it| !streams.contains_key(&it.id)));
        created.sort_by_key(|stream| stream.id);
        for stream in created {
            let mut missed = SpanSet::default();
            let rule = catalog.rule(&stream.name);
            let inputs = rule.into_iter().flat_map(|rule| rule.streams());
            // Its windows go without those events for as long as they would have held them.
            let reach = rule.map_or(0, |it| ceil_seconds(it.plan.timed_reach_micros()));
            for input in inputs.filter_map(|input| streams.get(&input)) {
                let earlier = input.time_index.lost(u64::MAX);
                let earlier = earlier.iter().chain(input.missed.iter());
                missed.extend(
                    earlier.map(|it| Span { end: (it.end + reach).min(Span::ALL.end), ..it }),
                );
            }
            streams.insert(stream.id, StreamMetadata { missed, ..StreamMetadata::default() });
        }
    }

    /// A column that is new, or is read in a new way, has had no value yet.
    fn change_columns(&mut self, earlier: &Catalog) {
        let Metadata { catalog, streams, .. } = &mut self.metadata;
        for stream in catalog.streams() {
            let old = earlier.stream(&stream.name).filter(|it| it.id == stream.id);
            let ledger = &mut streams.entry(stream.id).or_default().ledger;
            for (index, column) in stream.columns.iter().enumerate() {
                if column.is_dropped() {
                    ledger.empty.remove(&index);
                    ledger.nulled.remove(&index);
                } else if old.and_then(|it| it.columns.get(index)) != Some(column) {
                    ledger.empty.insert(index, 0);
                }
            }
        }
    }

    /// Notes what a view lacks that was `old`, or is new, and the backfill that can make up for some of it.
    fn note_gaps(&mut self, view: &View, old: Option<&Arc<View>>, now_micros: i64) {
        let (stream, is_new) = (&self.metadata.streams[&view.stream], old.is_none());
        let known = self.metadata.views.entry(view.id).or_default();
        let gaps_of = |seconds: &SpanSet| Gaps::new(seconds, view, now_micros);
        let is_added =
            |id: &u64| old.is_none_or(|old| old.states.iter().all(|state| state.id != *id));
        let states = Vec::from_iter(view.states.iter().map(|state| state.id).filter(is_added));
        let added_keys = old.map_or(0..0, |old| old.keys.len()..view.keys.len());
        if states.is_empty() && added_keys.is_empty() {
            return;
        }
        // There the log does not have the events that the view has counted.
        let mut replaced = Gaps::within(&known.replaced, view);
        replaced.merge(&Gaps::within(&known.kept, view));
        let mut repaired_to = replaced.buckets.iter().last();
        if is_new && self.metadata.catalog.rules().any(|rule| rule.id == view.stream) {
            known.coverage.miss_in_view(&gaps_of(&stream.missed));
        } else if is_new {
            let missed = Gaps::within(&stream.missed, view);
            known.coverage.miss_in_view(&missed);
            repaired_to = missed.buckets.iter().last();
        }
        let split = repaired_to.map(|span| span.end);
        known.change_coverage(|coverage| coverage.split_below = coverage.split_below.max(split));
        let logged = stream.time_index.lost(u64::MAX);
        for state in &states {
            known.change_coverage(|coverage| coverage.miss_in_state(*state, &replaced));
        }
        if !known.span.is_empty() || known.filling.is_some() {
            let mut gaps = gaps_of(&logged);
            gaps.merge(&replaced);
            for key in added_keys.clone() {
                known.change_coverage(|coverage| drop(coverage.keys.insert(key, gaps.clone())));
            }
        }
        known.keys_since.extend(added_keys.map(|key| (key, self.position)));
        if !states.is_empty() && !logged.is_empty() {
            let mut missed = Missed::default();
            missed.lost = logged;
            let gaps = missed.gaps(&view.with_only(&states), is_new, now_micros);
            known.begin_backfill(Backfill {
                until: self.position,
                states,
                is_new,
                now_micros,
                gaps,
            });
        }
    }

    /// Gives a view its history, unless it has been dropped meanwhile.
    pub(super) fn end_backfill(&mut self, built: Backfilled, memtables: &mut Memtables) {
        let Backfilled { view, backfill, as_of, span, truncated, missed, tables } = built;
        let Some(current) = self.metadata.catalog.view_by_id(view.id).cloned() else { return };
        let known = self.metadata.views.entry(view.id).or_default();
        if !known.end_backfill(&backfill) {
            return;
        }
        let mut gaps = missed.gaps(&view, backfill.is_new, backfill.now_micros);
        // If the log has moved far on, the time index also holds events that were counted live.
        let latest = |gaps: &Coverage| gaps.view.max(gaps.states.values().max().copied());
        if latest(&gaps) > latest(&backfill.gaps) {
            gaps = backfill.gaps;
        }
        known.change_coverage(|coverage| {
            coverage.merge(&gaps);
            coverage.retain_states(&current);
        });
        known.span = known.span.union(span);
        known.truncated += if backfill.is_new { truncated } else { 0 };
        tables.into_iter().for_each(|table| memtables.push(view.id, as_of, table));
    }

    /// Follows the change of rules in the next record, which ends at `end`.
    pub(super) fn install_rules(
        &mut self,
        placement: Placement,
        catalog: &Catalog,
        end: u64,
        warm_from: Option<u64>,
        now_micros: i64,
    ) {
        let rules = &mut self.metadata.rules;
        let since = |id| rules.since.get(&id).copied().unwrap_or(self.position);
        rules.since = placement.rules(catalog).map(|rule| (rule.id, since(rule.id))).collect();
        let timers = placement.rules(catalog).flat_map(|rule| rule.timers());
        let logged_to = |id| rules.timers.get(&id).copied().unwrap_or(now_micros);
        rules.timers = timers.map(|timer| (timer.id, logged_to(timer.id))).collect();
        rules.warming.extend(warm_from.map(|from| (catalog.version(), from)));
        rules.list_from(self.position);
        rules.shuffled_times.retain(|id, _| catalog.streams().any(|stream| stream.id == *id));
        self.catalog_end = end;
    }
}

pub fn decoders(catalog: &Catalog) -> Result<BTreeMap<u64, Arc<Decoder>>, Error> {
    let decoders = catalog.streams().map(|stream| match Decoder::new(stream) {
        Ok(decoder) => Ok((stream.id, Arc::new(decoder))),
        Err(cause) => Err(ErrorKind::Invalid.because(format!("stream {}: {cause}", stream.name))),
    });
    decoders.collect()
}

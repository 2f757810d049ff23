//! What a synced record does. Live requests and replay both come through here.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::Gaps;
use cougar_aggregator::span::{Span, SpanSet};
use cougar_ingest::format::Decoder;
use cougar_ingest::ledger::Outcome;
use cougar_ingest::record::Events;
use cougar_sql::batch::Batch;

use super::memtables::{Immutable, Memtables};
use super::metadata::{Metadata, StreamMetadata, ViewMetadata};
use super::missed::Missed;
use super::rules::{Placement, RecentRecords, RuleRecord};
use crate::{Error, ErrorKind};

/// What the records up to one position have built, short of the aggregates.
pub struct Head {
    /// The end of the last record applied.
    pub position: u64,
    pub metadata: Metadata,
    /// By stream id.
    pub decoders: BTreeMap<u64, Arc<Decoder>>,
    /// By rule id, among the records after `started_at`.
    pub rule_records: BTreeMap<u64, RecentRecords>,
    pub started_at: u64,
    /// The end of the record that gave the present definitions, if it has been applied since the start.
    pub catalog_end: u64,
}

/// What a backfill has built for a new view, or for the new states of an old one.
pub struct Backfilled {
    /// The view with only the states that it lacked.
    pub view: Arc<View>,
    pub is_new: bool,
    pub metadata: ViewMetadata,
    pub missed: Missed,
    pub tables: Vec<Immutable>,
}

impl Head {
    pub fn new(metadata: Metadata, position: u64) -> Result<Self, Error> {
        let (decoders, rule_records) = (decoders(&metadata.catalog)?, BTreeMap::new());
        Ok(Self {
            position,
            metadata,
            decoders,
            rule_records,
            started_at: position,
            catalog_end: 0,
        })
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
        if self.metadata.rules.is_rule(events.stream) {
            let record = RuleRecord { after: self.position, end, rows: events.accepted };
            self.rule_records.entry(events.stream).or_default().push(record);
        }
        Some(outcome)
    }

    pub(super) fn add(
        &mut self,
        batch: &Arc<[Routed]>,
        memtables: &mut Memtables,
    ) -> Result<(), Error> {
        for routed in batch.iter() {
            self.metadata.views.entry(routed.view.id).or_default().note(routed);
        }
        memtables.add(batch)
    }

    /// For a request that was read before its stream gained a column, and is applied after.
    pub(super) fn note_if_narrow(&mut self, events: &Events, batch: &Batch) {
        let Metadata { catalog, views, .. } = &mut self.metadata;
        let stream = catalog.streams().find(|stream| stream.id == events.stream);
        if stream.is_none_or(|stream| batch.columns.len() >= stream.columns.len()) {
            return;
        }
        for view in catalog.views().filter(|view| view.stream == events.stream) {
            let (mut missed, coverage) =
                (Missed::default(), &mut views.entry(view.id).or_default().coverage);
            missed.add_narrow(view, batch);
            coverage.merge(&missed.gaps(view, false, events.arrival_micros));
        }
    }

    /// Changes every definition at once. A new view appears here with all its history.
    pub(super) fn install(
        &mut self,
        catalog: Arc<Catalog>,
        now_micros: i64,
        backfilled: Vec<Backfilled>,
        memtables: &mut Memtables,
    ) -> Result<(), Error> {
        let Metadata { catalog: current, streams, views, .. } = &mut self.metadata;
        for old in current.views() {
            // A table has the states of the definition that it was made under.
            memtables.freeze(old.id)?;
            let Some(new) = catalog.views().find(|new| new.id == old.id) else {
                memtables.drop_view(old.id);
                views.remove(&old.id);
                continue;
            };
            let ViewMetadata { coverage, span, .. } = views.entry(old.id).or_default();
            coverage.retain_states(new);
            // A longer retention cannot bring back what the shorter one let go.
            let expired =
                Span { start: new.retained(now_micros).start, end: old.retained(now_micros).start };
            if expired.overlaps(*span) {
                coverage.view = coverage.view.max(Some(expired.end));
            }
        }
        self.decoders = decoders(&catalog)?;
        streams.retain(|id, _| self.decoders.contains_key(id));
        // In order of creation, so that a rule comes after those that it reads.
        let mut created =
            Vec::from_iter(catalog.streams().filter(|it| !streams.contains_key(&it.id)));
        created.sort_by_key(|stream| stream.id);
        for stream in created {
            let mut missed = SpanSet::default();
            let inputs = catalog.rule(&stream.name).into_iter().flat_map(|rule| rule.streams());
            for input in inputs.filter_map(|input| streams.get(&input)) {
                missed.extend(input.time_index.lost(u64::MAX).iter().chain(input.missed.iter()));
            }
            streams.insert(stream.id, StreamMetadata { missed, ..StreamMetadata::default() });
        }
        for view in catalog.views() {
            views.entry(view.id).or_insert_with(|| {
                let mut created = ViewMetadata::default();
                created.coverage.miss_in_view(&Gaps::new(
                    &streams[&view.stream].missed,
                    view,
                    now_micros,
                ));
                created
            });
        }
        *current = catalog;
        for Backfilled { view, is_new, metadata, missed, tables } in backfilled {
            let known = views.entry(view.id).or_default();
            if is_new {
                (known.span, known.truncated) = (metadata.span, metadata.truncated);
            }
            known.coverage.merge(&missed.gaps(&view, is_new, now_micros));
            tables.into_iter().for_each(|table| memtables.push(view.id, table));
        }
        Ok(())
    }

    /// Follows the change of rules in the next record, which ends at `end`.
    pub(super) fn install_rules(
        &mut self,
        placement: Placement,
        catalog: &Catalog,
        end: u64,
        warm_from: Option<u64>,
    ) {
        let rules = &mut self.metadata.rules;
        let since = |id| rules.since.get(&id).copied().unwrap_or(self.position);
        rules.since = placement.rules(catalog).map(|rule| (rule.id, since(rule.id))).collect();
        rules.warming.extend(warm_from.map(|from| (catalog.version(), from)));
        self.rule_records.retain(|rule, _| rules.is_rule(*rule));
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

/// Readies a batch for those of `views` that read `stream`.
pub fn route<'a>(
    views: impl Iterator<Item = &'a Arc<View>>,
    stream: u64,
    batch: &Batch,
    shards: usize,
) -> Arc<[Routed]> {
    views
        .filter(|view| view.stream == stream)
        .map(|view| Routed::new(view, batch, shards))
        .collect()
}

//! A partition: what the records up to one position in its log have built.
//!
//! Each of a view's events is in exactly one place: a live table, an immutable memtable, or the current
//! checkpoint. It moves only under the one lock in here. That lock is held for a whole record, so whoever
//! takes it sees whole requests, and it is never held across I/O.

pub mod alerts;
mod head;
mod memtables;
mod metadata;
mod missed;
mod repairs;
pub mod reports;
mod rules;
mod snapshot;
mod tables;
mod time_index;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cougar_aggregator::catalog::{Catalog, View};
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::Scan;
use cougar_aggregator::segment::{Amender, Source};
use cougar_aggregator::shard::Frozen;
use cougar_checkpoint::{Checkpoint, Checkpoints};
use cougar_ingest::ledger::{Ledger, Outcome};
use cougar_ingest::log::LogError;
use cougar_ingest::record::{Entry, Record, RuleNote};
use cougar_sql::batch::Batch;
use parking_lot::Mutex;

pub use self::head::{Backfilled, Head, decoders};
use self::memtables::Memtables;
pub use self::memtables::{AsOf, Immutable};
pub use self::metadata::{Backfill, Metadata};
pub use self::missed::Missed;
use self::repairs::Site;
pub use self::rules::{Place, Placement, RecentRecords, SavedRunner, version_at};
pub use self::snapshot::Snapshot;
use crate::Error;
use crate::context::Context;

pub(crate) struct Partition {
    pub placement: Placement,
    context: Arc<Context>,
    /// Only asked which checkpoint is current, which it knows without the store.
    checkpoints: Arc<Checkpoints>,
    state: Mutex<State>,
}

struct State {
    head: Head,
    memtables: Memtables,
    /// The metadata of the current checkpoint, as of the last [`observe`](Self::observe).
    saved: Arc<Metadata>,
    /// The position and metadata of a checkpoint that is under way or in doubt.
    captured: Option<(u64, Arc<Metadata>)>,
}

/// Work on a record that was done ahead of applying it. It can all be redone from the log.
#[derive(Default)]
pub struct Prepared {
    /// Its batches, as routed under the catalog of this version.
    pub routed: Option<(u64, Vec<Arc<[Routed]>>)>,
    /// A replay goes without these, and leaves their backfills to be run again.
    pub backfilled: Vec<Backfilled>,
    /// The catalog after it, with the tables' rows.
    pub catalog: Option<Arc<Catalog>>,
}

/// What applying a record did.
pub enum Effect {
    Events(Outcome),
    /// It had events, but their stream had been dropped.
    StreamDropped,
    Other,
}

/// Everything at one position that the current checkpoint lacks.
pub struct Capture {
    pub position: u64,
    pub metadata: Arc<Metadata>,
    /// By view id, for every view.
    pub tables: BTreeMap<u64, Vec<AsOf<Immutable>>>,
}

/// A view's memtables that a minor compaction may replace.
pub struct Mergeable {
    pub view: Arc<View>,
    /// Brings them up to this version of the definitions.
    pub amender: AsOf<Amender>,
    pub tables: Vec<AsOf<Arc<Frozen>>>,
}

impl Partition {
    /// `metadata` is that of the current checkpoint.
    pub fn new(
        context: &Arc<Context>,
        checkpoints: &Arc<Checkpoints>,
        metadata: Metadata,
        placement: Placement,
    ) -> Result<Self, Error> {
        let version = metadata.catalog.definitions_version();
        let state = State {
            saved: metadata.without_rows(),
            head: Head::new(metadata, checkpoints.current().log().position)?,
            memtables: Memtables::start(context.config.shards, &context.budget, version)?,
            captured: None,
        };
        let (context, checkpoints) = (context.clone(), checkpoints.clone());
        Ok(Self { placement, context, checkpoints, state: Mutex::new(state) })
    }

    /// `read` holds up ingest, so it should only copy what it needs.
    pub fn read<T>(&self, read: impl FnOnce(&Head) -> T) -> T {
        read(&self.state.lock().head)
    }

    /// As [`read`](Self::read), unless that would wait longer than `timeout`.
    pub fn try_read<T>(&self, timeout: Duration, read: impl FnOnce(&Head) -> T) -> Option<T> {
        self.state.try_lock_for(timeout).map(|state| read(&state.head))
    }

    pub fn position(&self) -> u64 {
        self.read(|head| head.position)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.read(|head| head.metadata.catalog.clone())
    }

    /// That of the catalog in the current checkpoint, or in one just before.
    pub fn saved_version(&self) -> u64 {
        self.state.lock().saved.catalog.version()
    }

    pub fn ledger(&self, stream: &str) -> Result<Ledger, Error> {
        self.read(|head| Ok(head.metadata.stream(stream)?.1.clone()))
    }

    /// Has its tables share their rows with `same`, if that is a copy of its own catalog.
    pub fn share_rows(&self, same: &Catalog) {
        self.state.lock().head.share_rows(same);
    }

    /// Its part of the lookup tables' memory. The partitions of a process share one copy.
    pub fn table_bytes(&self) -> usize {
        self.catalog().rows_bytes() / self.placement.partitions as usize
    }

    pub fn shard_events(&self) -> Vec<u64> {
        self.state.lock().memtables.shards.events()
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.state.lock().memtables.needs_checkpoint
    }

    /// By view id, the bytes of its tables that no checkpoint has yet.
    pub fn memory_by_view(&self) -> Result<BTreeMap<u64, u64>, Error> {
        let mut state = self.state.lock();
        state.observe(&self.checkpoints);
        let State { head, memtables, .. } = &mut *state;
        let tables = Vec::from_iter(head.metadata.views.keys().map(|id| (*id, memtables.of(*id))));
        let live = memtables.shards.measure()?;
        drop(state);
        let mut sizes = BTreeMap::new();
        live.for_each(|(view, bytes)| *sizes.entry(view).or_default() += bytes as u64);
        for (view, tables) in tables {
            for (_, table) in tables {
                if let Immutable::Frozen(frozen) = table {
                    *sizes.entry(view).or_default() += frozen.seal()?.bytes().len() as u64;
                }
            }
        }
        Ok(sizes)
    }

    /// Notes that the log's records up to `until` no longer have any deleted events.
    pub fn forget_deletions(&self, until: u64) {
        self.state.lock().head.metadata.deletions.retain(|deletion| deletion.until > until);
    }

    /// Applies the next record of a log that now begins at `log_start`.
    pub fn apply(
        &self,
        record: Record<'_>,
        entry: Entry,
        prepared: Prepared,
        log_start: u64,
    ) -> Result<Effect, Error> {
        let State { head, memtables, .. } = &mut *self.state.lock();
        let (catalog, mut effect) = (head.metadata.catalog.clone(), Effect::Other);
        match entry {
            Entry::Events(events) => {
                let outcome = head.admit(&events, record.end, log_start);
                effect = outcome.map_or(Effect::StreamDropped, Effect::Events);
                match prepared.routed {
                    _ if outcome != Some(Outcome::New) => {}
                    Some((version, batches)) if catalog.routes_as_in(version, events.stream) => {
                        batches.into_iter().try_for_each(|batch| head.add(&batch, memtables))?;
                    }
                    _ => {
                        for batch in batches_as_in(&catalog, events.stream, record) {
                            let (batch, shards) = (batch?, self.context.config.shards);
                            head.note_if_narrow(&events, &batch);
                            Routed::in_groups(&catalog, events.stream, &batch, shards)
                                .try_for_each(|group| head.add(&group, memtables))?;
                        }
                    }
                }
            }
            Entry::Catalog { catalog: next, now_micros, warm_from, rows } => {
                let next = match rows {
                    Some(rows) => head.with_rows(Some(&next), &rows, record, prepared.catalog)?,
                    None => Some(next).filter(|next| next.version() > catalog.version()),
                };
                if let Some(next) = next {
                    head.install_rules(self.placement, &next, record.end, warm_from, now_micros);
                    let (partition, saved) = (self.placement.partition, self.checkpoints.current());
                    let site =
                        Site { partition, position: head.position, contents: &saved.contents };
                    head.install(next, now_micros, &site, memtables)?;
                    self.context.wake.backfill.notify();
                    self.context.wake.alerts.notify();
                }
            }
            Entry::Rows(rows) => {
                if let Some(next) = head.with_rows(None, &rows, record, prepared.catalog)? {
                    (head.metadata.catalog, head.catalog_end) = (next, 0);
                }
            }
            Entry::Rules(RuleNote::Shuffled(shuffled)) => {
                if !head.metadata.rules.follow(&shuffled, record.end, log_start) {
                    head.metadata.duplicates.insert(record.end);
                }
            }
            Entry::Rules(RuleNote::Ticks { timer, from, to }) => {
                if !head.metadata.rules.tick(timer, from, to) {
                    head.metadata.duplicates.insert(record.end);
                }
            }
            Entry::Alerts(note) => Arc::make_mut(&mut head.metadata.alerts).apply(note, &catalog),
            Entry::Rules(RuleNote::Outage { .. }) => {
                head.metadata.rules.version_2_from.get_or_insert(record.end);
            }
            Entry::ForgetSource { stream, source } => {
                if let Some(stream) = head.metadata.streams.get_mut(&stream) {
                    stream.ledger.forget(&source);
                }
            }
            Entry::Rules(_) => {}
        }
        prepared.backfilled.into_iter().for_each(|built| head.end_backfill(built, memtables));
        head.position = record.end;
        if !head.metadata.rules.since.is_empty() {
            self.context.wake.rules.notify();
        }
        self.context.changes.fetch_add(1, Relaxed);
        Ok(effect)
    }

    /// Snapshots of these views, and what `read` finds, all at one position. With `committed`, only what
    /// the current checkpoint has. For a view with a scan, it may leave out keys that the scan cannot read.
    pub fn snapshots<T>(
        &self,
        views: &[(&str, Option<&Scan>)],
        committed: bool,
        read: impl Fn(&Head) -> T,
    ) -> Result<(Vec<Snapshot>, T), Error> {
        self.context.tasks.check()?;
        let (now_micros, mut state) = (self.context.retention_micros(), self.state.lock());
        let checkpoint = state.observe(&self.checkpoints);
        let State { head, memtables, saved, .. } = &mut *state;
        let (catalog, mut taken) = (&head.metadata.catalog, Vec::new());
        for (name, scan) in views {
            let unknown =
                || Error::not_found("view", name, catalog.views().map(|it| it.name.as_str()));
            let view = catalog.view(name).ok_or_else(unknown)?;
            let (metadata, contents) =
                (if committed { &**saved } else { &head.metadata }, &checkpoint.contents);
            let (mut snapshot, amender) =
                Snapshot::new(view, metadata, contents, |it| self.checkpoints.source(it));
            snapshot.coverage.tiers.merge(&view.tiers(now_micros));
            let (mut tables, mut copied) = (Vec::new(), None);
            if !committed {
                // A coarse bucket may have rows beyond the scan's range.
                let is_plain =
                    |it: &&Scan| snapshot.coverage.tiers.starting_in(it.range) == it.range;
                if let Some(scan) =
                    scan.filter(|scan| scan.view.has_tables_like(view)).filter(is_plain)
                {
                    copied = memtables.look_up(scan)?;
                }
                if copied.is_none() {
                    memtables.freeze(view.id)?;
                }
                tables = memtables.of(view.id);
            }
            taken.push((snapshot, amender, tables, copied));
        }
        let (found, mut snapshots) = (read(head), Vec::new());
        drop(state);

        for (mut snapshot, amender, tables, copied) in taken {
            for (as_of, table) in tables {
                let source = match table {
                    Immutable::Uploaded(segment) => self.checkpoints.source(&segment),
                    Immutable::Frozen(frozen) => {
                        let segment = frozen.seal()?;
                        Source { span: segment.summary().span, segment, roll_ups: Vec::new() }
                    }
                };
                snapshot.sources.push(amender.source(as_of, source));
            }
            if let Some((groups, span)) = copied {
                let Some(segment) = groups.seal()? else {
                    let whole = Vec::from_iter(views.iter().map(|(name, _)| (*name, None)));
                    return self.snapshots(&whole, committed, read);
                };
                snapshot.sources.push(Source {
                    span,
                    segment: Arc::new(segment),
                    roll_ups: Vec::new(),
                });
            }
            snapshots.push(snapshot);
        }
        self.context.wake.minor_compaction.notify();
        Ok((snapshots, found))
    }

    /// Starts a checkpoint. No earlier one may be in doubt.
    pub fn capture(&self, log_start: u64) -> Result<Capture, Error> {
        let mut state = self.state.lock();
        let checkpoint = state.observe(&self.checkpoints);
        let State { head, memtables, captured, .. } = &mut *state;
        head.metadata.forget_log(log_start);
        head.metadata.streams.values_mut().for_each(|stream| stream.ledger.sources.pack());
        memtables.capture()?;
        // A backfill under way may bring tables as of any version since it was noted.
        for (id, view) in head.metadata.views.iter_mut().filter(|(_, view)| view.filling.is_none())
        {
            let stored = checkpoint.contents.views.get(id).into_iter().flatten().map(|it| it.as_of);
            let oldest = stored.chain(memtables.of(*id).into_iter().map(|(as_of, _)| as_of)).min();
            view.amendments.forget_up_to(oldest.unwrap_or(u64::MAX));
        }
        let metadata = Arc::new(head.metadata.clone());
        *captured = Some((head.position, metadata.without_rows()));
        let tables =
            metadata.catalog.views().map(|view| (view.id, memtables.of(view.id))).collect();
        Ok(Capture { position: head.position, metadata, tables })
    }

    /// Notes the rules' part in the checkpoint that is under way.
    pub fn note_rules_saved(&self, saved: Option<SavedRunner>, catalog_version: u64) {
        self.state.lock().head.metadata.rules.note_saved(saved, catalog_version);
    }

    /// Ends a checkpoint. If it has failed, its memtables go into the next, unless it may yet take effect.
    pub fn end_capture(&self, is_in_doubt: bool) {
        let mut state = self.state.lock();
        state.observe(&self.checkpoints);
        if !is_in_doubt {
            state.captured = None;
            state.memtables.release_captured();
        }
    }

    pub fn mergeable(&self) -> Vec<Mergeable> {
        let State { head, memtables, .. } = &*self.state.lock();
        let views = head.metadata.catalog.views().map(|view| Mergeable {
            view: view.clone(),
            amender: (
                memtables.version,
                head.metadata.views[&view.id].amendments.amender(view, view),
            ),
            tables: memtables.mergeable(view.id),
        });
        views.collect()
    }

    pub fn replace_memtables(&self, view: u64, old: &[Arc<Frozen>], merged: AsOf<Frozen>) {
        self.state.lock().memtables.replace(view, old, merged);
    }

    /// The current checkpoint, and its metadata. `None` while a change of definitions is not
    /// saved, since compaction must not act on an old retention.
    pub fn compactable(&self) -> Option<(Arc<Checkpoint>, Arc<Metadata>)> {
        let mut state = self.state.lock();
        let checkpoint = state.observe(&self.checkpoints);
        let is_saved = state.saved.catalog.definitions_version()
            == state.head.metadata.catalog.definitions_version();
        is_saved.then(|| (checkpoint, state.saved.clone()))
    }
}

/// A record's events, in the types that `catalog` gives their stream.
pub fn batches_as_in<'a>(
    catalog: &Catalog,
    stream: u64,
    record: Record<'a>,
) -> impl Iterator<Item = Result<Batch, LogError>> + use<'a> {
    let stream = catalog.stream_by_id(stream).cloned();
    record.batches().map(move |batch| Ok(stream.iter().fold(batch?, |batch, it| it.conform(batch))))
}

impl State {
    /// Returns the current checkpoint, having let go of the memtables that it holds.
    fn observe(&mut self, checkpoints: &Checkpoints) -> Arc<Checkpoint> {
        let current = checkpoints.current();
        if let Some((_, metadata)) =
            self.captured.take_if(|(position, _)| *position <= current.log().position)
        {
            self.saved = metadata;
            self.memtables.drop_captured();
        }
        current
    }
}

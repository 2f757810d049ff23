//! The aggregates that no checkpoint has yet: the shards' live tables, and the immutable memtables that
//! those are frozen into.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use cougar_aggregator::memory::Pool;
use cougar_aggregator::route::Routed;
use cougar_aggregator::scan::{LookUp, Scan};
use cougar_aggregator::shard::{Copied, Frozen, Shards};
use cougar_aggregator::span::Span;
use cougar_checkpoint::StoredSegment;

use crate::config::Budget;
use crate::{Error, no_thread};

#[derive(Clone)]
pub enum Immutable {
    Frozen(Arc<Frozen>),
    /// Written to the store early, by a backfill.
    Uploaded(StoredSegment),
}

/// With the version of the definitions that it was made under.
pub type AsOf<T> = (u64, T);

pub struct Memtables {
    pub shards: Shards,
    live_memory: Pool,
    /// The views that have a live table, each with the span that holds the start of its buckets.
    live: BTreeMap<u64, Span>,
    immutable: Vec<Entry>,
    /// What was in memory at the last freeze of all views.
    last_frozen: Vec<Weak<Frozen>>,
    /// That of the definitions which the live tables are made under.
    pub version: u64,
    /// Since the last checkpoint began, the live tables have filled or history has been repaired.
    pub needs_checkpoint: bool,
}

struct Entry {
    view: u64,
    as_of: u64,
    table: Immutable,
    /// A checkpoint that has it is under way. It must stay as it is until that is decided.
    is_captured: bool,
}

impl Memtables {
    pub fn start(shards: usize, budget: &Budget, version: u64) -> Result<Self, Error> {
        Ok(Self {
            shards: Shards::start(shards, &budget.live, &budget.sealed).map_err(no_thread)?,
            live_memory: budget.live.clone(),
            live: BTreeMap::new(),
            immutable: Vec::new(),
            last_frozen: Vec::new(),
            version,
            needs_checkpoint: false,
        })
    }

    /// Hands one batch to the shards, and freezes their tables if they are full.
    pub fn add(&mut self, batch: &Arc<[Routed]>) -> Result<(), Error> {
        self.shards.add(batch)?;
        for routed in batch.iter().filter(|routed| !routed.span.is_empty()) {
            let starts =
                Span { end: routed.span.end - routed.view.bucket_seconds + 1, ..routed.span };
            let live = self.live.entry(routed.view.id).or_insert(Span::NONE);
            *live = live.union(starts);
        }
        if self.live_memory.used() <= self.live_memory.limit() {
            return Ok(());
        }
        let earlier: Vec<Arc<Frozen>> = self.last_frozen.iter().filter_map(Weak::upgrade).collect();
        if earlier.iter().all(|frozen| frozen.is_handed_over()) {
            // Normally a checkpoint has sealed these long since. If not, ingest must wait for it.
            earlier.iter().try_for_each(|frozen| frozen.seal().map(drop))?;
            self.freeze_all()?;
            self.needs_checkpoint = true;
        }
        Ok(())
    }

    /// Makes a view's live tables immutable, if it has any.
    pub fn freeze(&mut self, view: u64) -> Result<(), Error> {
        if self.live.remove(&view).is_some() {
            let frozen = Arc::new(self.shards.freeze(view)?);
            self.push(view, self.version, Immutable::Frozen(frozen));
        }
        Ok(())
    }

    fn freeze_all(&mut self) -> Result<(), Error> {
        self.live.clone().into_keys().try_for_each(|view| self.freeze(view))?;
        self.last_frozen =
            self.immutable.iter().filter_map(Entry::frozen).map(Arc::downgrade).collect();
        Ok(())
    }

    /// What `scan` needs of its view's live tables, if that is little, and the span of them all.
    pub fn look_up(&mut self, scan: &Scan) -> Result<Option<(Copied, Span)>, Error> {
        let Some(live) = self.live.get(&scan.view.id).copied() else { return Ok(None) };
        LookUp::new(scan, live).map(|wanted| Ok((self.shards.copy(wanted)?, live))).transpose()
    }

    pub fn push(&mut self, view: u64, as_of: u64, table: Immutable) {
        self.immutable.push(Entry { view, as_of, table, is_captured: false });
    }

    pub fn of(&self, view: u64) -> Vec<AsOf<Immutable>> {
        self.entries(view).map(|entry| (entry.as_of, entry.table.clone())).collect()
    }

    /// The memtables that a minor compaction may replace.
    pub fn mergeable(&self, view: u64) -> Vec<AsOf<Arc<Frozen>>> {
        self.entries(view).filter_map(|it| Some((it.as_of, it.mergeable()?.clone()))).collect()
    }

    /// Puts `merged` in place of `old`, unless a checkpoint or a drop has taken any of those meanwhile.
    pub fn replace(&mut self, view: u64, old: &[Arc<Frozen>], (as_of, merged): AsOf<Frozen>) {
        let is_old = |entry: &Entry| {
            entry.mergeable().is_some_and(|own| old.iter().any(|old| Arc::ptr_eq(old, own)))
        };
        if self.immutable.iter().filter(|entry| is_old(entry)).count() == old.len() {
            self.immutable.retain(|entry| !is_old(entry));
            self.push(view, as_of, Immutable::Frozen(Arc::new(merged)));
        }
    }

    /// Sets everything aside for a checkpoint.
    pub fn capture(&mut self) -> Result<(), Error> {
        self.freeze_all()?;
        self.needs_checkpoint = false;
        self.immutable.iter_mut().for_each(|entry| entry.is_captured = true);
        Ok(())
    }

    pub fn release_captured(&mut self) {
        self.immutable.iter_mut().for_each(|entry| entry.is_captured = false);
    }

    pub fn drop_captured(&mut self) {
        self.immutable.retain(|entry| !entry.is_captured);
    }

    pub fn drop_view(&mut self, view: u64) {
        self.immutable.retain(|entry| entry.view != view);
    }

    fn entries(&self, view: u64) -> impl Iterator<Item = &Entry> {
        self.immutable.iter().filter(move |entry| entry.view == view)
    }
}

impl Entry {
    fn frozen(&self) -> Option<&Arc<Frozen>> {
        match &self.table {
            Immutable::Frozen(frozen) => Some(frozen),
            Immutable::Uploaded(_) => None,
        }
    }

    fn mergeable(&self) -> Option<&Arc<Frozen>> {
        self.frozen().filter(|_| !self.is_captured)
    }
}

//! Keeps a partition's segments few. Minor compaction merges memtables, and major compaction the store's
//! segments. Each has a thread, so that a slow store or a long merge holds up nothing else.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{RepairKind, View};
use cougar_aggregator::segment::{Amender, MemorySegment, Merge};
use cougar_checkpoint::{Checkpoints, Round, SavedView};

use crate::Error;
use crate::config::Budget;
use crate::context::Context;
use crate::partition::{AsOf, Mergeable, Partition};

const FIND_ORPHANS_EVERY: Duration = Duration::from_secs(3_600);

pub(crate) struct Compactor {
    pub context: Arc<Context>,
    pub partition: Arc<Partition>,
    pub checkpoints: Arc<Checkpoints>,
    pub small_segment_bytes: u64,
    /// The version of the last DELETE whose pages have all gone.
    pub erased_to: AtomicU64,
}

impl Compactor {
    pub fn run_minor(&self) {
        let (Context { tasks, wake, .. }, mut seen) = (&*self.context, 0);
        while tasks.is_running() {
            if let Err(error) = self.merge_memtables() {
                tracing::warn!(error = %tasks.note(error), "cannot merge unsaved aggregates");
            }
            wake.minor_compaction.wait(&mut seen, FIND_ORPHANS_EVERY);
        }
    }

    pub fn run_major(&self) {
        let Context { tasks, wake, budget, .. } = &*self.context;
        // It reads as many pages at a time as a compaction writes.
        if let Some(_turn) = budget.compactions.take(|| tasks.is_running())
            && let Err(error) = self.checkpoints.preload(|| !tasks.is_running())
        {
            tracing::warn!(%error, "cannot load recent segments into memory");
        }
        let (mut searched, mut last_error, mut seen) = (None::<Instant>, None, 0);
        while tasks.is_running() {
            if searched.is_none_or(|when| when.elapsed() > FIND_ORPHANS_EVERY) {
                searched = self.checkpoints.find_orphans().ok().map(|()| Instant::now());
            }
            let error = self.compact().err();
            if let Some(error) =
                error.as_ref().filter(|_| error != last_error && tasks.is_running())
            {
                tracing::warn!(%error, "compaction failed, and will be tried again");
            }
            last_error = error;
            wake.compaction.wait(&mut seen, self.grace() / 3);
        }
    }

    /// Each query freezes a memtable. Merging those of like size keeps them few between checkpoints.
    pub fn merge_memtables(&self) -> Result<(), Error> {
        const MIN_MERGED: usize = 4;
        const SMALL_BYTES: usize = 16 << 10;
        let views =
            self.partition.mergeable().into_iter().filter(|it| it.tables.len() >= MIN_MERGED);
        for Mergeable { view, amender: (version, amender), tables } in views {
            let mut classes = BTreeMap::<u32, (Vec<_>, Vec<_>)>::new();
            for (as_of, frozen) in tables {
                let segment = frozen.seal()?;
                let class = (segment.bytes().len() / SMALL_BYTES).max(1).ilog(4);
                classes.entry(class).or_default().extend([(frozen, (as_of, segment))]);
            }
            for (old, segments) in classes.into_values().filter(|(old, _)| old.len() >= MIN_MERGED)
            {
                let merged = merge_in_memory(&self.context.budget, &view, &amender, &segments)?;
                self.partition.replace_memtables(view.id, &old, (version, merged.into()));
            }
        }
        Ok(())
    }

    /// Gives each view a turn until none has work. One view's damage does not stop the others.
    pub fn compact(&self) -> Result<(), Error> {
        let (Context { tasks, budget, .. }, mut outcome) = (&*self.context, Ok(()));
        let compactor = cougar_checkpoint::Compactor {
            checkpoints: &self.checkpoints,
            table_bytes: budget.compaction_bytes,
            small_bytes: self.small_segment_bytes,
            is_cancelled: &|| !tasks.is_running(),
        };
        // Pages with deleted events get no grace, for as long as there may be any.
        let deleted_at = self.partition.compactable().and_then(|(_, saved)| {
            let repairs = saved.catalog.repairs_after(self.erased_to.load(Relaxed));
            repairs
                .filter(|it| matches!(it.kind, RepairKind::Delete(_)))
                .map(|it| it.version)
                .last()
        });
        let grace = if deleted_at.is_some() { Duration::ZERO } else { self.grace() };
        let mut busy =
            VecDeque::from_iter(self.checkpoints.current().contents.views.keys().copied());
        while !busy.is_empty()
            && let Some(_turn) = budget.compactions.take(|| tasks.is_running())
        {
            let (mut round, mut stepped) = (compactor.round(), Vec::new());
            while !round.is_full()
                && let Some(view) = busy.pop_front()
            {
                match self.step(&mut round, view) {
                    Ok(has_worked) => stepped.extend(has_worked.then_some(view)),
                    Err(error) => outcome = Err(error),
                }
            }
            match self.commit(round, grace) {
                Ok(()) => busy.extend(stepped),
                Err(error) => outcome = Err(error),
            }
        }
        outcome.and(self.clean_up(grace)).map_err(|error| tasks.note(error))?;
        self.erased_to.fetch_max(deleted_at.unwrap_or(0), Relaxed);
        Ok(())
    }

    /// Says whether it found work.
    fn step(&self, round: &mut Round<'_>, id: u64) -> Result<bool, Error> {
        let Some((checkpoint, saved)) = self.partition.compactable() else { return Ok(false) };
        let (Some(view), Some(segments)) =
            (saved.catalog.view_by_id(id), checkpoint.contents.views.get(&id))
        else {
            return Ok(false);
        };
        let job = self.context.jobs.start("compaction", view.name.clone());
        let (amendments, definitions_version) =
            (&saved.views[&id].amendments, saved.catalog.definitions_version());
        let saved = SavedView { view, segments, amendments, definitions_version };
        Ok(round.step(&saved, self.context.retention_micros(), &|share| job.reach(share))?)
    }

    fn commit(&self, round: Round<'_>, grace: Duration) -> Result<(), Error> {
        let jobs = round.commit()?;
        (0..jobs).for_each(|_| self.context.health.note_compaction());
        if jobs > 0 { self.clean_up(grace) } else { Ok(()) }
    }

    fn clean_up(&self, grace: Duration) -> Result<(), Error> {
        Ok(self.checkpoints.clean_up(self.context.now_micros(), grace.as_micros() as i64)?)
    }

    /// How long an unused blob stays, for `store copy` and other readers outside this process.
    fn grace(&self) -> Duration {
        self.context
            .config
            .checkpoint_every
            .saturating_mul(2)
            .clamp(Duration::from_secs(3), Duration::from_secs(20))
    }
}

pub(crate) fn merge_in_memory(
    budget: &Budget,
    view: &View,
    amender: &Amender,
    segments: &[AsOf<Arc<MemorySegment>>],
) -> Result<MemorySegment, Error> {
    let amended =
        Vec::from_iter(segments.iter().map(|(as_of, it)| amender.segment(*as_of, it.clone())));
    let segments = Vec::from_iter(amended.iter().map(Arc::as_ref));
    Ok(MemorySegment::merged(Merge::new(view, budget.merge_bytes), &segments, &budget.sealed)?)
}

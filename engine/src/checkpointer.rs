//! Saves what has changed since the last checkpoint, and keeps the log that a restart would need.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::View;
use cougar_aggregator::segment::MemorySegment;
use cougar_checkpoint::{Blob, Checkpoints, SetAside, StoredSegment, Upload};
use parking_lot::Mutex;

use crate::compactor::merge_in_memory;
use crate::context::Context;
use crate::history::{History, Pin};
use crate::partition::{AsOf, Capture, Immutable, Metadata, SavedRunner};
use crate::{Error, saved};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Bounds the time that a restart spends in replay to a few seconds.
const MAX_REPLAY_BYTES: u64 = 512 << 20;
/// Memtables below this are merged before they are stored. Larger ones are not worth the delay.
const SMALL_TABLE_BYTES: usize = 1 << 20;

/// A reader of the log whose state is saved with each checkpoint: the rules.
pub trait Follower: Send + Sync {
    /// Holds still while `capture` picks the checkpoint's position, then reads towards that position,
    /// though only briefly if the checkpoint `is_urgent`. `stored` has the last checkpoint's blobs.
    fn capture(
        &self,
        capture: &dyn Fn() -> Result<Capture, Error>,
        is_urgent: bool,
        stored: &BTreeMap<String, Blob>,
    ) -> Result<(Capture, Followed), Error>;
}

pub struct Followed {
    /// `None` if there are no rules.
    pub saved: Option<SavedRunner>,
    /// That of the latest catalog that it has adopted.
    pub catalog_version: u64,
    /// Its state, unless the store has that already.
    pub bytes: Option<Vec<u8>>,
}

pub(crate) struct Checkpointer {
    context: Arc<Context>,
    history: Arc<History>,
    checkpoints: Arc<Checkpoints>,
    follower: Arc<dyn Follower>,
    /// Held for a whole checkpoint, so there is one at a time.
    recovery: Mutex<Recovery>,
}

/// What a restart would need of the log.
struct Recovery {
    pin: Pin,
    /// For the rules of the current checkpoint, and of any that is in doubt.
    rules_from: u64,
}

impl Checkpointer {
    pub fn new(
        context: &Arc<Context>,
        history: &Arc<History>,
        checkpoints: &Arc<Checkpoints>,
        follower: Arc<dyn Follower>,
    ) -> Result<Self, Error> {
        let rules_from = history.partition.read(|head| head.metadata.rules.needed_from());
        let pin = history.pin(rules_from.min(checkpoints.current().log().position))?;
        fit_cache(history, checkpoints);
        let (context, history, checkpoints) =
            (context.clone(), history.clone(), checkpoints.clone());
        Ok(Self {
            context,
            history,
            checkpoints,
            follower,
            recovery: Mutex::new(Recovery { pin, rules_from }),
        })
    }

    /// Its thread.
    pub fn run(&self) {
        let (mut began, mut failed, mut seen) = (Instant::now(), false, 0);
        while self.context.tasks.is_running() {
            let every = self.context.config.checkpoint_every;
            let wait =
                if failed { every.min(RETRY_AFTER) } else { every }.saturating_sub(began.elapsed());
            let is_behind = || self.history.partition.position() > self.saved_position();
            if wait.is_zero() || (!failed && self.is_urgent() && is_behind()) {
                began = Instant::now();
                failed = self.checkpoint().is_err();
            } else {
                self.context.wake.checkpointer.wait(&mut seen, wait);
            }
        }
    }

    /// Whether memory, the log or a repair calls for a checkpoint before its time.
    pub fn is_urgent(&self) -> bool {
        let Context { config, budget, health, .. } = &*self.context;
        let unsaved_bytes = self.history.log.bytes_after(self.saved_position());
        unsaved_bytes > MAX_REPLAY_BYTES.min(config.log_bytes / 4)
            || budget.sealed.used() > budget.sealed.limit() / 2
            || (unsaved_bytes > 0 && health.is_log_full())
            || self.history.partition.needs_checkpoint()
    }

    /// Returns once every record that was applied before the call is in the store. With nothing to
    /// save, it still checks that the store is this node's.
    pub fn checkpoint(&self) -> Result<(), Error> {
        let (context, mut recovery) = (&self.context, self.recovery.lock());
        context.tasks.check()?;
        let began_micros = context.now_micros();
        fit_cache(&self.history, &self.checkpoints);
        let saved = self.save(&mut recovery);
        self.history.partition.end_capture(self.checkpoints.in_doubt());
        let released = recovery.pin.move_to(recovery.rules_from.min(self.saved_position()));
        let saved = saved.and_then(|bytes| released.map(|()| bytes));
        let saved = saved.map_err(|error| context.tasks.note(error));
        context.wake.janitor.notify();
        context.health.note_checkpoint(&saved, began_micros, context.now_micros());
        saved.map(drop)
    }

    fn saved_position(&self) -> u64 {
        self.checkpoints.current().log().position
    }

    /// The bytes written, if there was anything to save.
    fn save(&self, recovery: &mut Recovery) -> Result<Option<u64>, Error> {
        self.checkpoints.settle()?;
        let (History { log, partition, .. }, previous) =
            (&*self.history, self.checkpoints.current());
        let (applied, stored) = (partition.position(), &previous.contents.state);
        if applied == previous.log().position && recovery.rules_from >= applied {
            return Ok(None);
        }
        let (Capture { position, mut metadata, tables }, rules) =
            self.follower.capture(&|| partition.capture(log.start()), self.is_urgent(), stored)?;
        // The partition is about to release the log that the rules have read, but until this checkpoint
        // exists a restart would still need it.
        recovery.rules_from = recovery.rules_from.min(metadata.rules.needed_from());
        recovery.pin.move_to(recovery.rules_from.min(previous.log().position))?;
        partition.note_rules_saved(rules.saved, rules.catalog_version);
        Arc::make_mut(&mut metadata).rules.note_saved(rules.saved, rules.catalog_version);

        let (mut upload, mut blobs) = (self.checkpoints.upload(), BTreeMap::new());
        if let Some(name) = rules.saved.map(|saved| saved.blob_name()) {
            let blob =
                rules.bytes.map_or_else(|| Ok(stored[&name].clone()), |it| upload.bytes(&it))?;
            blobs.insert(name, blob);
        }
        let mut segments = BTreeMap::new();
        for view in metadata.catalog.views() {
            segments.insert(
                view.id,
                self.upload_tables(&mut upload, view, &metadata, &tables[&view.id])?,
            );
        }
        let (copy, formats) = (Metadata::clone(&metadata), &self.context.formats);
        blobs.extend(saved::store_metadata(copy, formats, &mut upload, stored)?);
        let bytes = self.checkpoints.commit(upload, |contents, saved_position| {
            (*saved_position, contents.state) = (position, blobs);
            // Once the view's own coverage has the bound, a backfill can move it.
            contents.expired.retain(|view, bound| {
                metadata.views.get(view).is_some_and(|it| it.coverage.view < Some(*bound))
            });
            let version = metadata.catalog.definitions_version();
            contents.staged.retain(|_, staged| staged.definitions_version >= version);
            contents.views.retain(|view, _| segments.contains_key(view));
            for (view, new) in segments {
                contents.views.entry(view).or_default().extend(new);
            }
        })?;
        recovery.rules_from = metadata.rules.needed_from();
        self.context.changes.fetch_add(1, Relaxed);
        self.context.wake.compaction.notify();
        Ok(Some(bytes))
    }

    fn upload_tables(
        &self,
        upload: &mut Upload<'_>,
        view: &View,
        metadata: &Metadata,
        tables: &[AsOf<Immutable>],
    ) -> Result<Vec<StoredSegment>, Error> {
        let (mut stored, mut in_memory) = (Vec::new(), Vec::new());
        let mut add = |as_of, mut segment: StoredSegment| {
            segment.as_of = as_of;
            stored.push(segment);
        };
        for (as_of, table) in tables {
            match table {
                Immutable::Uploaded(segment) => add(*as_of, segment.clone()),
                Immutable::Frozen(frozen) => in_memory.push((*as_of, frozen.seal()?)),
            }
        }
        let is_small = |(_, it): &AsOf<Arc<MemorySegment>>| it.bytes().len() < SMALL_TABLE_BYTES;
        if in_memory.iter().filter(|segment| is_small(segment)).count() > 1 {
            let small: Vec<_> = in_memory.extract_if(.., |segment| is_small(segment)).collect();
            let amender = metadata.views[&view.id].amendments.amender(view, view);
            let merged = merge_in_memory(&self.context.budget, view, &amender, &small)?;
            in_memory.push((metadata.catalog.definitions_version(), Arc::new(merged)));
        }
        for (as_of, segment) in in_memory.iter().filter(|(_, it)| it.summary().rows > 0) {
            add(*as_of, upload.segment(segment)?);
        }
        Ok(stored)
    }
}

/// The ledgers and lookup tables cannot be let go, so the cache has what they leave of its share.
fn fit_cache(history: &History, checkpoints: &Checkpoints) {
    let own_bytes = history.partition.read(|head| head.metadata.ledger_bytes());
    let common_bytes = history.partition.catalog().rows_bytes();
    checkpoints.limit_cache(SetAside { own_bytes, common_bytes });
}

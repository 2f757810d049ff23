//! The work that a node does by itself. Each kind has a thread, so that a slow store or a long merge
//! holds up nothing else.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cougar_checkpoint::Compactor;
use parking_lot::{Condvar, Mutex};

use super::{Core, Node};
use crate::Error;

const RETRY_AFTER: Duration = Duration::from_secs(1);
const FIND_ORPHANS_EVERY: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub(super) struct Bells {
    pub checkpoint: Bell,
    pub tidy: Bell,
    pub compact: Bell,
    pub rules: Bell,
    pub webhooks: Bell,
}

impl Bells {
    pub fn ring_all(&self) {
        [&self.checkpoint, &self.tidy, &self.compact, &self.rules, &self.webhooks]
            .into_iter()
            .for_each(Bell::ring);
    }
}

/// Wakes a thread. A ring while it is busy ends its next wait at once.
#[derive(Default)]
pub(super) struct Bell {
    rung: Mutex<bool>,
    waiter: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.rung.lock() = true;
        self.waiter.notify_one();
    }

    pub fn wait(&self, longest: Duration) {
        let mut rung = self.rung.lock();
        self.waiter.wait_while_for(&mut rung, |rung| !*rung, longest);
        *rung = false;
    }
}

impl Node {
    /// Does at once all that the upkeep threads would, short of a checkpoint or a webhook.
    pub fn upkeep(&self) -> Result<(), Error> {
        let core = &self.core;
        while core.run_rules()?.is_zero() {}
        core.tidy()?;
        core.checkpoints.find_orphans()?;
        core.compact().and(core.clean_up()).map_err(|error| core.noting(error))
    }
}

impl Core {
    pub(super) fn keep_checkpointing(&self) {
        let (mut began, mut failed) = (Instant::now(), false);
        while self.is_running() {
            let every = self.config.checkpoint_every;
            let wait =
                if failed { every.min(RETRY_AFTER) } else { every }.saturating_sub(began.elapsed());
            if wait.is_zero() || (!failed && self.needs_checkpoint() && self.has_unsaved_records())
            {
                began = Instant::now();
                failed = self.checkpoint().is_err();
            } else {
                self.bells.checkpoint.wait(wait);
            }
        }
    }

    fn has_unsaved_records(&self) -> bool {
        self.state.lock().position > self.checkpoints.current().log().position
    }

    pub(super) fn keep_tidying(&self) {
        while self.is_running() {
            if let Err(error) = self.tidy() {
                tracing::warn!(error = %self.noting(error), "cannot merge unsaved aggregates");
            }
            self.bells.tidy.wait(FIND_ORPHANS_EVERY);
        }
    }

    pub(super) fn keep_compacting(&self) {
        if let Err(error) = self.checkpoints.preload(|| !self.is_running()) {
            tracing::warn!(%error, "cannot load recent segments into memory");
        }
        let (mut searched, mut last_error) = (None::<Instant>, None);
        while self.is_running() {
            if searched.is_none_or(|when| when.elapsed() > FIND_ORPHANS_EVERY) {
                searched = self.checkpoints.find_orphans().ok().map(|()| Instant::now());
            }
            let error = self.compact().and(self.clean_up()).err().map(|error| self.noting(error));
            if let Some(error) = error.as_ref().filter(|_| error != last_error && self.is_running())
            {
                tracing::warn!(%error, "compaction failed, and will be tried again");
            }
            last_error = error;
            self.bells.compact.wait(self.grace() / 3);
        }
    }

    /// Each query freezes a piece. Merging those of like size keeps them few between checkpoints.
    fn tidy(&self) -> Result<(), Error> {
        const MIN_MERGED: usize = 4;
        const SMALL_BYTES: usize = 16 << 10;
        let state = self.state.lock();
        let views =
            state.books.catalog.views().map(|view| (view.clone(), state.unsaved.loose(view.id)));
        let views: Vec<_> = views.filter(|(_, pieces)| pieces.len() >= MIN_MERGED).collect();
        drop(state);
        for (view, pieces) in views {
            let mut classes = BTreeMap::<u32, (Vec<_>, Vec<_>)>::new();
            for frozen in pieces {
                let segment = frozen.seal()?;
                let class = (segment.bytes().len() / SMALL_BYTES).max(1).ilog(4);
                classes.entry(class).or_default().extend([(frozen, segment)]);
            }
            for (old, segments) in classes.into_values().filter(|(old, _)| old.len() >= MIN_MERGED)
            {
                let merged = self.merge_in_memory(&view, &segments)?;
                self.state.lock().unsaved.replace(view.id, &old, merged.into());
            }
        }
        Ok(())
    }

    /// Gives each view a turn until none has work. One view's damage does not stop the others.
    fn compact(&self) -> Result<(), Error> {
        let compactor = Compactor {
            checkpoints: &self.checkpoints,
            table_bytes: self.budget.merge_bytes,
            small_bytes: self.small_segment_bytes,
            is_cancelled: &|| !self.is_running(),
        };
        let (mut busy, mut outcome) =
            (Vec::from_iter(self.checkpoints.current().contents.views.keys().copied()), Ok(()));
        while !busy.is_empty() && self.is_running() {
            busy.retain(|view| {
                self.compact_once(&compactor, *view).unwrap_or_else(|error| {
                    outcome = Err(error);
                    false
                })
            });
        }
        outcome
    }

    fn compact_once(&self, compactor: &Compactor<'_>, view: u64) -> Result<bool, Error> {
        let mut state = self.state.lock();
        let checkpoint = state.observe(&self.checkpoints);
        // If a change of retention is not saved yet, the store must not act on the old one.
        let settled = state.saved.catalog.version() == state.books.catalog.version();
        let view = state.saved.view_by_id(view).filter(|_| settled).cloned();
        drop(state);
        let Some((segments, view)) =
            view.and_then(|view| Some((checkpoint.contents.views.get(&view.id)?, view)))
        else {
            return Ok(false);
        };
        if !compactor.step(&view, segments, self.now_micros())? {
            return Ok(false);
        }
        self.health.lock().compactions += 1;
        drop(checkpoint);
        self.clean_up().map(|()| true)
    }

    fn clean_up(&self) -> Result<(), Error> {
        Ok(self.checkpoints.clean_up(self.now_micros(), self.grace().as_micros() as i64)?)
    }

    /// How long an unused blob stays, for `store copy` and other readers outside this process.
    fn grace(&self) -> Duration {
        self.config
            .checkpoint_every
            .saturating_mul(2)
            .clamp(Duration::from_secs(3), Duration::from_secs(20))
    }
}

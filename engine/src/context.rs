//! What all the parts of one node share.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::config::Budget;
use crate::health::Health;
use crate::jobs::Jobs;
use crate::retention::RetentionClock;
use crate::tasks::{Notify, Tasks};
use crate::{Config, Error, StoredFormats};

/// Microseconds since the epoch.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

#[allow(clippy::disallowed_methods, reason = "this is the clock that is injected")]
pub fn system_clock() -> Clock {
    Arc::new(|| jiff::Timestamp::now().as_microsecond())
}

pub(crate) struct Context {
    pub config: Config,
    pub budget: Budget,
    pub clock: Clock,
    pub formats: StoredFormats,
    pub retention: RetentionClock,
    pub tasks: Arc<Tasks>,
    pub health: Health,
    pub jobs: Jobs,
    pub wake: Wakeups,
    /// Rises with each record and each checkpoint.
    pub changes: AtomicU64,
}

/// One for each background task.
#[derive(Default)]
pub(crate) struct Wakeups {
    pub checkpointer: Notify,
    pub minor_compaction: Notify,
    pub compaction: Notify,
    pub backfill: Notify,
    pub janitor: Notify,
    pub rules: Notify,
    pub webhooks: Notify,
    pub alerts: Notify,
}

impl Context {
    pub fn now_micros(&self) -> i64 {
        (self.clock)()
    }

    pub fn retention_micros(&self) -> i64 {
        self.retention.at(self.now_micros())
    }

    pub fn stop(&self) {
        self.tasks.stop();
        let Wakeups {
            checkpointer,
            minor_compaction,
            compaction,
            backfill,
            janitor,
            rules,
            webhooks,
            alerts,
        } = &self.wake;
        [checkpointer, minor_compaction, compaction, backfill, janitor, rules, webhooks, alerts]
            .into_iter()
            .for_each(Notify::notify);
    }

    /// Refuses while the aggregates that wait for the store have used up their memory.
    pub fn check_room(&self) -> Result<(), Error> {
        if self.budget.sealed.used() <= self.budget.sealed.limit() {
            return Ok(());
        }
        self.wake.checkpointer.notify();
        Err(self.health.note_memory_full())
    }
}

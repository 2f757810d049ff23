//! One node: a log, its tables, and its checkpoints.
//!
//! | File | Job |
//! |---|---|
//! | `open` | Recovery from the checkpoint and the log |
//! | `ingest`, `define` | Turn a request or statements into a record |
//! | `writer` | The one thread that orders and syncs records |
//! | `apply` | What a synced record does, the same live and in replay |
//! | `state`, `books`, `unsaved` | What the records have built |
//! | `backfill` | Fills a new view or measure from the log |
//! | `checkpoint`, `upkeep` | Save it, and keep the store in order |
//! | `query`, `report` | Read it |
//! | `rules` | Run the rules, as a reader of the log |
//! | `share` | What a cluster asks of a partition |

mod apply;
mod backfill;
mod books;
mod checkpoint;
mod define;
mod ingest;
mod open;
mod query;
mod report;
mod rules;
mod share;
mod state;
mod unsaved;
mod upkeep;
mod writer;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use cougar_aggregator::memory::Reservation;
use cougar_aggregator::query::{Answer, Parameters};
use cougar_checkpoint::Checkpoints;
use cougar_ingest::log::Log;
use crossbeam::channel::Sender;
use parking_lot::Mutex;

pub use self::define::plan_change;
pub use self::open::Parts;
pub use self::query::Snapshot;
use self::report::Health;
pub use self::rules::{Home, Peers};
pub use self::share::{Progress, Saved};
use self::state::State;
use self::upkeep::Bells;
use self::writer::Submission;
use crate::config::Budget;
use crate::{
    Config, Delivery, Done, Error, ErrorKind, Receipt, RejectedLine, RowsFrom, RuleReport,
    RuleRows, Service, SourceReport, Status, StreamReport, ViewReport,
};

/// Microseconds since the epoch.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// Dropping a node stops it without a checkpoint, as a crash would. [`Service::close`] makes one.
pub struct Node {
    core: Arc<Core>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Keeps other processes out of the data folder.
    lock: Option<std::fs::File>,
}

/// What the node's threads share.
struct Core {
    config: Config,
    budget: Budget,
    clock: Clock,
    log: Arc<dyn Log>,
    checkpoints: Checkpoints,
    small_segment_bytes: u64,
    /// Held for a whole record, so whoever takes it is between requests. Never held across a sync.
    state: Mutex<State>,
    /// Taken away to stop the writer.
    submissions: Mutex<Option<Sender<Submission>>>,
    /// Each admits one at a time, and is taken before `state`.
    defining: Mutex<()>,
    checkpointing: Mutex<()>,
    writing: Mutex<()>,
    rules: rules::RuleParts,
    home: Home,
    peers: Option<Arc<dyn Peers>>,
    bells: Bells,
    health: Mutex<Health>,
    changes: AtomicU64,
    stopping: AtomicBool,
    failure: OnceLock<Error>,
}

impl Core {
    fn now_micros(&self) -> i64 {
        (self.clock)()
    }

    /// Stops the node for good if `error` is fatal, and hands it back.
    fn noting(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Fatal {
            self.failure.get_or_init(|| error.clone());
        }
        error
    }

    fn check_alive(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn is_running(&self) -> bool {
        !self.stopping.load(Relaxed) && self.failure.get().is_none()
    }
}

impl Node {
    /// Lets the writer finish what it has been given, and ends every thread.
    fn stop(&self) {
        self.core.stopping.store(true, Relaxed);
        self.core.submissions.lock().take();
        self.core.bells.ring_all();
        for thread in self.threads.lock().drain(..) {
            // A thread that panicked has already set `failure`.
            let _ = thread.join();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Service for Node {
    fn sql(&self, statements: &str, allow_data_loss: bool) -> Result<Vec<String>, Error> {
        self.core.sql(statements, allow_data_loss)
    }

    fn reserve(&self) -> Reservation {
        self.core.budget.requests.reservation()
    }

    fn ingest(&self, stream: &str, body: &[u8], delivery: Delivery) -> Result<Receipt, Error> {
        self.core.ingest(stream, &[body], delivery)
    }

    fn ingest_pieces(
        &self,
        stream: &str,
        pieces: &[&[u8]],
        delivery: Delivery,
    ) -> Result<Receipt, Error> {
        self.core.ingest(stream, pieces, delivery)
    }

    fn start_ingest(&self, stream: &str, body: &[u8], delivery: &Delivery, done: Done) -> bool {
        self.core.start_ingest(stream, body, delivery, done)
    }

    fn query(&self, view: &str, parameters: &Parameters) -> Result<Answer, Error> {
        self.core.query(view, parameters).map_err(|error| self.core.noting(error))
    }

    fn checkpoint(&self) -> Result<(), Error> {
        self.core.checkpoint()
    }

    fn streams(&self) -> Result<Vec<StreamReport>, Error> {
        let books = self.core.state.lock().books.clone();
        Ok(report::streams(&books, self.core.checkpoints.current().writer_id()))
    }

    fn views(&self) -> Result<Vec<ViewReport>, Error> {
        let books = self.core.state.lock().books.clone();
        Ok(report::views(&books, self.core.now_micros()))
    }

    fn sources(&self, stream: &str) -> Result<Vec<SourceReport>, Error> {
        self.core.sources(stream)
    }

    fn forget_source(&self, stream: &str, source: &str) -> Result<(), Error> {
        self.core.forget_source(stream, source)
    }

    fn rejects(&self, stream: &str) -> Result<Vec<RejectedLine>, Error> {
        let kept = self.core.state.lock().books.stream(stream)?.1.rejects.clone();
        Ok(report::rejects(&kept))
    }

    fn rules(&self) -> Result<Vec<RuleReport>, Error> {
        Ok(self.core.rule_reports())
    }

    fn rule_rows(&self, rule: &str, from: &RowsFrom) -> Result<RuleRows, Error> {
        self.core.rule_rows(rule, from)
    }

    fn status(&self) -> Status {
        self.core.status()
    }

    fn changes(&self) -> u64 {
        self.core.changes.load(Relaxed)
    }

    fn failure(&self) -> Option<Error> {
        self.core.failure.get().cloned()
    }

    fn close(&self) -> Result<(), Error> {
        self.stop();
        self.core.checkpoint()
    }
}

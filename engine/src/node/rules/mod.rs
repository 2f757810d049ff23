//! Runs the rules, as a reader of the log that is off the writer's thread.
//!
//! All that decides a rule's rows is in the log, silences included, so a replay gives the same rows
//! under the same numbers. They go back into the log as events of the rule's own stream, with those
//! numbers as their source's offsets: the ledger then drops whatever a replay repeats, and views and
//! other rules read them like any events.
//!
//! | File | Job |
//! |---|---|
//! | `runner`, `replace` | Read the log into the state machines, and change their definitions |
//! | `write`, `idle` | Log their rows, and the silences that they wait for |
//! | `relay`, `feed` | In a cluster, copy their events from every partition |
//! | `books`, `save` | Keep them in the checkpoint |
//! | `rows`, `webhook`, `report` | Hand their rows and figures to clients |

mod books;
mod feed;
mod idle;
mod relay;
mod replace;
mod report;
mod rows;
mod runner;
mod save;
mod webhook;
mod write;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

pub(super) use self::books::RuleBooks;
use self::idle::Silences;
use self::relay::Relay;
pub use self::relay::{Home, Peers};
use self::report::Board;
pub(super) use self::rows::RecentRecords;
use self::runner::Runner;
use self::webhook::Hooks;
use super::Core;
use crate::{Error, ErrorKind};

const RETRY_AFTER: Duration = Duration::from_millis(200);
/// Records ring the bell. Without one, nothing is due sooner than this.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// Other partitions' records ring no bell here.
const RELAY_EVERY: Duration = Duration::from_millis(50);

/// Locks are taken in this order, after `Core::checkpointing` and before `Core::state`.
pub(super) struct RuleParts {
    silences: Mutex<Silences>,
    relay: Mutex<Relay>,
    runner: Mutex<Runner>,
    hooks: Mutex<Hooks>,
    board: Mutex<Board>,
    /// How far the runner has read, or `u64::MAX` while there are no rules.
    position: AtomicU64,
    /// In a cluster, another node may have the rules.
    lacks_leases: AtomicBool,
}

impl Core {
    pub(super) fn keep_running_rules(&self) {
        while self.is_running() {
            let outcome = self.run_rules().map_err(|error| self.noting(error));
            self.rules
                .board
                .lock()
                .note_trouble(outcome.as_ref().err().filter(|_| self.is_running()));
            match outcome {
                Ok(Duration::ZERO) => {}
                Ok(rest) => self.bells.rules.wait(rest.min(LONGEST_REST)),
                Err(_) => std::thread::sleep(RETRY_AFTER),
            }
        }
    }

    /// Reads a stretch of the log and writes what comes of it. Says how long there is then nothing to do.
    pub(super) fn run_rules(&self) -> Result<Duration, Error> {
        let mut silences = self.rules.silences.lock();
        let relayed = self.lease_and_relay()?;
        let mut runner = self.rules.runner.lock();
        let end = self.state.lock().position;
        let read = runner.read_on(self, end, self.budget.rules_bytes / 4);
        self.publish(&runner);
        let (caught_up, unwritten) = (runner.place.position >= end, runner.unwritten.clone());
        let idle_timeouts = Vec::from_iter(runner.rules.idle_timeouts());
        // The writer may be waiting for a checkpoint, which needs the runner.
        drop(runner);
        if !unwritten.is_empty() {
            self.write_rows(&unwritten)?;
        }
        read?;
        let rest = match relayed.transpose()? {
            _ if !caught_up => Duration::ZERO,
            None => self.log_silences(&mut silences, &idle_timeouts)?,
            Some(true) => self.log_silences(&mut silences, &idle_timeouts)?.min(RELAY_EVERY),
            Some(false) => Duration::ZERO,
        };
        Ok(if unwritten.is_empty() { rest } else { Duration::ZERO })
    }

    /// In a cluster, fails unless this node may run its rules. If it has any, gives the outcome of
    /// [`relay`](Self::relay): what is already in the log can be read whatever that is.
    fn lease_and_relay(&self) -> Result<Option<Result<bool, Error>>, Error> {
        let Some(peers) = &self.peers else { return Ok(None) };
        let rules = Vec::from_iter(self.state.lock().books.rules.since.keys().copied());
        let leased = peers.hold_leases(&rules);
        self.rules.lacks_leases.store(leased.is_err(), Relaxed);
        if rules.is_empty() {
            *self.rules.relay.lock() = Relay::default();
            return Ok(None);
        }
        leased.map(|()| Some(self.relay(&**peers)))
    }

    fn stop_rules(&self, cause: &str) {
        let mut runner = self.rules.runner.lock();
        runner.stop_all(cause);
        self.publish(&runner);
    }

    /// The rules need the log that they have not read, and room in it for their rows.
    pub(super) fn check_rules_keep_up(&self) -> Result<(), Error> {
        if self.rules_backlog_bytes() <= self.config.log_bytes / 2 {
            return Ok(());
        }
        Err(ErrorKind::Unavailable.because(
            "the rules are over half of --log-size behind; try again, or drop a slow rule",
        ))
    }

    fn rules_backlog_bytes(&self) -> u64 {
        match self.rules.position.load(Relaxed) {
            u64::MAX => 0,
            position => self.log.bytes_after(position),
        }
    }
}

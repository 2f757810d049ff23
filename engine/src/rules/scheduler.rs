//! The rules' thread: it has the runner read on, and logs the rows and idle time-outs that come of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::record::{Entry, RecordBuilder, RuleNote, Shuffled};
use cougar_rules::{IdleTimeout, Output, Timer};
use parking_lot::Mutex;

use super::idle::{IdleTimers, MAX_REST};
use super::peers::{Inbox, Peers, Shuffle};
use super::runner::{Runner, RunnerState};
use super::ticks::Ticker;
use super::{output, warm};
use crate::committer::{Committer, Write};
use crate::context::Context;
use crate::history::Pin;
use crate::{Error, ErrorKind, StoredFormat};

const RETRY_AFTER: Duration = Duration::from_millis(200);
/// Other partitions' records do not wake this thread, so it polls for them.
const SHUFFLE_EVERY: Duration = Duration::from_millis(50);
/// For as long as another partition's outage lasts.
const NOTE_OUTAGE_EVERY: Duration = Duration::from_secs(1);
/// Rules that are far behind have this long to catch up before the slowest can be stopped.
const MIN_TIMED: Duration = Duration::from_secs(2);

pub(crate) struct Scheduler {
    pub runner: Arc<Runner>,
    pub committer: Arc<Committer>,
    peers: Option<Arc<dyn Peers>>,
    /// Held for a whole step.
    timers: Mutex<IdleTimers>,
    ticker: Mutex<Ticker>,
    /// In a cluster, another node may have the rules.
    has_leases: AtomicBool,
    /// When an outage was last logged. The start counts as one.
    outage_noted: Mutex<Option<Instant>>,
}

impl Scheduler {
    pub fn new(
        runner: Arc<Runner>,
        committer: Arc<Committer>,
        peers: Option<Arc<dyn Peers>>,
    ) -> Self {
        Self {
            runner,
            committer,
            has_leases: peers.is_none().into(),
            peers,
            timers: Mutex::default(),
            ticker: Mutex::default(),
            outage_noted: Mutex::default(),
        }
    }

    pub fn has_leases(&self) -> bool {
        self.has_leases.load(Relaxed)
    }

    /// Logs the node's start, once, if it has rules. Call it before ingest begins.
    pub fn note_start(&self) -> Result<(), Error> {
        let has_rules =
            self.runner.history.partition.read(|it| !it.metadata.rules.since.is_empty());
        if has_rules { self.note_outage(Duration::MAX) } else { Ok(()) }
    }

    /// Unless one has been logged within `every`, or some node could not read it.
    fn note_outage(&self, every: Duration) -> Result<(), Error> {
        let (context, mut noted) = (&self.runner.context, self.outage_noted.lock());
        if noted.is_none_or(|noted| noted.elapsed() >= every)
            && context.formats.may_write(StoredFormat::RULES_2)
        {
            let note = RuleNote::Outage { micros: context.now_micros() };
            self.committer.submit(Entry::Rules(note).into())?;
            *noted = Some(Instant::now());
        }
        Ok(())
    }

    pub fn run(&self) {
        let (Context { tasks, wake, .. }, mut seen) = (&*self.runner.context, 0);
        while tasks.is_running() {
            let outcome = self.step().map_err(|error| tasks.note(error));
            self.runner
                .statuses
                .note_trouble(outcome.as_ref().err().filter(|_| tasks.is_running()));
            match outcome {
                Ok(Duration::ZERO) => {}
                Ok(rest) => wake.rules.wait(&mut seen, rest.min(MAX_REST)),
                Err(_) => std::thread::sleep(RETRY_AFTER),
            }
        }
    }

    /// Reads some of the log and writes what comes of it. Says how long there is then nothing to do.
    pub fn step(&self) -> Result<Duration, Error> {
        let (mut timers, runner) = (self.timers.lock(), &self.runner);
        self.hold_leases()?;
        // What is already in the log can be read even if nothing can be added to it.
        let max_rest = self.note_start().and_then(|()| Ok(self.tick()?.min(self.shuffle()?)));
        let (read, is_caught_up, unwritten, timeouts) = runner.with(|state| {
            let end = runner.history.partition.position();
            let read = runner.step(state, end, runner.context.budget.rules_bytes / 4);
            if runner.statuses.take_crowded() {
                stop_slowest(state);
            }
            let timeouts = Vec::from_iter(state.rules.idle_timeouts());
            (read, state.place.position >= end, state.unwritten.clone(), timeouts)
        });
        // With the runner let go: the committer may be waiting for a checkpoint, which needs it.
        if !unwritten.is_empty() {
            self.write_rows(&unwritten)?;
        }
        let max_rest = read.and(max_rest)?;
        if !is_caught_up || max_rest.is_zero() {
            return Ok(Duration::ZERO);
        }
        let rest = self.log_idle_time(&mut timers, &timeouts)?.min(max_rest);
        Ok(if unwritten.is_empty() { rest } else { Duration::ZERO })
    }

    /// Call it before `catalog` is logged. If that replaces rules, it pins what they are to be warmed from.
    pub fn prepare_for(&self, catalog: &Catalog) -> Result<Option<(u64, Pin)>, Error> {
        let (history, current) = (&self.runner.history, self.runner.history.partition.catalog());
        let is_changed = |rule: &Arc<Rule>| {
            current.rule(&rule.name).is_none_or(|old| old.revision != rule.revision)
        };
        if history.partition.placement.rules(catalog).any(is_changed) {
            self.peers.iter().try_for_each(|peers| peers.drain(self))?;
            self.note_outage(Duration::MAX)?;
        }
        // Events that other partitions have acknowledged must meet a table as it was.
        let mut joined = history.partition.placement.rules(&current).flat_map(|rule| rule.tables());
        if joined.any(|table| catalog.rows_version(table) != current.rows_version(table)) {
            self.peers.iter().try_for_each(|peers| peers.drain(self))?;
        }
        warm::choose_start(history, catalog, self.runner.context.config.log_bytes)
    }

    fn hold_leases(&self) -> Result<(), Error> {
        let Some(peers) = &self.peers else { return Ok(()) };
        let rules = self
            .runner
            .history
            .partition
            .read(|head| Vec::from_iter(head.metadata.rules.since.keys().copied()));
        let held = peers.hold_leases(&rules);
        self.has_leases.store(held.is_ok(), Relaxed);
        held.or_else(|error| if rules.is_empty() { Ok(()) } else { Err(error) })
    }

    /// Says how long the timers can then wait.
    fn tick(&self) -> Result<Duration, Error> {
        let Runner { context, history, .. } = &*self.runner;
        let (due, rest) = self.ticker.lock().look(&history.partition, context.now_micros());
        self.log_all(due.into_iter()).map(|()| rest)
    }

    /// Says how long the shuffle can then wait.
    fn shuffle(&self) -> Result<Duration, Error> {
        if let Some(peers) = &self.peers
            && self.runner.statuses.has_sources()
            && peers.has_outage()
        {
            self.note_outage(NOTE_OUTAGE_EVERY)?;
        }
        Ok(match self.peers.as_ref().map(|peers| peers.shuffle(self)).transpose()? {
            Some(Shuffle::Behind) => Duration::ZERO,
            Some(Shuffle::CaughtUp) if !self.wanted().0.is_empty() => SHUFFLE_EVERY,
            _ => Duration::MAX,
        })
    }

    /// Call it with no backlog. Says how long it is until the next of `timeouts` is due.
    fn log_idle_time(
        &self,
        timers: &mut IdleTimers,
        timeouts: &[IdleTimeout],
    ) -> Result<Duration, Error> {
        let Context { health, budget, .. } = &*self.runner.context;
        if health.is_log_full() || budget.sealed.used() > budget.sealed.limit() {
            timers.pause();
            return Ok(RETRY_AFTER);
        }
        let (due, rest) = timers.look(timeouts, Instant::now());
        let note = |((after, runs_clock), micros)| match runs_clock {
            true => Entry::Rules(RuleNote::Idle { after, micros }).into(),
            false => Entry::Rules(RuleNote::Quiet { after, micros }).into(),
        };
        self.log_all(due.into_iter().map(note)).map(|()| rest)
    }

    fn log_all(&self, writes: impl Iterator<Item = Write>) -> Result<(), Error> {
        self.committer.submit_all(writes).into_iter().try_for_each(|effect| effect.map(drop))
    }

    fn write_rows(&self, outputs: &[Output]) -> Result<(), Error> {
        let Runner { context, history, statuses, .. } = &*self.runner;
        context.check_room()?;
        let (rules, writes): (Vec<u64>, Vec<_>) =
            output::records(outputs, &history.partition, context).into_iter().unzip();
        let effects = self.committer.submit_all(writes);
        self.runner.with(|state| {
            self.runner.forget_written(state);
            let mut trouble = Ok(());
            for (rule, effect) in rules.into_iter().zip(effects) {
                match effect {
                    Err(error) if error.kind == ErrorKind::BodyTooLarge => {
                        state.give_up(rule, &format!("one of its rows cannot be logged: {error}"));
                    }
                    Err(error) => trouble = Err(error),
                    Ok(_) => {}
                }
            }
            // The log is full of what the rules have yet to read, and they cannot read on until it has room.
            let is_stuck = trouble.is_err()
                && context.health.is_log_full()
                && statuses.backlog_bytes() > context.config.log_bytes / 4 * 3
                && state.unwritten_bytes > context.budget.rules_bytes / 4;
            let largest = state.unwritten.iter().max_by_key(|output| output.memory_bytes());
            if let Some(rule) = largest.filter(|_| is_stuck).map(|output| output.rule) {
                let cause = "its rows filled the log faster than the rules could read it; raise --log-size, and replace it";
                state.give_up(rule, cause);
            }
            trouble
        })
    }
}

/// Stops the rule that takes most of the rules' time, if one does, since the log that it has yet to
/// read leaves no room for streams that are nothing to it.
fn stop_slowest(state: &mut RunnerState) {
    let Some(timed) = state.timed.filter(|timed| *timed >= MIN_TIMED) else { return };
    let slowest = state.rules.statuses().find(|status| status.busy > timed / 2);
    if let Some(rule) = slowest.map(|status| status.rule.id) {
        let cause = "it fell so far behind that other streams had no room in the log; \
                     replace it with one that does less for each event, or raise --log-size";
        state.rules.stop(rule, cause);
        state.time_rules(false);
        state.collect();
    }
}

impl Inbox for Scheduler {
    fn wanted(&self) -> (BTreeSet<u64>, BTreeMap<u32, u64>) {
        let partition = &self.runner.history.partition;
        partition.read(|head| {
            let streams =
                partition.placement.rules(&head.metadata.catalog).flat_map(|rule| rule.streams());
            (
                streams.filter(|id| !Timer::is_id(*id)).collect(),
                head.metadata.rules.shuffled.clone(),
            )
        })
    }

    fn is_full(&self) -> bool {
        self.runner.statuses.backlog_bytes() > self.runner.context.config.log_bytes / 4
    }

    fn append(&self, copies: Vec<(RecordBuilder, Shuffled)>) -> Result<(), Error> {
        let write =
            |(batches, shuffled)| Write::new(batches, Entry::Rules(RuleNote::Shuffled(shuffled)));
        self.log_all(copies.into_iter().map(write))
    }

    fn stop_rules(&self, cause: &str) {
        self.runner.with(|state| state.stop_all(cause));
    }
}

//! Windows, joins and patterns over single events, as state machines with no I/O and no clock.
//!
//! A rule's rows, in their order, depend only on the calls made to [`Rules`]: not on how events are
//! cut into batches, nor on when the state is stored and loaded. So a replay gives the same rows
//! under the same numbers, and that is what makes them exactly once.
//!
//! | File | Job |
//! |---|---|
//! | `rule`, `plan` | What a definition means |
//! | `cohort`, `clock`, `index` | Judge lateness and find the rules that want an event, once for many rules |
//! | `machine`, `reorder`, `stage` | One rule: its events in time order, through its SELECTs |
//! | `window`, `join`, `pattern` | The operators |
//! | `rows`, `partitions` | What they share |

mod clock;
mod cohort;
mod index;
mod join;
mod machine;
mod output;
mod partitions;
mod pattern;
pub mod plan;
mod reorder;
mod rows;
mod rule;
mod stage;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use clock::{Arrival, IdleTimeout};
use cohort::Cohort;
use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::stored::Stored;
use machine::Machine;
pub use machine::{Counts, Handover};
pub use output::Output;
use output::Outputs;
pub use rule::Rule;
#[doc(hidden)]
pub use {IdleTimeout as Silence, RuleStatus as Standing};

const FORMAT_VERSION: u64 = 1;

/// Any number of running rules.
pub struct Rules {
    cohorts: Vec<Cohort>,
    outputs: Outputs,
}

/// How one rule stands.
pub struct RuleStatus<'a> {
    pub rule: &'a Arc<Rule>,
    /// None until its first event.
    pub clock_micros: Option<i64>,
    pub counts: Counts,
    pub memory_bytes: usize,
    /// Why it has stopped, if it has.
    pub stopped: Option<&'a str>,
}

impl Rules {
    /// When the rules' state comes to more than `memory_bytes`, the largest of them stops.
    pub fn new(memory_bytes: usize) -> Self {
        Self { cohorts: Vec::new(), outputs: Outputs::new(memory_bytes) }
    }

    /// Starts a rule, which has seen no events.
    pub fn add(&mut self, rule: &Arc<Rule>) {
        self.join(Cohort::of(Machine::new(rule)));
    }

    pub fn remove(&mut self, id: u64) {
        self.cohorts.iter_mut().for_each(|cohort| cohort.remove(id));
        self.cohorts.retain(|cohort| !cohort.members.is_empty());
    }

    /// How far a rule has come, for its `next` definition.
    pub fn handover(&self, next: &Rule) -> Option<Handover> {
        self.cohorts.iter().find_map(|cohort| cohort.handover(next))
    }

    /// Starts a rule's new definition. Give it past events to warm it, and it stays silent about the
    /// times that the old one had dealt with. Then let the running rules [`absorb`](Self::absorb) it.
    pub fn add_replacement(&mut self, rule: &Arc<Rule>, handover: &Handover) {
        self.join(Cohort::of(Machine::replacing(rule, handover)));
    }

    /// Puts a warmed replacement in place of the old definition.
    pub fn absorb(&mut self, mut warmed: Self) {
        self.outputs.append(warmed.take_output());
        for mut cohort in warmed.cohorts {
            let rule = cohort.members[0].rule.clone();
            let clock = self.handover(&rule).and_then(|handover| handover.clock);
            self.remove(rule.id);
            cohort.finish_warming(clock, &mut self.outputs);
            self.join(cohort);
        }
        self.keep_within_memory();
    }

    pub fn reads(&self, stream: u64) -> bool {
        self.cohorts.iter().any(|cohort| cohort.streams.contains(&stream))
    }

    /// Takes the next events in the log.
    pub fn push(&mut self, stream: u64, batch: &Batch, arrival: Arrival) {
        for cohort in self.cohorts.iter_mut().filter(|cohort| cohort.streams.contains(&stream)) {
            cohort.push(stream, batch, arrival, &mut self.outputs);
        }
        // Rules that began at different times come to have the same clock.
        for cohort in std::mem::take(&mut self.cohorts) {
            self.join(cohort);
        }
        self.keep_within_memory();
    }

    /// The silences that would let some rule emit what it holds.
    pub fn idle_timeouts(&self) -> impl Iterator<Item = IdleTimeout> {
        self.cohorts.iter().filter_map(Cohort::idle_timeout)
    }

    /// Advances the clocks of the rules whose last event came at position `after`, and whose inputs
    /// have since been silent for `micros` in all. Saying the same twice changes nothing.
    pub fn pass_time(&mut self, after: u64, micros: i64) {
        self.cohorts
            .iter_mut()
            .for_each(|cohort| cohort.pass_time(after, micros, &mut self.outputs));
        self.keep_within_memory();
    }

    /// The rows emitted since the last call, in order for each rule.
    pub fn take_output(&mut self) -> Vec<Output> {
        self.outputs.take()
    }

    /// Stops a rule for good, and frees its state.
    pub fn stop(&mut self, id: u64, cause: &str) {
        let members = self.cohorts.iter_mut().flat_map(|cohort| &mut cohort.members);
        members.filter(|machine| machine.rule.id == id).for_each(|machine| machine.stop(cause));
    }

    pub fn statuses(&self) -> impl Iterator<Item = RuleStatus<'_>> {
        self.cohorts.iter().flat_map(|cohort| {
            cohort.members.iter().map(|machine| RuleStatus {
                rule: &machine.rule,
                clock_micros: cohort.clock.now(),
                counts: machine.counts,
                memory_bytes: machine.memory_bytes,
                stopped: machine.stopped(),
            })
        })
    }

    /// Appends all the state, except output that has not been taken.
    pub fn store(&self, out: &mut Vec<u8>) {
        (FORMAT_VERSION, self.cohorts.len()).store(out);
        self.cohorts.iter().for_each(|cohort| cohort.store(out));
    }

    /// `definitions` are those that the rules had when they were stored.
    pub fn load<'a>(
        stored: &mut Reader<'_>,
        definitions: impl Iterator<Item = &'a Arc<Rule>>,
        memory_bytes: usize,
    ) -> Result<Self, Corrupt> {
        if u64::load(stored)? != FORMAT_VERSION {
            return Err(Corrupt("the rules' state is from a later release"));
        }
        let revisions: BTreeMap<_, _> = definitions.map(|rule| (rule.revision, rule)).collect();
        let cohorts = (0..stored.count()?).map(|_| Cohort::load(stored, &revisions));
        Ok(Self { cohorts: cohorts.collect::<Result<_, _>>()?, ..Self::new(memory_bytes) })
    }

    fn join(&mut self, cohort: Cohort) {
        match self.cohorts.iter_mut().find(|other| other.keeps_time_with(&cohort)) {
            Some(other) => other.merge(cohort),
            None => self.cohorts.push(cohort),
        }
    }

    fn keep_within_memory(&mut self) {
        let limit = self.outputs.limit_bytes;
        while self.statuses().map(|each| each.memory_bytes).sum::<usize>() > limit {
            let members = self.cohorts.iter_mut().flat_map(|cohort| &mut cohort.members);
            let Some(largest) = members.max_by_key(|machine| machine.memory_bytes) else { return };
            largest.stop(&format!(
                "it held {} KiB, the most of any rule, when the rules outgrew their {} KiB of --memory; \
                 replace it with one that has a shorter window or lateness, or fewer partitions",
                largest.memory_bytes >> 10,
                limit >> 10
            ));
        }
    }
}

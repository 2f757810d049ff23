//! Windows, joins and patterns over single events, as state machines with no I/O and no clock.
//!
//! A rule's rows, in their order, depend only on the calls made to [`Rules`]: not on how events are
//! cut into batches, nor on when the state is stored and loaded. So a replay gives the same rows
//! under the same numbers, and that is what makes them exactly once.
//!
//! | File | Job |
//! |---|---|
//! | `rule`, `plan` | What a definition means |
//! | `group`, `watermark`, `sources`, `index` | Drop late events and find the rules that want an event, once for many rules |
//! | `timer` | The times of a cron pattern, as a stream |
//! | `pipeline`, `intake`, `reorder`, `stage` | One rule: its events in time order, through its SELECTs |
//! | `replacement`, `gaps` | Warm a rule's next definition; the times that its rows may lack |
//! | `window`, `expiry`, `grouping`, `join`, `pattern` | The operators |
//! | `operator`, `rows`, `partitions` | What they share |

mod expiry;
mod gaps;
mod group;
mod grouping;
mod index;
mod intake;
mod join;
mod operator;
mod output;
mod partitions;
mod pattern;
mod pipeline;
pub mod plan;
mod reorder;
mod replacement;
mod rows;
mod rule;
mod sources;
mod stage;
mod timer;
mod watermark;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::lookup::Tables;
use cougar_sql::stored::Stored;
pub use gaps::Gaps;
use group::WatermarkGroup;
use output::Outputs;
pub use output::{Output, Stopwatch};
pub use pipeline::Counts;
use pipeline::Pipeline;
pub use replacement::Replacement;
pub use rule::{ClockOptions, Destination, Rule};
pub use sources::Sender;
pub use timer::Timer;
pub use watermark::{Arrival, IdleTimeout};
#[doc(hidden)]
pub use {IdleTimeout as Silence, RuleStatus as Standing};

/// Of the stored state, and of how rules run. A log is replayed under the version that it was written
/// under, since rows are told from their repeats by number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    One = 1,
    /// Waits for sources, keeps [`Gaps`], and carries state and waiting events through a replacement.
    Two = 2,
}

/// Any number of running rules.
pub struct Rules {
    /// The tables that they join, which the caller keeps as they were when the next events came.
    pub tables: Tables,
    groups: Vec<WatermarkGroup>,
    outputs: Outputs,
}

/// One rule's status.
pub struct RuleStatus<'a> {
    pub rule: &'a Arc<Rule>,
    /// Its event time. `None` until its first event.
    pub clock_micros: Option<i64>,
    /// How far behind its latest event a source is keeping that.
    pub held_micros: i64,
    pub counts: Counts,
    pub gaps: &'a Arc<Gaps>,
    /// How long it has worked, since [`Rules::time_with`] was given a stopwatch.
    pub busy: Duration,
    pub memory_bytes: usize,
    /// Why it has stopped, if it has.
    pub stopped: Option<&'a str>,
}

impl Rules {
    /// When the rules' state comes to more than `memory_bytes`, the largest of them stops.
    pub fn new(memory_bytes: usize) -> Self {
        Self { tables: Tables::new(), groups: Vec::new(), outputs: Outputs::new(memory_bytes) }
    }

    pub fn limit_memory(&mut self, memory_bytes: usize) {
        self.outputs.limit_bytes = memory_bytes;
    }

    /// Starts a rule, which has seen no events.
    pub fn add(&mut self, rule: &Arc<Rule>) {
        self.join(WatermarkGroup::of(Pipeline::new(rule)));
    }

    pub fn remove(&mut self, id: u64) {
        self.groups.iter_mut().for_each(|group| drop(group.remove(id)));
        self.groups.retain(|group| !group.members.is_empty());
    }

    /// A rule's `next` definition, to be warmed and then absorbed. `None` if it can
    /// keep the running one's state, which [`redefine`](Self::redefine) hands over.
    pub fn replacement(&self, next: &Arc<Rule>, version: Version) -> Option<Replacement> {
        let old = self.statuses().find(|status| status.rule.id == next.id)?;
        if version >= Version::Two && old.stopped.is_none() && old.rule.plan == next.plan {
            return None;
        }
        self.groups
            .iter()
            .find_map(|group| Replacement::new(group, next, version, self.outputs.limit_bytes))
    }

    /// Puts a warmed replacement in place of the old definition.
    pub fn absorb(&mut self, warmed: Replacement) {
        let group = warmed.finish(&mut self.outputs);
        self.remove(group.members[0].rule.id);
        self.join(group);
        self.keep_within_memory();
    }

    /// Changes a rule's options, and nothing else.
    pub fn redefine(&mut self, next: &Arc<Rule>) {
        let moved = self.groups.iter_mut().find_map(|group| {
            let mut pipeline = group.remove(next.id)?;
            pipeline.redefine(next);
            let mut alone = WatermarkGroup::of(pipeline);
            (alone.watermarks, alone.options) = (group.watermarks.clone(), group.options);
            Some(alone)
        });
        let Some(mut group) = moved else { return };
        self.groups.retain(|group| !group.members.is_empty());
        group.take_options(&mut self.outputs);
        self.join(group);
        self.keep_within_memory();
    }

    pub fn reads(&self, stream: u64) -> bool {
        self.groups.iter().any(|group| group.streams.contains(&stream))
    }

    /// Takes the next events in the log.
    pub fn push(&mut self, stream: u64, batch: &Batch, arrival: Arrival) {
        for group in self.groups.iter_mut().filter(|group| group.streams.contains(&stream)) {
            group.push(stream, batch, arrival, &self.tables, &mut self.outputs);
        }
        let is_held = |group: &&mut WatermarkGroup| group.watermarks.is_held();
        let held = self.groups.iter_mut().filter(is_held).count();
        for group in self.groups.iter_mut().filter(is_held) {
            group.wait_within(self.outputs.limit_bytes / 2 / held, &mut self.outputs);
        }
        // Rules that began at different times can share a group once their watermarks meet.
        for group in std::mem::take(&mut self.groups) {
            self.join(group);
        }
        self.keep_within_memory();
    }

    /// Takes a request from a source that has no events.
    pub fn note_sender(&mut self, stream: u64, arrival: Arrival) {
        self.move_clocks(|group| {
            if group.streams.contains(&stream) {
                group.watermarks.note_sender(arrival, group.options);
            }
        });
    }

    pub fn forget_source(&mut self, id: u64) {
        self.move_clocks(|group| group.watermarks.forget_source(id, group.options));
    }

    /// Sources could not send at this wall-clock time. Each that was sending is waited for until it does.
    pub fn note_outage(&mut self, micros: i64) {
        self.move_clocks(|group| group.watermarks.note_outage(micros, group.options));
    }

    pub fn has_sources(&self) -> bool {
        self.groups.iter().any(|group| group.watermarks.has_sources())
    }

    /// The idle timeouts that would let some rule emit what it holds, or stop waiting for a source.
    pub fn idle_timeouts(&self) -> impl Iterator<Item = IdleTimeout> {
        self.groups.iter().flat_map(WatermarkGroup::idle_timeouts)
    }

    /// Tells the rules whose last event came at position `after` that their inputs have since been idle
    /// for `micros` in all. Repeating the call changes nothing.
    pub fn pass_time(&mut self, after: u64, micros: i64, runs_clock: bool) {
        self.move_clocks(|group| {
            group.watermarks.pass_time(after, micros, runs_clock, group.options)
        });
    }

    fn move_clocks(&mut self, change: impl Fn(&mut WatermarkGroup)) {
        for group in &mut self.groups {
            change(group);
            group.advance(&mut self.outputs);
        }
        self.keep_within_memory();
    }

    /// Starts to time each rule from nothing, or with `None` stops.
    pub fn time_with(&mut self, stopwatch: Option<Stopwatch>) {
        self.outputs.stopwatch = stopwatch;
        self.pipelines().for_each(|pipeline| pipeline.busy = Duration::ZERO);
    }

    /// The rows emitted since the last call, in order for each rule.
    pub fn take_output(&mut self) -> Vec<Output> {
        self.outputs.take()
    }

    /// Stops a rule for good, and frees its state.
    pub fn stop(&mut self, id: u64, cause: &str) {
        self.pipelines().filter(|it| it.rule.id == id).for_each(|pipeline| pipeline.stop(cause));
    }

    /// Notes that a rule's rows between these times will never be written.
    pub fn note_lost(&mut self, id: u64, first_micros: i64, last_micros: i64) {
        if let Some(pipeline) = self.pipelines().find(|it| it.rule.id == id) {
            Arc::make_mut(&mut pipeline.gaps)
                .stopped
                .insert(gaps::between(first_micros, last_micros));
        }
    }

    pub fn statuses(&self) -> impl Iterator<Item = RuleStatus<'_>> {
        self.groups.iter().flat_map(|group| {
            group.members.iter().map(|pipeline| RuleStatus {
                rule: &pipeline.rule,
                clock_micros: group.watermarks.event_time(),
                held_micros: group.watermarks.held_micros(),
                counts: pipeline.counts,
                gaps: &pipeline.gaps,
                busy: pipeline.busy,
                memory_bytes: pipeline.memory_bytes,
                stopped: pipeline.stopped(),
            })
        })
    }

    /// Appends all the state, except output that has not been taken.
    pub fn store(&self, out: &mut Vec<u8>, version: Version) {
        (version as u64, self.groups.len()).store(out);
        self.groups.iter().for_each(|group| group.store(out, version));
    }

    /// `definitions` are those that the rules had when they were stored.
    pub fn load<'a>(
        stored: &mut Reader<'_>,
        definitions: impl Iterator<Item = &'a Arc<Rule>>,
        memory_bytes: usize,
    ) -> Result<Self, Corrupt> {
        let version = match u64::load(stored)? {
            1 => Version::One,
            2 => Version::Two,
            _ => return Err(Corrupt("the rules' state is from a later release")),
        };
        let revisions: BTreeMap<_, _> = definitions.map(|rule| (rule.revision, rule)).collect();
        let groups =
            (0..stored.count()?).map(|_| WatermarkGroup::load(stored, version, &revisions));
        Ok(Self { groups: groups.collect::<Result<_, _>>()?, ..Self::new(memory_bytes) })
    }

    fn pipelines(&mut self) -> impl Iterator<Item = &mut Pipeline> {
        self.groups.iter_mut().flat_map(|group| &mut group.members)
    }

    fn join(&mut self, group: WatermarkGroup) {
        match self.groups.iter_mut().find(|other| other.shares_watermark_with(&group)) {
            Some(other) => other.merge(group),
            None => self.groups.push(group),
        }
    }

    fn keep_within_memory(&mut self) {
        let limit = self.outputs.limit_bytes;
        while self.statuses().map(|each| each.memory_bytes).sum::<usize>() > limit {
            let Some(largest) = self.pipelines().max_by_key(|pipeline| pipeline.memory_bytes)
            else {
                return;
            };
            largest.stop(&format!(
                "it held {} KiB, the most of any rule, when the rules outgrew their {} KiB of --memory; \
                 replace it with one that has a shorter window or lateness, or fewer partitions",
                largest.memory_bytes >> 10,
                limit >> 10
            ));
        }
    }
}

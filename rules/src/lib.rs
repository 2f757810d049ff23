//! Windows, joins and patterns over single events, as state machines with no I/O and no clock.
//!
//! A rule's rows, in their order, depend only on the calls made to [`Rules`]: not on how events are
//! cut into batches, nor on when the state is stored and loaded. So a replay gives the same rows
//! under the same numbers, and that is what makes them exactly once.
//!
//! | File | Job |
//! |---|---|
//! | `rule`, `plan` | What a definition means |
//! | `group`, `watermark`, `index` | Drop late events and find the rules that want an event, once for many rules |
//! | `pipeline`, `reorder`, `stage` | One rule: its events in time order, through its SELECTs |
//! | `window`, `join`, `pattern` | The operators |
//! | `operator`, `rows`, `partitions` | What they share |

mod group;
mod index;
mod join;
mod operator;
mod output;
mod partitions;
mod pattern;
mod pipeline;
pub mod plan;
mod reorder;
mod rows;
mod rule;
mod stage;
mod watermark;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::stored::Stored;
use group::WatermarkGroup;
pub use output::Output;
use output::Outputs;
use pipeline::Pipeline;
pub use pipeline::{Counts, Handover};
pub use rule::Rule;
pub use watermark::{Arrival, IdleTimeout};
#[doc(hidden)]
pub use {IdleTimeout as Silence, RuleStatus as Standing};

const FORMAT_VERSION: u64 = 1;

/// Any number of running rules.
pub struct Rules {
    groups: Vec<WatermarkGroup>,
    outputs: Outputs,
}

/// One rule's status.
pub struct RuleStatus<'a> {
    pub rule: &'a Arc<Rule>,
    /// Its event time, which is its watermark plus its lateness. `None` until its first event.
    pub clock_micros: Option<i64>,
    pub counts: Counts,
    pub memory_bytes: usize,
    /// Why it has stopped, if it has.
    pub stopped: Option<&'a str>,
}

impl Rules {
    /// When the rules' state comes to more than `memory_bytes`, the largest of them stops.
    pub fn new(memory_bytes: usize) -> Self {
        Self { groups: Vec::new(), outputs: Outputs::new(memory_bytes) }
    }

    /// Starts a rule, which has seen no events.
    pub fn add(&mut self, rule: &Arc<Rule>) {
        self.join(WatermarkGroup::of(Pipeline::new(rule)));
    }

    pub fn remove(&mut self, id: u64) {
        self.groups.iter_mut().for_each(|group| group.remove(id));
        self.groups.retain(|group| !group.members.is_empty());
    }

    /// What a rule's `next` definition takes over from the running one.
    pub fn handover(&self, next: &Rule) -> Option<Handover> {
        self.groups.iter().find_map(|group| group.handover(next))
    }

    /// Starts a rule's new definition. Give it past events to warm it, and it emits nothing for
    /// the times that the old one covered. Then let the running rules [`absorb`](Self::absorb) it.
    pub fn add_replacement(&mut self, rule: &Arc<Rule>, handover: &Handover) {
        self.join(WatermarkGroup::of(Pipeline::replacing(rule, handover)));
    }

    /// Puts a warmed replacement in place of the old definition.
    pub fn absorb(&mut self, mut warmed: Self) {
        self.outputs.append(warmed.take_output());
        for mut group in warmed.groups {
            let rule = group.members[0].rule.clone();
            let watermarks = self.handover(&rule).and_then(|handover| handover.watermarks);
            self.remove(rule.id);
            group.finish_warming(watermarks, &mut self.outputs);
            self.join(group);
        }
        self.keep_within_memory();
    }

    pub fn reads(&self, stream: u64) -> bool {
        self.groups.iter().any(|group| group.streams.contains(&stream))
    }

    /// Takes the next events in the log.
    pub fn push(&mut self, stream: u64, batch: &Batch, arrival: Arrival) {
        for group in self.groups.iter_mut().filter(|group| group.streams.contains(&stream)) {
            group.push(stream, batch, arrival, &mut self.outputs);
        }
        // Rules that began at different times can share a group once their watermarks meet.
        for group in std::mem::take(&mut self.groups) {
            self.join(group);
        }
        self.keep_within_memory();
    }

    /// The idle timeouts that would let some rule emit what it holds.
    pub fn idle_timeouts(&self) -> impl Iterator<Item = IdleTimeout> {
        self.groups.iter().filter_map(WatermarkGroup::idle_timeout)
    }

    /// Advances the watermarks of the rules whose last event came at position `after`, and whose inputs
    /// have since been idle for `micros` in all. Repeating the call changes nothing.
    pub fn pass_time(&mut self, after: u64, micros: i64) {
        self.groups.iter_mut().for_each(|group| group.pass_time(after, micros, &mut self.outputs));
        self.keep_within_memory();
    }

    /// The rows emitted since the last call, in order for each rule.
    pub fn take_output(&mut self) -> Vec<Output> {
        self.outputs.take()
    }

    /// Stops a rule for good, and frees its state.
    pub fn stop(&mut self, id: u64, cause: &str) {
        let members = self.groups.iter_mut().flat_map(|group| &mut group.members);
        members.filter(|pipeline| pipeline.rule.id == id).for_each(|pipeline| pipeline.stop(cause));
    }

    pub fn statuses(&self) -> impl Iterator<Item = RuleStatus<'_>> {
        self.groups.iter().flat_map(|group| {
            group.members.iter().map(|pipeline| RuleStatus {
                rule: &pipeline.rule,
                clock_micros: group.watermarks.event_time(),
                counts: pipeline.counts,
                memory_bytes: pipeline.memory_bytes,
                stopped: pipeline.stopped(),
            })
        })
    }

    /// Appends all the state, except output that has not been taken.
    pub fn store(&self, out: &mut Vec<u8>) {
        (FORMAT_VERSION, self.groups.len()).store(out);
        self.groups.iter().for_each(|group| group.store(out));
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
        let groups = (0..stored.count()?).map(|_| WatermarkGroup::load(stored, &revisions));
        Ok(Self { groups: groups.collect::<Result<_, _>>()?, ..Self::new(memory_bytes) })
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
            let members = self.groups.iter_mut().flat_map(|group| &mut group.members);
            let Some(largest) = members.max_by_key(|pipeline| pipeline.memory_bytes) else {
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

//! Rules that read the same streams and have the same watermark. Late events are dropped, and the
//! rest routed, once for them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::lookup::Tables;
use cougar_sql::span::{Span, SpanSet};

use crate::index::{Index, Tap};
use crate::intake::Events;
use crate::output::{Outputs, Stopwatch};
use crate::pipeline::Pipeline;
use crate::plan::Input;
use crate::rule::ClockOptions;
use crate::watermark::{Arrival, IdleTimeout, WatermarkGenerator};
use crate::{Rule, Version, rows};
use cougar_sql::stored::{Stored, UNSOUND};

pub(crate) struct WatermarkGroup {
    pub streams: Vec<u64>,
    pub watermarks: WatermarkGenerator,
    pub members: Vec<Pipeline>,
    pub options: ClockOptions,
    /// By stream. Built when first needed after the members change.
    indexes: BTreeMap<u64, Index>,
}

impl WatermarkGroup {
    pub fn of(pipeline: Pipeline) -> Self {
        Self {
            streams: pipeline.rule.streams(),
            watermarks: WatermarkGenerator::default(),
            options: pipeline.rule.clock,
            members: vec![pipeline],
            indexes: BTreeMap::new(),
        }
    }

    pub fn shares_watermark_with(&self, other: &Self) -> bool {
        (self.options, &self.streams, &self.watermarks)
            == (other.options, &other.streams, &other.watermarks)
    }

    pub fn merge(&mut self, other: Self) {
        self.members.extend(other.members);
        self.indexes.clear();
    }

    pub fn remove(&mut self, id: u64) -> Option<Pipeline> {
        let member = self.members.iter().position(|pipeline| pipeline.rule.id == id)?;
        self.indexes.clear();
        Some(self.members.remove(member))
    }

    /// Takes up the options of its one member's definition, and emits what they release.
    pub fn take_options(&mut self, outputs: &mut Outputs) {
        let old = std::mem::replace(&mut self.options, self.members[0].rule.clock);
        self.watermarks.change_options(old, self.options);
        self.advance(outputs);
    }

    pub fn push(
        &mut self,
        stream: u64,
        batch: &Batch,
        arrival: Arrival,
        tables: &Tables,
        outputs: &mut Outputs,
    ) {
        let late = self.watermarks.observe(batch.micros(), arrival, self.options);
        self.members.iter_mut().for_each(|pipeline| pipeline.count(batch.rows(), late.len()));
        if late.is_empty() {
            self.route(stream, batch, tables, outputs.stopwatch);
        } else {
            let times = seconds_of(batch, &late);
            self.members.iter_mut().for_each(|pipeline| pipeline.note_late(&times));
            if late.len() < batch.rows() {
                let on_time =
                    (0..batch.rows() as u32).filter(|row| late.binary_search(row).is_err());
                self.route(
                    stream,
                    &rows::take(batch, &Vec::from_iter(on_time)),
                    tables,
                    outputs.stopwatch,
                );
            }
        }
        self.advance(outputs);
    }

    fn route(&mut self, stream: u64, batch: &Batch, tables: &Tables, stopwatch: Option<Stopwatch>) {
        let index = self.indexes.entry(stream).or_insert_with(|| {
            let mut index = Index::default();
            for (member, pipeline) in self.members.iter().enumerate() {
                let inputs = pipeline.rule.plan.inputs.iter().enumerate();
                let is_read = |input: &Input| input.parts().any(|it| it.stream() == Some(stream));
                for (input, plan) in inputs.filter(|(_, input)| is_read(input)) {
                    index.add(Tap { member, input }, plan);
                }
            }
            index
        });
        let mut accept = |tap: Tap, candidates: Option<&[u32]>| {
            timed(stopwatch, &mut self.members[tap.member], |it| {
                it.accept(tap.input, Events { stream, batch, candidates, tables })
            });
        };
        index.route(batch, |tap, rows| accept(tap, Some(rows)));
        index.unlisted.iter().for_each(|tap| accept(*tap, None));
    }

    /// Gives up the slowest sources before the events that wait for them can stop a rule for good.
    pub fn wait_within(&mut self, max_bytes: usize, outputs: &mut Outputs) {
        let waiting = |group: &Self| -> usize {
            group.members.iter().map(Pipeline::nominal_waiting_bytes).sum()
        };
        while self.watermarks.is_held()
            && waiting(self) > max_bytes
            && self.watermarks.give_up_slowest(self.options)
        {
            self.advance(outputs);
        }
    }

    pub fn idle_timeouts(&self) -> impl Iterator<Item = IdleTimeout> {
        let due = self.members.iter().filter_map(|pipeline| pipeline.due).min();
        self.watermarks.idle_timeouts(due, self.options)
    }

    pub fn watermark(&self) -> i64 {
        self.watermarks.watermark(self.options)
    }

    /// Emits what the watermark has released.
    pub fn advance(&mut self, outputs: &mut Outputs) {
        let watermark = self.watermark();
        for pipeline in &mut self.members {
            if pipeline.has_new_events || pipeline.due.is_some_and(|due| due <= watermark) {
                timed(outputs.stopwatch, pipeline, |it| it.advance(watermark, outputs));
            }
        }
    }

    pub fn store(&self, out: &mut Vec<u8>, version: Version) {
        self.watermarks.store(out, version);
        self.members.len().store(out);
        for pipeline in &self.members {
            pipeline.rule.revision.store(out);
            pipeline.store(out, version);
        }
    }

    pub fn load(
        stored: &mut Reader<'_>,
        version: Version,
        revisions: &BTreeMap<u64, &Arc<Rule>>,
    ) -> Result<Self, Corrupt> {
        let watermarks = WatermarkGenerator::load(stored, version)?;
        let members = (0..stored.count()?).map(|_| {
            let rule = revisions.get(&stored.varint()?).ok_or(UNSOUND)?;
            Pipeline::load(rule, stored, version, watermarks.watermark(rule.clock))
        });
        let mut members = members.collect::<Result<Vec<_>, _>>()?.into_iter();
        let mut group = Self { watermarks, ..Self::of(members.next().ok_or(UNSOUND)?) };
        group.members.extend(members);
        group.watermarks.settle(group.options);
        Ok(group)
    }
}

fn timed(stopwatch: Option<Stopwatch>, pipeline: &mut Pipeline, work: impl FnOnce(&mut Pipeline)) {
    let began = stopwatch.map(|now| now());
    work(pipeline);
    if let Some((now, began)) = stopwatch.zip(began) {
        pipeline.busy += now().saturating_sub(began);
    }
}

fn seconds_of(batch: &Batch, rows: &[u32]) -> SpanSet {
    let mut seconds =
        Vec::from_iter(rows.iter().map(|row| Span::of_micros(batch.micros()[*row as usize])));
    seconds.dedup();
    seconds.into_iter().collect()
}

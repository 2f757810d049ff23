//! Rules that read the same streams and have the same watermark. Late events are dropped, and the
//! rest routed, once for them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};

use crate::Rule;
use crate::index::{Index, Tap};
use crate::output::Outputs;
use crate::pipeline::{Handover, Pipeline};
use crate::rows;
use crate::watermark::{Arrival, IdleTimeout, WatermarkGenerator};
use cougar_sql::stored::{Stored, UNSOUND};

pub(crate) struct WatermarkGroup {
    pub streams: Vec<u64>,
    pub watermarks: WatermarkGenerator,
    pub members: Vec<Pipeline>,
    lateness_micros: i64,
    idle_micros: i64,
    /// By stream. Built when first needed after the members change.
    indexes: BTreeMap<u64, Index>,
}

impl WatermarkGroup {
    pub fn of(pipeline: Pipeline) -> Self {
        Self {
            streams: pipeline.rule.streams(),
            watermarks: WatermarkGenerator::UNSET,
            lateness_micros: pipeline.rule.lateness_micros,
            idle_micros: pipeline.rule.idle_micros,
            members: vec![pipeline],
            indexes: BTreeMap::new(),
        }
    }

    pub fn shares_watermark_with(&self, other: &Self) -> bool {
        (self.watermarks, self.lateness_micros, self.idle_micros, &self.streams)
            == (other.watermarks, other.lateness_micros, other.idle_micros, &other.streams)
    }

    pub fn merge(&mut self, other: Self) {
        self.members.extend(other.members);
        self.indexes.clear();
    }

    pub fn remove(&mut self, id: u64) {
        self.members.retain(|pipeline| pipeline.rule.id != id);
        self.indexes.clear();
    }

    pub fn handover(&self, next: &Rule) -> Option<Handover> {
        let pipeline = self.members.iter().find(|pipeline| pipeline.rule.id == next.id)?;
        Some(pipeline.handover(self.watermarks, next))
    }

    /// Keeps the old definition's watermark if that is later: the events that set it may have left the
    /// log, and a watermark never goes back.
    pub fn finish_warming(&mut self, old: Option<WatermarkGenerator>, outputs: &mut Outputs) {
        if let Some(old) = old.filter(|old| old.event_time() >= self.watermarks.event_time()) {
            self.watermarks = old;
            self.advance(outputs);
        }
        let watermark = self.watermark();
        self.members.iter_mut().for_each(|pipeline| pipeline.finish_warming(watermark));
    }

    pub fn push(&mut self, stream: u64, batch: &Batch, arrival: Arrival, outputs: &mut Outputs) {
        let late = self.watermarks.observe(batch.micros(), arrival, self.lateness_micros);
        self.members.iter_mut().for_each(|pipeline| pipeline.count(batch.rows(), late.len()));
        if late.is_empty() {
            self.route(stream, batch);
        } else if late.len() < batch.rows() {
            let on_time = (0..batch.rows() as u32).filter(|row| late.binary_search(row).is_err());
            self.route(stream, &rows::take(batch, &Vec::from_iter(on_time)));
        }
        self.advance(outputs);
    }

    fn route(&mut self, stream: u64, batch: &Batch) {
        let index = self.indexes.entry(stream).or_insert_with(|| {
            let mut index = Index::default();
            for (member, pipeline) in self.members.iter().enumerate() {
                let inputs = pipeline.rule.plan.inputs.iter().enumerate();
                for (input, plan) in inputs.filter(|(_, input)| input.stream == stream) {
                    index.add(Tap { member, input }, plan);
                }
            }
            index
        });
        index.route(batch, |tap, rows| {
            self.members[tap.member].accept(tap.input, batch, Some(rows))
        });
        for tap in &index.unlisted {
            self.members[tap.member].accept(tap.input, batch, None);
        }
    }

    pub fn idle_timeout(&self) -> Option<IdleTimeout> {
        let due = self.members.iter().filter_map(|pipeline| pipeline.due).min()?;
        let passed_micros = self.watermarks.idle_for_micros;
        Some(IdleTimeout {
            after: self.watermarks.last_position,
            idle_micros: self.idle_micros,
            passed_micros,
            needed_micros: passed_micros
                .saturating_add(due.saturating_sub(self.watermark()))
                .max(self.idle_micros),
        })
    }

    pub fn pass_time(&mut self, after: u64, micros: i64, outputs: &mut Outputs) {
        let counts = micros >= self.idle_micros && micros > self.watermarks.idle_for_micros;
        if counts
            && self.watermarks.event_time().is_some()
            && self.watermarks.last_position == after
        {
            self.watermarks.idle_for_micros = micros;
            self.advance(outputs);
        }
    }

    fn watermark(&self) -> i64 {
        self.watermarks.watermark(self.lateness_micros)
    }

    fn advance(&mut self, outputs: &mut Outputs) {
        let watermark = self.watermark();
        for pipeline in &mut self.members {
            if pipeline.has_new_events || pipeline.due.is_some_and(|due| due <= watermark) {
                pipeline.advance(watermark, outputs);
            }
        }
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        (self.watermarks, self.members.len()).store(out);
        for pipeline in &self.members {
            pipeline.rule.revision.store(out);
            pipeline.store(out);
        }
    }

    pub fn load(
        stored: &mut Reader<'_>,
        revisions: &BTreeMap<u64, &Arc<Rule>>,
    ) -> Result<Self, Corrupt> {
        let watermarks = WatermarkGenerator::load(stored)?;
        let mut members = (0..stored.count()?).map(|_| {
            let rule = revisions.get(&stored.varint()?).ok_or(UNSOUND)?;
            Pipeline::load(rule, stored)
        });
        let mut group = Self { watermarks, ..Self::of(members.next().ok_or(UNSOUND)??) };
        group.members.extend(members.collect::<Result<Vec<_>, _>>()?);
        Ok(group)
    }
}

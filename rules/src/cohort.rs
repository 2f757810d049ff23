//! Rules that read the same streams and keep the same time. Lateness is judged, and events are
//! routed, once for them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::batch::Batch;
use cougar_sql::codec::{Corrupt, Reader};

use crate::Rule;
use crate::clock::{Arrival, Clock, IdleTimeout};
use crate::index::{Index, Tap};
use crate::machine::{Handover, Machine};
use crate::output::Outputs;
use crate::rows;
use cougar_sql::stored::{Stored, UNSOUND};

pub(crate) struct Cohort {
    pub streams: Vec<u64>,
    pub clock: Clock,
    pub members: Vec<Machine>,
    lateness_micros: i64,
    idle_micros: i64,
    /// By stream. Built when first needed after the members change.
    indexes: BTreeMap<u64, Index>,
}

impl Cohort {
    pub fn of(machine: Machine) -> Self {
        Self {
            streams: machine.rule.streams(),
            clock: Clock::UNSET,
            lateness_micros: machine.rule.lateness_micros,
            idle_micros: machine.rule.idle_micros,
            members: vec![machine],
            indexes: BTreeMap::new(),
        }
    }

    pub fn keeps_time_with(&self, other: &Self) -> bool {
        (self.clock, self.lateness_micros, self.idle_micros, &self.streams)
            == (other.clock, other.lateness_micros, other.idle_micros, &other.streams)
    }

    pub fn merge(&mut self, other: Self) {
        self.members.extend(other.members);
        self.indexes.clear();
    }

    pub fn remove(&mut self, id: u64) {
        self.members.retain(|machine| machine.rule.id != id);
        self.indexes.clear();
    }

    pub fn handover(&self, next: &Rule) -> Option<Handover> {
        let machine = self.members.iter().find(|machine| machine.rule.id == next.id)?;
        Some(machine.handover(self.clock, next))
    }

    /// The log may no longer have what set the old definition's clock, and a clock never goes back.
    pub fn finish_warming(&mut self, old: Option<Clock>, outputs: &mut Outputs) {
        if let Some(old) = old.filter(|old| old.now() >= self.clock.now()) {
            self.clock = old;
            self.advance(outputs);
        }
        let watermark = self.watermark();
        self.members.iter_mut().for_each(|machine| machine.finish_warming(watermark));
    }

    pub fn push(&mut self, stream: u64, batch: &Batch, arrival: Arrival, outputs: &mut Outputs) {
        let late = self.clock.observe(batch.micros(), arrival, self.lateness_micros);
        self.members.iter_mut().for_each(|machine| machine.count(batch.rows(), late.len()));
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
            for (member, machine) in self.members.iter().enumerate() {
                let inputs = machine.rule.plan.inputs.iter().enumerate();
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
        let due = self.members.iter().filter_map(|machine| machine.due).min()?;
        let passed_micros = self.clock.silent_micros;
        Some(IdleTimeout {
            after: self.clock.last_position,
            idle_micros: self.idle_micros,
            passed_micros,
            needed_micros: passed_micros
                .saturating_add(due.saturating_sub(self.watermark()))
                .max(self.idle_micros),
        })
    }

    pub fn pass_time(&mut self, after: u64, micros: i64, outputs: &mut Outputs) {
        let counts = micros >= self.idle_micros && micros > self.clock.silent_micros;
        if counts && self.clock.now().is_some() && self.clock.last_position == after {
            self.clock.silent_micros = micros;
            self.advance(outputs);
        }
    }

    fn watermark(&self) -> i64 {
        self.clock.watermark(self.lateness_micros)
    }

    fn advance(&mut self, outputs: &mut Outputs) {
        let watermark = self.watermark();
        for machine in &mut self.members {
            if machine.has_news || machine.due.is_some_and(|due| due <= watermark) {
                machine.advance(watermark, outputs);
            }
        }
    }

    pub fn store(&self, out: &mut Vec<u8>) {
        (self.clock, self.members.len()).store(out);
        for machine in &self.members {
            machine.rule.revision.store(out);
            machine.store(out);
        }
    }

    pub fn load(
        stored: &mut Reader<'_>,
        revisions: &BTreeMap<u64, &Arc<Rule>>,
    ) -> Result<Self, Corrupt> {
        let clock = Clock::load(stored)?;
        let mut members = (0..stored.count()?).map(|_| {
            let rule = revisions.get(&stored.varint()?).ok_or(UNSOUND)?;
            Machine::load(rule, stored)
        });
        let mut cohort = Self { clock, ..Self::of(members.next().ok_or(UNSOUND)??) };
        cohort.members.extend(members.collect::<Result<Vec<_>, _>>()?);
        Ok(cohort)
    }
}

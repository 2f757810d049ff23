//! The rules' figures, published where they can be read without waiting for the runner.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::log::Log;
use cougar_rules::{Counts, Rules};
use cougar_sql::value::Value;
use parking_lot::Mutex;

use crate::{Error, RuleReport, RuleState};

pub(crate) struct RuleStatuses {
    log: Arc<dyn Log>,
    published: Mutex<Published>,
}

#[derive(Default)]
struct Published {
    /// How far the runner has read. `None` while there are no rules.
    position: Option<u64>,
    /// By rule id.
    figures: BTreeMap<u64, Figures>,
    version: Option<u64>,
    unwritten_bytes: usize,
    /// What holds up all the rules at present.
    trouble: Option<String>,
}

#[derive(Clone, Default)]
struct Figures {
    clock_micros: Option<i64>,
    counts: Counts,
    memory_bytes: usize,
    stopped: Option<String>,
}

impl RuleStatuses {
    pub fn new(log: Arc<dyn Log>) -> Self {
        Self { log, published: Mutex::default() }
    }

    /// `version` changes whenever `rules` do.
    pub fn publish(&self, rules: &Rules, position: u64, version: u64, unwritten_bytes: usize) {
        let mut published = self.published.lock();
        published.position = rules.statuses().next().map(|_| position);
        if published.version.replace(version) == Some(version) {
            return;
        }
        let figures = rules.statuses().map(|status| {
            let was_stopped =
                published.figures.get(&status.rule.id).is_some_and(|was| was.stopped.is_some());
            if let Some(cause) = status.stopped.filter(|_| !was_stopped) {
                tracing::warn!(rule = status.rule.name, cause, "a rule has stopped");
            }
            let figures = Figures {
                clock_micros: status.clock_micros,
                counts: status.counts,
                memory_bytes: status.memory_bytes,
                stopped: status.stopped.map(Into::into),
            };
            (status.rule.id, figures)
        });
        (published.figures, published.unwritten_bytes) = (figures.collect(), unwritten_bytes);
    }

    pub fn note_trouble(&self, trouble: Option<&Error>) {
        let was =
            std::mem::replace(&mut self.published.lock().trouble, trouble.map(Error::to_string));
        if let (Some(error), None) = (trouble, was) {
            tracing::warn!(%error, "the rules are held up");
        }
    }

    pub fn has_read_to(&self, position: u64) -> bool {
        self.published.lock().position.is_none_or(|read| read >= position)
    }

    /// How much of the log the rules have yet to read.
    pub fn backlog_bytes(&self) -> u64 {
        let position = self.published.lock().position;
        position.map_or(0, |position| self.log.bytes_after(position))
    }

    pub fn memory_bytes(&self) -> usize {
        let published = self.published.lock();
        published.figures.values().map(|each| each.memory_bytes).sum::<usize>()
            + published.unwritten_bytes
    }

    /// All but its webhook's part.
    pub fn report(&self, catalog: &Catalog, rule: &Rule) -> RuleReport {
        let (defined, backlog_bytes) = (RuleReport::of(catalog, rule), self.backlog_bytes());
        let published = self.published.lock();
        let figures = published.figures.get(&rule.id).cloned().unwrap_or_default();
        RuleReport {
            state: if figures.stopped.is_some() { RuleState::Stopped } else { RuleState::Running },
            error: figures.stopped.or_else(|| published.trouble.clone()),
            clock: figures.clock_micros.map(|micros| Value::Time(micros).to_string()),
            events: figures.counts.events,
            late: figures.counts.late,
            emitted: figures.counts.emitted,
            memory_bytes: figures.memory_bytes as u64,
            backlog_bytes,
            ..defined
        }
    }
}

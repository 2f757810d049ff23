//! The rules' figures, posted where a report can read them without waiting for the runner.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_rules::Counts;
use cougar_sql::value::Value;

use super::runner::Runner;
use crate::node::Core;
use crate::node::report::column;
use crate::{Error, RuleReport, RuleState};

#[derive(Default)]
pub(super) struct Board {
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

impl Board {
    pub fn note_trouble(&mut self, trouble: Option<&Error>) {
        if let (Some(error), None) = (trouble, &self.trouble) {
            tracing::warn!(%error, "the rules are held up");
        }
        self.trouble = trouble.map(Error::to_string);
    }
}

impl Core {
    pub(super) fn publish(&self, runner: &Runner) {
        self.rules
            .position
            .store(if runner.has_rules() { runner.place.position } else { u64::MAX }, Relaxed);
        let mut board = self.rules.board.lock();
        if board.version.replace(runner.version) == Some(runner.version) {
            return;
        }
        let figures = runner.rules.statuses().map(|standing| {
            let was_stopped =
                board.figures.get(&standing.rule.id).is_some_and(|was| was.stopped.is_some());
            if let Some(cause) = standing.stopped.filter(|_| !was_stopped) {
                tracing::warn!(rule = standing.rule.name, cause, "a rule has stopped");
            }
            let figures = Figures {
                clock_micros: standing.clock_micros,
                counts: standing.counts,
                memory_bytes: standing.memory_bytes,
                stopped: standing.stopped.map(Into::into),
            };
            (standing.rule.id, figures)
        });
        board.figures = figures.collect();
        board.unwritten_bytes = runner.unwritten_bytes;
    }

    pub(in crate::node) fn rules_memory_bytes(&self) -> u64 {
        let queued = self.rules.hooks.lock().memory_bytes();
        let board = self.rules.board.lock();
        (board.figures.values().map(|each| each.memory_bytes).sum::<usize>()
            + board.unwritten_bytes
            + queued) as u64
    }

    pub(in crate::node) fn rule_reports(&self) -> Vec<RuleReport> {
        let (catalog, backlog_bytes) =
            (self.state.lock().books.catalog.clone(), self.rules_backlog_bytes());
        let (hooks, board) = (self.rules.hooks.lock(), self.rules.board.lock());
        let reports = self.home.rules(&catalog).map(|rule| {
            let figures = board.figures.get(&rule.id).cloned().unwrap_or_default();
            RuleReport {
                state: if figures.stopped.is_some() {
                    RuleState::Stopped
                } else {
                    RuleState::Running
                },
                error: figures.stopped.or_else(|| board.trouble.clone()),
                clock: figures.clock_micros.map(|micros| Value::Time(micros).to_string()),
                events: figures.counts.events,
                late: figures.counts.late,
                emitted: figures.counts.emitted,
                memory_bytes: figures.memory_bytes as u64,
                backlog_bytes,
                webhook: rule.webhook.as_ref().map(|_| hooks.report(rule.id)),
                ..RuleReport::of(&catalog, rule)
            }
        });
        reports.collect()
    }
}

impl RuleReport {
    /// All that the definition alone says.
    pub fn of(catalog: &Catalog, rule: &Rule) -> Self {
        let streams = rule.streams();
        let inputs = catalog.streams().filter(|stream| streams.contains(&stream.id));
        let columns =
            rule.plan.columns().iter().map(|each| column(&each.name, each.expr.data_type()));
        Self {
            name: rule.name.clone(),
            sql: rule.sql.clone(),
            inputs: inputs.map(|stream| stream.name.clone()).collect(),
            columns: columns.collect(),
            ..Self::default()
        }
    }
}

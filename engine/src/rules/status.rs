//! The rules' figures, published where they can be read without waiting for the runner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::log::Log;
use cougar_rules::{Counts, Gaps, Rules};
use cougar_sql::span::{Span, ceil};
use cougar_sql::value::{MICROS_PER_SECOND, Value};
use parking_lot::Mutex;

use super::warm::Warming;
use super::warnings::{self, Shortfall};
use crate::{Error, ErrorKind, RuleReport, RuleState};

/// Senders are always a little behind each other. A longer wait for one brings a warning.
const USUAL_WAIT_MICROS: i64 = 60 * MICROS_PER_SECOND;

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
    /// By rule id, for each replacement that is being warmed: from when it will be whole.
    warming: BTreeMap<u64, Option<i64>>,
    /// That of rows that are not in the log, and of those replacements.
    other_bytes: usize,
    has_sources: bool,
    /// A stream that no slow rule reads has found the log nearly full of the rules' backlog.
    is_crowded: bool,
    /// What holds up all the rules at present.
    trouble: Option<String>,
}

#[derive(Clone, Default)]
struct Figures {
    clock_micros: Option<i64>,
    held_micros: i64,
    revision: u64,
    counts: Counts,
    gaps: Arc<Gaps>,
    busy: Duration,
    memory_bytes: usize,
    stopped: Option<String>,
}

impl RuleStatuses {
    pub fn new(log: Arc<dyn Log>) -> Self {
        Self { log, published: Mutex::default() }
    }

    /// `version` changes whenever `rules` do.
    pub(super) fn publish(
        &self,
        rules: &Rules,
        warming: Option<&Warming>,
        position: u64,
        version: u64,
        unwritten_bytes: usize,
    ) {
        let mut published = self.published.lock();
        published.position = rules.statuses().next().map(|_| position);
        let warming = || warming.into_iter().flat_map(Warming::statuses);
        published.warming = warming().map(|it| (it.rule.id, it.gaps.whole_from_micros)).collect();
        published.other_bytes =
            unwritten_bytes + warming().map(|it| it.memory_bytes).sum::<usize>();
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
                held_micros: status.held_micros,
                revision: status.rule.revision,
                counts: status.counts,
                gaps: status.gaps.clone(),
                busy: status.busy,
                memory_bytes: status.memory_bytes,
                stopped: status.stopped.map(Into::into),
            };
            (status.rule.id, figures)
        });
        (published.figures, published.has_sources) = (figures.collect(), rules.has_sources());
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

    /// Refuses events for `stream`, or with `None` for any, if the rules are too far behind. They need
    /// the log that they have not read, and room in it for their rows.
    pub fn check_room(
        &self,
        catalog: &Catalog,
        stream: Option<u64>,
        log_bytes: u64,
    ) -> Result<(), Error> {
        let backlog_bytes = self.backlog_bytes();
        if backlog_bytes <= log_bytes / 2 {
            return Ok(());
        }
        if stream.is_some_and(|stream| !self.slow_streams(catalog).contains(&stream)) {
            self.published.lock().is_crowded |= backlog_bytes > log_bytes / 4 * 3;
            if backlog_bytes <= log_bytes / 8 * 7 {
                return Ok(());
            }
        }
        Err(ErrorKind::Unavailable.because(
            "the rules are over half of --log-size behind; try again, or drop a slow rule",
        ))
    }

    /// The streams whose rules take much of the rules' time, and those that they are made from.
    fn slow_streams(&self, catalog: &Catalog) -> BTreeSet<u64> {
        let (published, mut costs) = (self.published.lock(), BTreeMap::<u64, Duration>::new());
        for rule in catalog.rules() {
            let running = published.figures.get(&rule.id).filter(|it| it.stopped.is_none());
            let Some(figures) = running else { continue };
            rule.streams().into_iter().for_each(|it| *costs.entry(it).or_default() += figures.busy);
        }
        let highest = costs.values().max().copied().unwrap_or_default();
        costs.retain(|_, cost| *cost >= highest / 4);
        catalog.upstream(costs.into_keys().collect())
    }

    pub fn take_crowded(&self) -> bool {
        std::mem::take(&mut self.published.lock().is_crowded)
    }

    pub fn has_sources(&self) -> bool {
        self.published.lock().has_sources
    }

    /// How the rules that run here leave `stream` short in `range`, through any chain of them.
    pub fn warnings(
        &self,
        catalog: &Catalog,
        stream: u64,
        range: Span,
        log_bytes: u64,
    ) -> Vec<String> {
        let chain = warnings::chain(catalog, stream, range);
        if chain.is_empty() {
            return Vec::new();
        }
        let (is_far_behind, published) = (self.is_far_behind(log_bytes), self.published.lock());
        let is_held_up =
            is_far_behind || !published.warming.is_empty() || published.trouble.is_some();
        let about = chain.into_values().filter_map(|(rule, range)| {
            let Figures { gaps, stopped, clock_micros, held_micros, .. } =
                published.figures.get(&rule.id)?;
            let watermark =
                clock_micros.unwrap_or(i64::MIN).saturating_sub(rule.clock.lateness_micros);
            let (stopped, held_up_at_micros) =
                (stopped.as_deref(), is_held_up.then_some(watermark));
            let waits_at_micros = (*held_micros > USUAL_WAIT_MICROS).then_some(watermark);
            Some(warnings::about(
                rule,
                &Shortfall { gaps, stopped, held_up_at_micros, waits_at_micros },
                range,
            ))
        });
        about.flatten().collect()
    }

    pub fn is_far_behind(&self, log_bytes: u64) -> bool {
        self.backlog_bytes() > log_bytes / 8
    }

    pub fn memory_bytes(&self) -> usize {
        let published = self.published.lock();
        published.figures.values().map(|each| each.memory_bytes).sum::<usize>()
            + published.other_bytes
    }

    /// All but its webhook's part.
    pub fn report(&self, catalog: &Catalog, rule: &Rule) -> RuleReport {
        let (defined, backlog_bytes) = (RuleReport::of(catalog, rule), self.backlog_bytes());
        let published = self.published.lock();
        let figures = published.figures.get(&rule.id).cloned().unwrap_or_default();
        let replacing =
            figures.revision != rule.revision && published.figures.contains_key(&rule.id);
        let whole_from = match replacing {
            true => published.warming.get(&rule.id).copied().flatten(),
            false => figures.gaps.whole_from_micros,
        };
        RuleReport {
            replacing,
            // In whole seconds, as views have it.
            whole_from: whole_from
                .map(|micros| Value::Time(ceil(micros, MICROS_PER_SECOND)).to_string()),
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

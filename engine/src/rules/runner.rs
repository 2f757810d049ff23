//! Reads the log into the rules' state machines.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::record::{Entry, Record, RuleNote};
use cougar_rules::{Output, Rules};
use parking_lot::Mutex;

use super::feed::{Feed, Input, Told};
use super::outbox::Outbox;
use super::output::written_rows;
use super::status::RuleStatuses;
use super::warm::{Change, RECORD_STEP, STEP, Warming};
use crate::context::Context;
use crate::history::{History, break_if};
use crate::partition::{Place, batches_as_in};
use crate::past_tables::{self, PastTables};
use crate::{Error, RuleReport};

pub(crate) struct Runner {
    pub context: Arc<Context>,
    pub history: Arc<History>,
    pub outbox: Outbox,
    pub statuses: Arc<RuleStatuses>,
    pub(super) state: Mutex<RunnerState>,
}

pub(super) struct RunnerState {
    pub place: Place,
    /// The definitions at `place`.
    pub catalog: Arc<Catalog>,
    pub feed: Feed,
    pub rules: Rules,
    /// The rules join tables, which have yet to be fetched as they were at `place`.
    pub lacks_tables: bool,
    /// For the record after `place`.
    pub warming: Option<Warming>,
    /// While the rules are far behind, each is timed, and this is how long they have read for.
    pub timed: Option<Duration>,
    /// Rows that are not yet known to be in the log, in order.
    pub unwritten: Vec<Output>,
    pub unwritten_bytes: usize,
    /// Rises whenever anything that is saved changes, other than `place`.
    pub version: u64,
}

impl Runner {
    /// Gives `work` the state alone, and then publishes its figures.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut RunnerState) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = work(&mut state);
        self.statuses.publish(
            &state.rules,
            state.warming.as_ref(),
            state.place.position,
            state.version,
            state.unwritten_bytes,
        );
        outcome
    }

    pub fn memory_bytes(&self) -> u64 {
        (self.statuses.memory_bytes() + self.outbox.memory_bytes()) as u64
    }

    pub fn reports(&self) -> Vec<RuleReport> {
        let (partition, catalog) = (&self.history.partition, self.history.partition.catalog());
        let reports = partition.placement.rules(&catalog).map(|rule| RuleReport {
            webhook: rule.destination.as_ref().map(|_| self.outbox.report(rule.id)),
            ..self.statuses.report(&catalog, rule)
        });
        reports.collect()
    }

    /// Reads one step towards `end`, or less if that leaves over `max_unwritten_bytes` to write.
    pub(super) fn step(
        &self,
        state: &mut RunnerState,
        end: u64,
        max_unwritten_bytes: usize,
    ) -> Result<(), Error> {
        let is_far_behind = self.statuses.is_far_behind(self.context.config.log_bytes);
        if is_far_behind != state.timed.is_some() {
            state.time_rules(is_far_behind);
        }
        let began = Instant::now();
        let outcome = self.read(state, end, max_unwritten_bytes);
        state.timed = state.timed.map(|timed| timed + began.elapsed());
        outcome
    }

    fn read(
        &self,
        state: &mut RunnerState,
        end: u64,
        max_unwritten_bytes: usize,
    ) -> Result<(), Error> {
        let (catalog, dropped) = self.history.partition.read(|head| {
            let known = &head.metadata.rules;
            state.feed.version_2_from = known.version_2_from;
            if state.rules.statuses().next().is_none() {
                let first = known.since.values().copied().fold(end, u64::min);
                state.place.position = state.place.position.max(first);
            }
            let ids = state.rules.statuses().map(|each| each.rule.id);
            (head.metadata.catalog.clone(), Vec::from_iter(ids.filter(|id| !known.is_rule(*id))))
        });
        // Dropping a slow rule must not wait until it has read the log up to its own end.
        for id in dropped {
            state.rules.remove(id);
            state.warming.iter_mut().for_each(|warming| warming.cancel(id));
            self.outbox.follow(&state.rules);
            state.collect();
        }
        if state.place.position >= end {
            return Ok(());
        }
        if let Some(warming) = state.warming.as_mut().filter(|warming| !warming.is_done()) {
            return warming.step(&state.rules, &self.history, &self.context);
        }
        let (mut reader, began) =
            (self.history.reader(state.place.position)?.with_deletions_until(0), Instant::now());
        if reader.position() > state.place.position {
            state.warming = None;
            self.adopt(state, catalog, None);
            state.stop_all("the log lost events before it had read them; replace it");
            state.place = Place { position: end, batches: 0 };
        } else if state.unwritten_bytes <= max_unwritten_bytes {
            if state.lacks_tables {
                let joined = state.rules.statuses().flat_map(|each| each.rule.tables());
                state.rules.tables = PastTables::at(&self.history, joined, state.place.position)?;
                state.lacks_tables = false;
            }
            let flow = reader.read(end, |record| {
                self.take(state, record, max_unwritten_bytes)?;
                let is_full = state.unwritten_bytes > max_unwritten_bytes;
                Ok(break_if(
                    is_full
                        || state.lacks_tables
                        || state.place.position < record.end
                        || began.elapsed() >= STEP,
                ))
            })?;
            if flow.is_continue() {
                state.place.position = end;
            }
        }
        Ok(())
    }

    /// Moves `state.place` past the record, or past as many of its batches as there is room and time for.
    fn take(
        &self,
        state: &mut RunnerState,
        record: Record<'_>,
        max_unwritten_bytes: usize,
    ) -> Result<(), Error> {
        let entry = self.entry(record)?;
        let told = state.feed.tell(&mut state.rules, &entry, record.end);
        if let Told::Events(request) = told {
            let mut first_pushed = None;
            for batch in
                batches_as_in(&state.catalog, request.stream, record).skip(state.place.batches)
            {
                if state.unwritten_bytes > max_unwritten_bytes
                    || first_pushed.get_or_insert_with(Instant::now).elapsed() >= RECORD_STEP
                {
                    return Ok(());
                }
                state.rules.push(request.stream, &batch?, request.arrival);
                state.place.batches += 1;
                state.collect();
            }
        } else if matches!(told, Told::News) {
            state.collect();
        }
        match entry {
            Entry::Events(events) if self.outbox.has_queue(events.stream) => {
                self.outbox.enqueue(events.stream, &*self.history.log, record)?;
                self.context.wake.webhooks.notify();
                state.version += 1;
            }
            Entry::Catalog { catalog, warm_from, .. }
                if catalog.version() > state.catalog.version() =>
            {
                let is_adopted = self.adopt(state, catalog, warm_from);
                if !is_adopted {
                    return Ok(());
                }
            }
            Entry::Rows(changes) => {
                let (tables, partition) = (&mut state.rules.tables, &self.history.partition);
                past_tables::follow(tables, record, &changes, partition)?;
            }
            Entry::Rules(RuleNote::Delivered { rule, rows, dropped }) => {
                self.outbox.confirm(rule, rows, dropped);
                state.version += 1;
            }
            _ => {}
        }
        state.place = Place { position: record.end, batches: 0 };
        Ok(())
    }

    /// Reading a catalog plans every definition again, so the latest is taken from the partition.
    fn entry(&self, record: Record<'_>) -> Result<Entry, Error> {
        let latest = self.history.partition.read(|head| {
            let catalog =
                (head.catalog_end == record.end).then(|| head.metadata.catalog.clone())?;
            let warm_from = head.metadata.rules.warming.get(&catalog.version()).copied();
            Some(Entry::Catalog { catalog, now_micros: 0, warm_from, rows: None })
        });
        Ok(latest.map_or_else(|| record.entry(), Ok)?)
    }

    /// Changes to the definitions of the record after `state.place`, unless replacements have first to
    /// be warmed from `warm_from`. Says whether it has.
    pub(super) fn adopt(
        &self,
        state: &mut RunnerState,
        catalog: Arc<Catalog>,
        warm_from: Option<u64>,
    ) -> bool {
        let mut running: BTreeMap<u64, u64> =
            state.rules.statuses().map(|each| (each.rule.id, each.rule.revision)).collect();
        let (mut created, mut replaced) = (Vec::new(), Vec::new());
        for rule in self.history.partition.placement.rules(&catalog) {
            match running.remove(&rule.id) {
                None => created.push(rule),
                Some(revision) if revision != rule.revision => replaced.push(rule),
                Some(_) => {}
            }
        }
        let warming = state.warming.take().unwrap_or_else(|| {
            let position = state.place.position;
            let version = state.feed.version_at(position);
            let change = Change { catalog: &catalog, warm_from, position, version };
            Warming::new(
                &state.rules,
                &replaced,
                &change,
                &state.feed,
                &self.history,
                &self.context,
            )
        });
        if !warming.is_done() {
            state.warming = Some(warming);
            return false;
        }
        let warmed = BTreeSet::from_iter(warming.statuses().map(|each| each.rule.id));
        running.into_keys().for_each(|dropped| state.rules.remove(dropped));
        warming.finish().for_each(|replacement| state.rules.absorb(replacement));
        replaced.retain(|rule| !warmed.contains(&rule.id));
        replaced.into_iter().for_each(|rule| state.rules.redefine(rule));
        created.into_iter().for_each(|rule| state.rules.add(rule));
        self.outbox.follow(&state.rules);
        state.define(catalog);
        state.time_rules(false);
        state.collect();
        true
    }

    pub(super) fn forget_written(&self, state: &mut RunnerState) {
        self.history.partition.read(|head| {
            let is_unwritten = |it: &Output| {
                written_rows(&head.metadata, it).is_some_and(|rows| rows < it.end_row())
            };
            state.keep_unwritten(is_unwritten);
        });
    }
}

impl RunnerState {
    pub fn new(position: u64, input: Input, memory_bytes: usize) -> Self {
        Self {
            place: Place { position, batches: 0 },
            catalog: Arc::default(),
            feed: Feed::new(input, &Catalog::default(), None),
            rules: Rules::new(memory_bytes),
            lacks_tables: false,
            warming: None,
            timed: None,
            unwritten: Vec::new(),
            unwritten_bytes: 0,
            version: 0,
        }
    }

    pub fn define(&mut self, catalog: Arc<Catalog>) {
        self.feed = Feed::new(self.feed.input, &catalog, self.feed.version_2_from);
        self.catalog = catalog.without_rows();
        self.rules.tables.clear();
        self.lacks_tables = self.rules.statuses().any(|each| each.rule.tables().next().is_some());
    }

    /// Starts afresh to time the rules, or stops.
    pub fn time_rules(&mut self, is_on: bool) {
        static FIRST_READ: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.rules.time_with(is_on.then_some(|| FIRST_READ.elapsed()));
        self.timed = is_on.then_some(Duration::ZERO);
    }

    pub fn stop_all(&mut self, cause: &str) {
        let ids = Vec::from_iter(self.rules.statuses().map(|each| each.rule.id));
        ids.into_iter().for_each(|id| self.rules.stop(id, cause));
        self.collect();
    }

    /// Stops a rule, and drops its rows that are not in the log.
    pub fn give_up(&mut self, rule: u64, cause: &str) {
        self.rules.stop(rule, cause);
        let dropped = self.unwritten.iter().filter(|output| output.rule == rule);
        let times = dropped.flat_map(|output| output.batch.micros());
        if let Some((first, last)) = times.clone().min().zip(times.max()) {
            self.rules.note_lost(rule, *first, *last);
        }
        self.keep_unwritten(|output| output.rule != rule);
        self.collect();
    }

    pub fn collect(&mut self) {
        let emitted = self.rules.take_output();
        self.unwritten_bytes += emitted.iter().map(Output::memory_bytes).sum::<usize>();
        self.unwritten.extend(emitted);
        self.version += 1;
    }

    pub fn keep_unwritten(&mut self, keep: impl Fn(&Output) -> bool) {
        let before = self.unwritten.len();
        self.unwritten.retain(keep);
        self.unwritten_bytes = self.unwritten.iter().map(Output::memory_bytes).sum();
        self.version += u64::from(self.unwritten.len() < before);
    }
}

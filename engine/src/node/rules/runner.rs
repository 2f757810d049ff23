//! Reads the log into the rules' state machines.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::record::{self, Entry, RuleNote};
use cougar_rules::{Arrival, Output, Rules};

use super::books::Place;
use crate::Error;
use crate::node::Core;
use crate::node::apply::damaged;

/// How long the runner reads on end, before it lets its rows out and a checkpoint in.
const STRETCH: Duration = Duration::from_millis(50);

pub(super) struct Runner {
    pub place: Place,
    /// The definitions at `place`.
    pub catalog: Arc<Catalog>,
    pub rules: Rules,
    /// Rows that are not yet known to be in the log, in order.
    pub unwritten: Vec<Output>,
    pub unwritten_bytes: usize,
    /// Rises whenever anything above but `place` changes.
    pub version: u64,
}

impl Runner {
    pub fn new(position: u64, memory_bytes: usize) -> Self {
        Self {
            place: Place { position, batches: 0 },
            catalog: Arc::default(),
            rules: Rules::new(memory_bytes),
            unwritten: Vec::new(),
            unwritten_bytes: 0,
            version: 0,
        }
    }

    pub fn has_rules(&self) -> bool {
        self.rules.statuses().next().is_some()
    }

    pub fn stop_all(&mut self, cause: &str) {
        let ids = Vec::from_iter(self.rules.statuses().map(|each| each.rule.id));
        ids.into_iter().for_each(|id| self.rules.stop(id, cause));
        self.collect();
    }

    /// Reads one stretch towards `end`, or less if that leaves over `most_unwritten_bytes` to write.
    pub fn read_on(
        &mut self,
        core: &Core,
        end: u64,
        most_unwritten_bytes: usize,
    ) -> Result<(), Error> {
        let state = core.state.lock();
        if !self.has_rules() {
            let first = state.books.rules.since.values().copied().fold(end, u64::min);
            self.place.position = self.place.position.max(first);
        }
        let refused: BTreeSet<u64> =
            state.books.refused.range(self.place.position..).copied().collect();
        let catalog = state.books.catalog.clone();
        // Dropping a slow rule must not wait until it has read the log up to its own end.
        let ids = self.rules.statuses().map(|each| each.rule.id);
        let dropped = Vec::from_iter(ids.filter(|id| !state.books.rules.is_rule(*id)));
        drop(state);
        for id in dropped {
            self.rules.remove(id);
            core.rules.hooks.lock().follow(&self.rules);
            self.collect();
        }
        if self.place.position < core.log.start().min(end) {
            self.adopt(core, catalog, None)?;
            self.stop_all("the log lost events before it had read them; replace it");
            self.place = Place { position: end, batches: 0 };
        }
        if self.place.position >= end || self.unwritten_bytes > most_unwritten_bytes {
            return Ok(());
        }
        let (began, mut finished) = (Instant::now(), true);
        core.read_log(self.place.position, end, |position, record| {
            if refused.contains(&position)
                || self.take(core, position, record, most_unwritten_bytes)?
            {
                self.place = Place { position, batches: 0 };
            }
            finished = self.unwritten_bytes <= most_unwritten_bytes && began.elapsed() < STRETCH;
            Ok(if finished { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if finished {
            self.place.position = end;
        }
        Ok(())
    }

    /// Says whether it took all of the record.
    fn take(
        &mut self,
        core: &Core,
        end: u64,
        record: &[u8],
        most_unwritten_bytes: usize,
    ) -> Result<bool, Error> {
        let entry = core.entry_for_rules(end, record)?;
        if let Some((stream, micros)) =
            core.rule_input(&entry).filter(|(stream, _)| self.rules.reads(*stream))
        {
            for batch in record::batches(record).skip(self.place.batches) {
                if self.unwritten_bytes > most_unwritten_bytes {
                    return Ok(false);
                }
                let batch = batch.map_err(|cause| damaged(end, &cause))?;
                self.rules.push(stream, &batch, Arrival { micros, position: end });
                self.place.batches += 1;
                self.collect();
            }
        }
        match entry {
            Entry::Events(events) => {
                let queued = core.rules.hooks.lock().enqueue(core, events.stream, end, record)?;
                self.version += u64::from(queued);
            }
            Entry::Catalog { catalog, warm_from, .. }
                if catalog.version() > self.catalog.version() =>
            {
                self.adopt(core, catalog, warm_from)?;
            }
            Entry::Rules(RuleNote::Idle { after, micros }) => {
                self.rules.pass_time(after, micros);
                self.collect();
            }
            Entry::Rules(RuleNote::Delivered { rule, rows }) => {
                core.rules.hooks.lock().confirm(rule, rows);
                self.version += 1;
            }
            _ => {}
        }
        Ok(true)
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

impl Core {
    /// Reading a catalog plans every definition again, so the latest is taken from the books.
    fn entry_for_rules(&self, end: u64, record: &[u8]) -> Result<Entry, Error> {
        let state = self.state.lock();
        if state.catalog_end == end {
            let catalog = state.books.catalog.clone();
            let warm_from = state.books.rules.warming.get(&catalog.version()).copied();
            return Ok(Entry::Catalog { catalog, now_micros: 0, warm_from });
        }
        drop(state);
        record::entry(record).map_err(|cause| damaged(end, &cause))
    }

    /// The stream and the time of arrival of the events that a record has for the rules.
    pub(super) fn rule_input(&self, entry: &Entry) -> Option<(u64, i64)> {
        match entry {
            Entry::Events(events) if self.peers.is_none() => {
                Some((events.stream, events.arrival_micros))
            }
            Entry::Rules(RuleNote::Shuffled(relayed)) => {
                relayed.events.map(|events| (events.stream, events.arrival_micros))
            }
            _ => None,
        }
    }
}

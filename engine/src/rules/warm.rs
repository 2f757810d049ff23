//! Fills a replacement rule's windows from the recent log, before it takes over.
//!
//! How far back it reads is chosen before the change is logged and is part of the record, and that much
//! of the log is kept until a checkpoint has the result. A replay therefore warms it with the same events.
//! It goes in short steps. A checkpoint between them saves the rules as they were before the change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_rules::{Replacement, RuleStatus, Rules, Timer, Version};

use super::feed::{Feed, Input, Told};
use crate::Error;
use crate::context::Context;
use crate::history::{History, Pin, break_if};
use crate::jobs::Job;
use crate::partition::{Head, Place, batches_as_in};
use crate::past_tables::{self, PastTables};

/// How long rules read at a time, before they let their rows out and a checkpoint in.
pub(super) const STEP: Duration = Duration::from_millis(50);
/// A record that is left half way has to be read again, so one is given longer.
pub(super) const RECORD_STEP: Duration = Duration::from_millis(250);
/// The other rules wait while a replacement reads this much: some seconds.
const MAX_WARMING_BYTES: u64 = 1 << 30;

/// The position that the rules which `catalog` replaces are to be warmed from, if there are any.
pub(super) fn choose_start(
    history: &Arc<History>,
    catalog: &Catalog,
    log_bytes: u64,
) -> Result<Option<(u64, Pin)>, Error> {
    let History { log, partition, .. } = &**history;
    let (created, mut near_enough) = partition.read(|head| {
        let is_replaced = |rule: &&Arc<Rule>| {
            let old = head.metadata.catalog.rule(&rule.name);
            old.is_some_and(|old| old.id == rule.id && old.revision != rule.revision)
        };
        let replaced = partition.placement.rules(catalog).filter(is_replaced);
        (replaced.map(|rule| head.metadata.rules.since[&rule.id]).min(), head.position)
    });
    let Some(created) = created else { return Ok(None) };
    let pin = history.pin(created)?;
    // The rest of the log stays free to be reused, so ingest goes on meanwhile.
    let (max_bytes, mut from) = (MAX_WARMING_BYTES.min(log_bytes / 2), created.max(log.start()));
    while from < near_enough && log.bytes_after(from) > max_bytes {
        let middle = from.midpoint(near_enough);
        if log.bytes_after(middle) > max_bytes { from = middle + 1 } else { near_enough = middle }
    }
    pin.move_to(from).map(|()| Some((from, pin)))
}

/// The replacements of one change of definitions, which are warmed one after another.
pub(super) struct Warming {
    /// After the change.
    catalog: Arc<Catalog>,
    feed: Feed,
    /// The position just before the change.
    end: u64,
    tasks: Vec<Task>,
}

struct Task {
    rule: Arc<Rule>,
    replacement: Replacement,
    from: u64,
    place: Place,
    /// Lists it in the node's status, from its first step.
    job: Option<Job>,
}

/// A change of definitions, at the point where the runner meets it.
pub(super) struct Change<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub warm_from: Option<u64>,
    pub position: u64,
    pub version: Version,
}

impl Warming {
    /// For those of `replaced` that cannot keep the state that they have in `running`.
    pub fn new(
        running: &Rules,
        replaced: &[&Arc<Rule>],
        change: &Change<'_>,
        feed: &Feed,
        history: &History,
        context: &Context,
    ) -> Self {
        let feed = Feed::new(feed.input, change.catalog, feed.version_2_from);
        let from = change.warm_from.unwrap_or(change.position).max(history.log.start());
        let tasks = replaced.iter().filter_map(|&rule| {
            let mut replacement = running.replacement(rule, change.version)?;
            let (since, lost) = history.partition.read(|head| {
                let since = head.metadata.rules.since.get(&rule.id).copied().unwrap_or(from);
                let is_copied = |stream: &u64| {
                    Timer::is_id(*stream) || is_copied_since(since, *stream, running, head)
                };
                let lost = match feed.input {
                    Input::Shuffled if !rule.streams().iter().all(is_copied) => {
                        Some(context.now_micros())
                    }
                    _ => lost_micros(rule, from, &feed, head, context),
                };
                (since, lost)
            });
            lost.into_iter().for_each(|micros| replacement.lack(micros));
            let place = Place { position: from.max(since), batches: 0 };
            Some(Task { rule: rule.clone(), replacement, from: place.position, place, job: None })
        });
        Self {
            catalog: change.catalog.clone().without_rows(),
            tasks: tasks.collect(),
            end: change.position,
            feed,
        }
    }

    pub fn cancel(&mut self, rule: u64) {
        self.tasks.retain(|task| task.rule.id != rule);
    }

    pub fn is_done(&self) -> bool {
        self.tasks.iter().all(|task| task.place.position >= self.end)
    }

    pub fn statuses(&self) -> impl Iterator<Item = RuleStatus<'_>> {
        self.tasks.iter().flat_map(|task| task.replacement.rules.statuses())
    }

    pub fn finish(self) -> impl Iterator<Item = Replacement> {
        self.tasks.into_iter().map(|task| task.replacement)
    }

    /// Reads one step. The replacements get what the rules that stay leave of the rules' memory.
    pub fn step(
        &mut self,
        running: &Rules,
        history: &Arc<History>,
        context: &Context,
    ) -> Result<(), Error> {
        let Some(next) = self.tasks.iter().position(|task| task.place.position < self.end) else {
            return Ok(());
        };
        let stays = |it: &RuleStatus<'_>| self.tasks.iter().all(|task| task.rule.id != it.rule.id);
        let others = running.statuses().filter(stays).chain(self.statuses().take(next));
        let taken_bytes = others.map(|status| status.memory_bytes).sum();
        let Task { rule, replacement, from, place, job } = &mut self.tasks[next];
        replacement.rules.limit_memory(context.budget.rules_bytes.saturating_sub(taken_bytes));
        let job = job.get_or_insert_with(|| context.jobs.start("warming", rule.name.clone()));
        job.advance(place.position - *from, self.end - *from);

        let (mut reader, began) =
            (history.reader(place.position)?.with_deletions_until(self.end), Instant::now());
        if reader.position() > place.position {
            *place = Place { position: reader.position(), batches: 0 };
            let lost = |head: &Head| lost_micros(rule, place.position, &self.feed, head, context);
            history.partition.read(lost).into_iter().for_each(|micros| replacement.lack(micros));
            replacement.rules.tables.clear();
        }
        if replacement.rules.tables.is_empty() {
            replacement.rules.tables = PastTables::at(history, rule.tables(), place.position)?;
        }
        let tables_from = history.partition.read(|head| past_tables::created(head, rule.tables()));
        let flow = reader.read(self.end, |record| {
            let entry = record.entry()?;
            if let Some(changes) = entry.row_changes() {
                let tables = &mut replacement.rules.tables;
                past_tables::follow(tables, record, changes, &history.partition)?;
            }
            let told = self.feed.tell(&mut replacement.rules, &entry, record.end);
            if let Told::Events(request) = told
                && replacement.needs(request.latest_micros, request.arrival)
            {
                if record.end < tables_from {
                    replacement.lack(request.latest_micros);
                }
                let mut first_pushed = None;
                for batch in
                    batches_as_in(&self.catalog, request.stream, record).skip(place.batches)
                {
                    if first_pushed.get_or_insert_with(Instant::now).elapsed() >= RECORD_STEP {
                        return Ok(break_if(true));
                    }
                    replacement.rules.push(request.stream, &batch?, request.arrival);
                    place.batches += 1;
                }
            }
            *place = Place { position: record.end, batches: 0 };
            Ok(break_if(began.elapsed() >= STEP))
        })?;
        if flow.is_continue() {
            place.position = self.end;
        }
        Ok(())
    }
}

/// Whether the shuffle has been copying `stream` here since a position.
fn is_copied_since(position: u64, stream: u64, running: &Rules, head: &Head) -> bool {
    let mut readers = running.statuses().filter(|it| it.rule.streams().contains(&stream));
    readers.any(|it| head.metadata.rules.since.get(&it.rule.id).is_some_and(|it| *it <= position))
}

/// No event that has come since the rule was created, and lies before `from`, is later than this.
fn lost_micros(rule: &Rule, from: u64, feed: &Feed, head: &Head, context: &Context) -> Option<i64> {
    let known = &head.metadata.rules;
    if from <= *known.since.get(&rule.id)? && !known.inherited.contains(&rule.id) {
        return None;
    }
    let lost = |stream: u64| match feed.input {
        Input::Direct => head.metadata.streams.get(&stream)?.time_index.lost_micros(from),
        // The first release kept no index of its copies.
        Input::Shuffled if feed.version_at(from) == Version::One => Some(context.now_micros()),
        Input::Shuffled => known.shuffled_times.get(&stream)?.lost_micros(from),
    };
    rule.streams().into_iter().filter_map(lost).max()
}

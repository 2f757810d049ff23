//! Fills a replacement rule's windows from the recent log, before it takes over.
//!
//! How far back it reads is chosen before the change is logged and is part of the record, and that much
//! of the log is kept until a checkpoint has the result. A replay therefore warms it with the same events.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::record::{Entry, RuleNote};
use cougar_rules::{Arrival, Handover, Rules};

use crate::Error;
use crate::history::{History, Pin};

/// The other rules wait while a replacement reads this much: some seconds.
const MAX_WARMING_BYTES: u64 = 1 << 30;

/// Which records bring the rules their events.
#[derive(Clone, Copy)]
pub enum Input {
    /// On a single node, the requests themselves.
    Direct,
    /// In a cluster, the shuffle's copies of every partition's requests.
    Shuffled,
}

impl Input {
    /// The stream and the time of arrival of the events that a record has for the rules.
    pub fn of(self, entry: &Entry) -> Option<(u64, i64)> {
        match (self, entry) {
            (Self::Direct, Entry::Events(events)) => Some((events.stream, events.arrival_micros)),
            (_, Entry::Rules(RuleNote::Shuffled(shuffled))) => {
                shuffled.events.map(|events| (events.stream, events.arrival_micros))
            }
            _ => None,
        }
    }
}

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

/// Gives `next`, which holds only `rule`, its events from the log at `positions`.
pub(super) fn warm(
    next: &mut Rules,
    rule: &Rule,
    handover: &Handover,
    history: &Arc<History>,
    input: Input,
    positions: Range<u64>,
) -> Result<(), Error> {
    let since = history.partition.read(|head| head.metadata.rules.since.get(&rule.id).copied());
    let reach = handover.done_micros.zip(rule.plan.reach_micros());
    let earliest = reach.map(|(done, reach)| done.saturating_sub(reach));
    // Records are passed over only until the first that matters, since even old events set the clock.
    let mut has_begun = earliest.is_none();
    let read =
        history.reader(positions.start.max(since.unwrap_or(0)))?.read(positions.end, |record| {
            let entry = record.entry()?;
            if let Some((stream, micros)) =
                input.of(&entry).filter(|(stream, _)| next.reads(*stream))
            {
                has_begun |= entry.latest_micros() >= earliest;
                for batch in record.batches().take_while(|_| has_begun) {
                    next.push(stream, &batch?, Arrival { micros, position: record.end });
                }
            } else if let Entry::Rules(RuleNote::Idle { after, micros }) = entry {
                next.pass_time(after, micros);
            }
            Ok(ControlFlow::Continue(()))
        });
    read.map(drop)
}

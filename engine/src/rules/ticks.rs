//! Writes the timers' ticks into the log, as the wall clock reaches them.

use std::collections::BTreeMap;
use std::time::Duration;

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::record::{Entry, RecordBuilder, RuleNote};
use cougar_rules::Timer;

use crate::committer::Write;
use crate::partition::Partition;

/// Of those that were missed while the node was down, the latest so many are made up.
const MAX_TICKS: usize = 10_000;

#[derive(Default)]
pub struct Ticker {
    /// By id: the timer, where it stood at the last look, and its next tick after that.
    timers: BTreeMap<u64, (Timer, i64, Option<i64>)>,
}

impl Ticker {
    /// The records that are due, and how long it is until the next.
    pub fn look(&mut self, partition: &Partition, now_micros: i64) -> (Vec<Write>, Duration) {
        let logged = partition.read(|head| head.metadata.rules.timers.clone());
        self.timers.retain(|id, _| logged.contains_key(id));
        if logged.keys().any(|id| !self.timers.contains_key(id)) {
            for timer in partition.catalog().rules().flat_map(|rule| rule.timers()) {
                self.timers.entry(timer.id).or_insert_with(|| (timer.clone(), i64::MIN, None));
            }
        }
        let (mut due, mut rest) = (Vec::new(), Duration::MAX);
        for (id, from) in logged {
            let Some((timer, stood, next)) = self.timers.get_mut(&id) else { continue };
            if std::mem::replace(stood, from) != from {
                *next = timer.next_after(from);
            }
            let Some(next) = *next else { continue };
            if next > now_micros {
                rest = rest.min(Duration::from_micros(next.abs_diff(now_micros)));
                continue;
            }
            let ticks = timer.ticks(from, now_micros, MAX_TICKS);
            if ticks.micros().first().is_some_and(|first| *first > next) {
                tracing::warn!(
                    "a timer has missed over {MAX_TICKS} ticks, and makes up only the latest"
                );
            }
            // A rule has one clock, so all of one timer's ticks at once would make another's late.
            let each = if has_company(id, &partition.catalog()) { 1 } else { MAX_TICKS };
            let mut from = from;
            for times in ticks.micros().chunks(each) {
                let (to, mut record) = (times[times.len() - 1], RecordBuilder::default());
                record.add(&Timer::batch(times.into()));
                let note =
                    RuleNote::Ticks { timer: id, from: std::mem::replace(&mut from, to), to };
                due.push((to, Write::new(record, Entry::Rules(note))));
            }
        }
        due.sort_by_key(|(micros, _)| *micros);
        (due.into_iter().map(|(_, write)| write).collect(), rest)
    }
}

/// Whether some rule reads both this timer and another.
fn has_company(timer: u64, catalog: &Catalog) -> bool {
    let mut readers = catalog.rules().filter(|rule| rule.timers().any(|it| it.id == timer));
    readers.any(|rule| rule.timers().any(|it| it.id != timer))
}

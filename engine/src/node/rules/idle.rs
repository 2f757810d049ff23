//! Tells the rules, through the log, how long their inputs have been silent.
//!
//! Silence counts only while this node could have heard an event: not while it is down, frozen, cut
//! off from its log or refusing ingest. So none of those fires an absence. It is logged only when it
//! would release something, so an idle node writes nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cougar_ingest::record::{Entry, RecordBuilder, RuleNote};
use cougar_rules::IdleTimeout;

use super::{LONGEST_REST, RETRY_AFTER};
use crate::Error;
use crate::node::Core;

/// Between two records about one silence.
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// A longer gap between two looks was an outage, and counts as one rest.
const LONGEST_GAP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Silences {
    /// By the position of the last event before each.
    timers: BTreeMap<u64, Timer>,
    looked: Option<Instant>,
}

struct Timer {
    elapsed: Duration,
    /// What had been logged when it began, in an earlier run.
    earlier_micros: i64,
    next_record: Duration,
}

fn duration(micros: i64) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}

impl Silences {
    /// The lengths of those of `idle_timeouts` that are due, by their position, and how long until the next is.
    fn look(
        &mut self,
        idle_timeouts: &[IdleTimeout],
        now: Instant,
    ) -> (BTreeMap<u64, i64>, Duration) {
        let gap = now - self.looked.replace(now).unwrap_or(now);
        self.timers.retain(|after, timer| {
            timer.elapsed += if gap > LONGEST_GAP { LONGEST_REST } else { gap };
            idle_timeouts.iter().any(|silence| silence.after == *after)
        });
        let (mut due, mut rest) = (BTreeMap::new(), Duration::MAX);
        for silence in idle_timeouts {
            let timer = self.timers.entry(silence.after).or_insert(Timer {
                elapsed: Duration::ZERO,
                earlier_micros: silence.passed_micros,
                next_record: Duration::ZERO,
            });
            let needed =
                silence.needed_micros.saturating_sub(timer.earlier_micros).max(silence.idle_micros);
            let wait = duration(needed).max(timer.next_record).saturating_sub(timer.elapsed);
            if wait.is_zero() {
                timer.next_record = timer.elapsed + MIN_INTERVAL;
                due.insert(silence.after, timer.earlier_micros + timer.elapsed.as_micros() as i64);
            }
            rest = rest.min(wait);
        }
        (due, rest)
    }
}

impl Core {
    /// Call it with no backlog. Says how long it is until the next of `idle_timeouts` is due.
    pub(super) fn log_silences(
        &self,
        silences: &mut Silences,
        idle_timeouts: &[IdleTimeout],
    ) -> Result<Duration, Error> {
        let log_is_full = self.health.lock().log_full.is_some();
        if log_is_full || self.budget.sealed.used() > self.budget.sealed.limit() {
            silences.looked = None;
            return Ok(RETRY_AFTER);
        }
        let (due, rest) = silences.look(idle_timeouts, Instant::now());
        let note = |(after, micros)| {
            (RecordBuilder::default(), Entry::Rules(RuleNote::Idle { after, micros }))
        };
        self.submit_each(due.into_iter().map(note).collect())?;
        Ok(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_not_silence() {
        let (mut silences, began) = (Silences::default(), Instant::now());
        let idle_timeouts =
            [IdleTimeout { after: 7, idle_micros: 1, passed_micros: 0, needed_micros: 4_000_000 }];
        let mut look = |second| silences.look(&idle_timeouts, began + Duration::from_secs(second));
        let waits = [0, 1, 600, 601].map(|second| look(second).1.as_secs());
        assert_eq!(waits, [4, 3, 2, 1]);
        assert_eq!(look(602).0, BTreeMap::from([(7, 4_000_000)]));
    }
}

//! Measures how long the rules' inputs have been idle, which they are then told through the log.
//!
//! Time counts only while this node could have received an event: not while it is down, frozen, cut
//! off from its log or refusing ingest. So none of those fires an absence. It is logged only when it
//! would release something, so an idle node writes nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cougar_rules::IdleTimeout;

/// The timers are looked at at least this often.
pub const MAX_REST: Duration = Duration::from_secs(1);
/// Between two records about one timeout.
const MIN_INTERVAL: Duration = Duration::from_millis(50);
/// A longer gap between two looks was an outage, and counts as `MAX_REST`.
const MAX_GAP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct IdleTimers {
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

impl IdleTimers {
    /// The time until the next look does not count.
    pub fn pause(&mut self) {
        self.looked = None;
    }

    /// How long the inputs have been idle, for the time-outs that are due, by their `after` and
    /// `runs_clock`; and how long until the next is.
    pub fn look(
        &mut self,
        idle_timeouts: &[IdleTimeout],
        now: Instant,
    ) -> (BTreeMap<(u64, bool), i64>, Duration) {
        let gap = now - self.looked.replace(now).unwrap_or(now);
        self.timers.retain(|after, timer| {
            timer.elapsed += if gap > MAX_GAP { MAX_REST } else { gap };
            idle_timeouts.iter().any(|timeout| timeout.after == *after)
        });
        let (mut due, mut rest) = (BTreeMap::new(), Duration::MAX);
        for timeout in idle_timeouts {
            let timer = self.timers.entry(timeout.after).or_insert(Timer {
                elapsed: Duration::ZERO,
                earlier_micros: timeout.passed_micros,
                next_record: Duration::ZERO,
            });
            let needed =
                timeout.needed_micros.saturating_sub(timer.earlier_micros).max(timeout.idle_micros);
            let wait = duration(needed).max(timer.next_record).saturating_sub(timer.elapsed);
            if wait.is_zero() {
                timer.next_record = timer.elapsed + MIN_INTERVAL;
                due.insert(
                    (timeout.after, timeout.runs_clock),
                    timer.earlier_micros + timer.elapsed.as_micros() as i64,
                );
            }
            rest = rest.min(wait);
        }
        (due, rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_not_silence() {
        let (mut timers, began) = (IdleTimers::default(), Instant::now());
        let idle_timeouts = [IdleTimeout {
            after: 7,
            runs_clock: true,
            idle_micros: 1,
            passed_micros: 0,
            needed_micros: 4_000_000,
        }];
        let mut look = |second| timers.look(&idle_timeouts, began + Duration::from_secs(second));
        let waits = [0, 1, 600, 601].map(|second| look(second).1.as_secs());
        assert_eq!(waits, [4, 3, 2, 1]);
        assert_eq!(look(602).0, BTreeMap::from([((7, true), 4_000_000)]));
    }
}

//! Tells the rules, through the log, how long their inputs have been silent.
//!
//! Silence is measured by a clock that only this process's uptime moves, so downtime fires no
//! absence. It is logged only when it would release something, so an idle node writes nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cougar_ingest::record::{Entry, RecordBuilder, RuleNote};
use cougar_rules::Silence;

use crate::Error;
use crate::node::Core;

/// Between two records about one silence.
const LEAST_INTERVAL: Duration = Duration::from_millis(50);

/// By the position of the last event before each.
#[derive(Default)]
pub(super) struct Silences(BTreeMap<u64, Timer>);

#[derive(Clone, Copy)]
struct Timer {
    began: Instant,
    /// What had been logged by then, in an earlier run.
    earlier_micros: i64,
    next_record: Duration,
}

fn duration(micros: i64) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}

impl Core {
    /// Call it with no backlog. Says how long it is until the next of `awaited` is due.
    pub(super) fn log_silences(
        &self,
        silences: &mut Silences,
        awaited: &[Silence],
    ) -> Result<Duration, Error> {
        silences.0.retain(|after, _| awaited.iter().any(|silence| silence.after == *after));
        let (mut rest, mut due) = (Duration::MAX, BTreeMap::new());
        for silence in awaited {
            let timer = silences.0.entry(silence.after).or_insert_with(|| Timer {
                began: Instant::now(),
                earlier_micros: silence.passed_micros,
                next_record: Duration::ZERO,
            });
            let needed =
                silence.needed_micros.saturating_sub(timer.earlier_micros).max(silence.idle_micros);
            let elapsed = timer.began.elapsed();
            let wait = duration(needed).max(timer.next_record).saturating_sub(elapsed);
            if wait.is_zero() {
                timer.next_record = elapsed + LEAST_INTERVAL;
                due.insert(silence.after, timer.earlier_micros + elapsed.as_micros() as i64);
            }
            rest = rest.min(wait);
        }
        let note = |(after, micros)| {
            (RecordBuilder::default(), Entry::Rules(RuleNote::Silence { after, micros }))
        };
        self.submit_each(due.into_iter().map(note).collect())?;
        Ok(rest)
    }
}

//! The log's time index for one stream.

use cougar_aggregator::span::{Span, SpanSet};
use serde::{Deserialize, Serialize};

/// The event times of a stream's records, coarsely, along the log. It tells a backfill which buckets
/// may lack events that the log no longer has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TimeIndex {
    /// The events that have left the log, described as a [`LogRange`]'s are.
    lost_micros: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lost_seconds: Option<SpanSet>,
    #[serde(rename = "stretches")]
    ranges: Vec<LogRange>,
}

/// The records from the one that ends at `first_end` until the next range.
#[derive(Clone, Serialize, Deserialize)]
struct LogRange {
    first_end: u64,
    latest_micros: i64,
    /// See [`Events::seconds`](cougar_ingest::record::Events::seconds).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seconds: Option<SpanSet>,
}

fn up_to(micros: i64) -> Span {
    Span { end: Span::of_micros(micros).end, ..Span::ALL }
}

fn seconds(latest_micros: Option<i64>, exact: Option<&SpanSet>) -> SpanSet {
    exact.cloned().unwrap_or_else(|| latest_micros.into_iter().map(up_to).collect())
}

/// `None` if the latest time alone says as much.
fn unless_plain(seconds: SpanSet) -> Option<SpanSet> {
    let is_plain = seconds.iter().all(|span| span.start == Span::ALL.start);
    (!is_plain).then_some(seconds)
}

impl TimeIndex {
    pub fn note(&mut self, end: u64, latest_micros: i64, exact: Option<&SpanSet>, log_start: u64) {
        /// A backfill gives up at most this fraction of the log's history to the coarseness.
        const RANGES: u64 = 64;
        match self.ranges.last_mut() {
            Some(last) if end - last.first_end < end.saturating_sub(log_start) / RANGES => {
                if exact.is_some() || last.seconds.is_some() {
                    let mut both = seconds(Some(last.latest_micros), last.seconds.as_ref());
                    both.extend(seconds(Some(latest_micros), exact).iter());
                    last.seconds = unless_plain(both);
                }
                last.latest_micros = last.latest_micros.max(latest_micros);
            }
            _ => self.ranges.push(LogRange {
                first_end: end,
                latest_micros,
                seconds: exact.cloned(),
            }),
        }
    }

    /// Holds the second of each event that is missing from a log that begins at `start`.
    pub fn lost(&self, start: u64) -> SpanSet {
        let mut lost = seconds(self.lost_micros, self.lost_seconds.as_ref());
        for range in self.ranges.iter().take_while(|range| range.first_end <= start) {
            lost.extend(seconds(Some(range.latest_micros), range.seconds.as_ref()).iter());
        }
        lost
    }

    /// The latest of those events.
    pub fn lost_micros(&self, start: u64) -> Option<i64> {
        let touched = self.ranges.iter().take_while(|range| range.first_end <= start);
        touched.map(|range| range.latest_micros).chain(self.lost_micros).max()
    }

    /// Notes that the records up to `start` have left the log. Seconds that were ahead, but are not at
    /// `now_micros`, need no longer be kept singly.
    pub fn forget(&mut self, start: u64, now_micros: i64) {
        let settle = |mut seconds: SpanSet| {
            let passed = seconds.iter().rfind(|span| span.start < up_to(now_micros).end);
            seconds.extend(passed.map(|span| Span { end: span.end, ..Span::ALL }));
            unless_plain(seconds)
        };
        self.lost_seconds = Some(self.lost(start)).and_then(settle);
        self.ranges
            .iter_mut()
            .for_each(|range| range.seconds = range.seconds.take().and_then(settle));
        let gone = self.ranges.extract_if(.., |range| range.first_end <= start);
        self.lost_micros = gone.map(|range| range.latest_micros).chain(self.lost_micros).max();
    }
}

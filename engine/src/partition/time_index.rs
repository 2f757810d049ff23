//! The log's time index for one stream.

use serde::{Deserialize, Serialize};

/// How late in event time a stream's records run, along the log. It tells a backfill which buckets
/// may lack events that the log no longer has.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TimeIndex {
    /// The latest event that has left the log.
    lost_micros: Option<i64>,
    #[serde(rename = "stretches")]
    ranges: Vec<LogRange>,
}

/// The records from the one that ends at `first_end` until the next range.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct LogRange {
    first_end: u64,
    latest_micros: i64,
}

impl TimeIndex {
    pub fn note(&mut self, end: u64, latest_micros: i64, log_start: u64) {
        /// A backfill gives up at most this fraction of the log's history to the coarseness.
        const RANGES: u64 = 64;
        match self.ranges.last_mut() {
            Some(last) if end - last.first_end < end.saturating_sub(log_start) / RANGES => {
                last.latest_micros = last.latest_micros.max(latest_micros);
            }
            _ => self.ranges.push(LogRange { first_end: end, latest_micros }),
        }
    }

    /// No event that is missing from a log that begins at `start` is later than this.
    pub fn lost_micros(&self, start: u64) -> Option<i64> {
        let touched = self.ranges.iter().take_while(|range| range.first_end <= start);
        touched.map(|range| range.latest_micros).chain(self.lost_micros).max()
    }

    pub fn forget(&mut self, start: u64) {
        self.lost_micros = self.lost_micros(start);
        self.ranges.retain(|range| range.first_end > start);
    }
}

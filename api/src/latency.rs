//! How long requests take, as the node sees it.

use std::time::Duration;

use hdrhistogram::Histogram;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_MICROS: u64 = 3_600_000_000;

/// The upper ends of the buckets that Prometheus gets.
const BUCKET_MICROS: [u64; 14] = [
    500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 10_000_000, 60_000_000,
];

/// Percentiles, to within 1%.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LatencyReport {
    pub count: u64,
    pub p50_seconds: f64,
    pub p99_seconds: f64,
    pub max_seconds: f64,
}

#[derive(Debug)]
pub(crate) struct Latency(Mutex<Recorded>);

#[derive(Debug)]
struct Recorded {
    micros: Histogram<u64>,
    total: Duration,
}

impl Default for Latency {
    fn default() -> Self {
        let micros = Histogram::new_with_max(MAX_MICROS, 2).expect("the bounds are valid");
        Self(Mutex::new(Recorded { micros, total: Duration::ZERO }))
    }
}

impl Latency {
    pub fn record(&self, taken: Duration) {
        let mut recorded = self.0.lock();
        recorded.micros.saturating_record(taken.as_micros() as u64);
        recorded.total += taken;
    }

    pub fn report(&self) -> LatencyReport {
        let micros = &self.0.lock().micros;
        LatencyReport {
            count: micros.len(),
            p50_seconds: seconds(micros.value_at_quantile(0.5)),
            p99_seconds: seconds(micros.value_at_quantile(0.99)),
            max_seconds: seconds(micros.max()),
        }
    }

    /// The total in seconds, and each bucket's upper end with its own count. The last is unbounded.
    pub fn buckets(&self) -> (f64, Vec<(f64, u64)>) {
        let ends = BUCKET_MICROS.into_iter().map(seconds).chain([f64::INFINITY]);
        let mut buckets: Vec<_> = ends.map(|end| (end, 0)).collect();
        let recorded = self.0.lock();
        for value in recorded.micros.iter_recorded() {
            let bucket = BUCKET_MICROS.partition_point(|end| *end < value.value_iterated_to());
            buckets[bucket].1 += value.count_at_value();
        }
        (recorded.total.as_secs_f64(), buckets)
    }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_falls_in_one_bucket() {
        let latency = Latency::default();
        for millis in [0, 3, 4, 86_400_000] {
            latency.record(Duration::from_millis(millis));
        }
        let (total, mut buckets) = latency.buckets();
        buckets.retain(|(_, count)| *count > 0);
        assert_eq!(
            (total, buckets),
            (86_400.007, vec![(0.0005, 1), (0.005, 2), (f64::INFINITY, 1)])
        );
        assert!((latency.report().p50_seconds - 0.003).abs() < 0.00003);
    }
}

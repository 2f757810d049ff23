//! What a run measured. It serializes as the JSON that `cougar bench --json` prints.

mod plot;

use hdrhistogram::Histogram;
use serde::Serialize;

/// What is `None` could not be measured, as on a node that the harness did not start.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub events: u64,
    pub rejected: u64,
    pub body_bytes: u64,
    /// Replies of 503, after each of which the request was sent again.
    pub refusals: u64,
    /// The events a second that were asked for.
    pub rate: Option<u32>,
    pub sending_seconds: f64,
    /// The duration of the checkpoint that ends the run.
    pub checkpoint_seconds: f64,
    pub events_per_second: f64,
    pub events_per_cpu_second: Option<f64>,
    /// The node's CPU time, up to the end of that checkpoint.
    pub cpu_seconds: Option<f64>,
    pub generator_cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    /// The checkpoints that the node made during the sending.
    pub checkpoints: u64,
    pub syncs: u64,
    /// The views whose totals were checked, beside the ledger's.
    pub views_checked: usize,
    pub acknowledgement: Latency,
    pub queries: Option<Latency>,
    /// From when an event was due to be sent until a query's reply counted it.
    pub freshness: Option<Latency>,
    pub timeline: Vec<Sample>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// Acknowledged so far.
    pub events: u64,
    pub resident_bytes: Option<u64>,
}

/// Counted from when each request was due.
#[derive(Debug, Clone, Serialize)]
pub struct Latency {
    pub count: u64,
    /// How many of those were given up as the run ended. Each counts with its wait until then.
    pub unsent: u64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
    pub p999_ms: f64,
    pub max_ms: f64,
    /// Pairs of nines and milliseconds, where 1 nine is the 90th percentile and 2 the 99th. It ends at
    /// the highest percentile that the number of requests supports.
    #[serde(skip)]
    curve: Vec<(f64, f64)>,
}

impl Latency {
    pub(crate) fn new(micros: &Histogram<u64>, unsent: u64) -> Self {
        let at = |quantile| micros.value_at_quantile(quantile) as f64 / 1_000.0;
        let nines = (0..).map(|step| f64::from(step) / 20.0);
        let nines = nines.take_while(|nines| *nines <= (micros.len() as f64).log10() + 0.05);
        Self {
            count: micros.len(),
            unsent,
            p50_ms: at(0.5),
            p90_ms: at(0.9),
            p99_ms: at(0.99),
            p999_ms: at(0.999),
            max_ms: at(1.0),
            curve: nines.map(|nines| (nines, at(1.0 - 0.1_f64.powf(nines)))).collect(),
        }
    }
}

impl Report {
    /// The latencies that were measured, with their names.
    pub fn latencies(&self) -> impl Iterator<Item = (&'static str, &Latency)> {
        let all = [
            ("acknowledgement", Some(&self.acknowledgement)),
            ("query", self.queries.as_ref()),
            ("freshness", self.freshness.as_ref()),
        ];
        all.into_iter().filter_map(|(name, latency)| Some((name, latency?)))
    }
}

/// Three digits at most, as in `4.27 M`.
pub fn short(number: f64) -> String {
    let scales = [(1e9, " G"), (1e6, " M"), (1e3, " k")];
    let (scale, suffix) =
        scales.into_iter().find(|(scale, _)| number >= *scale).unwrap_or((1.0, ""));
    let number = number / scale;
    let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
    let digits = format!("{number:.decimals$}");
    let digits =
        if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{suffix}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_cut_to_three_digits() {
        let shown = [0.0, 0.256, 10.0, 100.0, 12_345.0, 4_270_001.0].map(super::short);
        assert_eq!(shown, ["0", "0.26", "10", "100", "12.3 k", "4.27 M"]);
    }
}

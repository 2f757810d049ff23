//! The benchmarks behind Cougar's targets. Each gives findings: figures, and whether a target is met.

mod alerts;
mod baselines;
mod cores;
mod finding;
mod growth;
mod latency;
mod memory;
mod puma2;
mod repairs;
mod rules;
mod senders;
mod throughput;
mod ticks;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

pub use self::finding::{Figure, Finding, Target};
use crate::bodies::Bodies;
use crate::definitions::Definitions;
use crate::session::Session;
use crate::workload::defaults;
use crate::{Harness, Load, Report, Shape, Workload, load};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Benchmark {
    /// One key with 90% of the events, against uniform keys
    HotKey,
    /// Two cores against one, without HTTP
    Cores,
    /// Ten views on a stream against one
    TenViews,
    /// Three labels on every line against none
    Labels,
    /// OTLP's protobuf against the same events as JSON lines
    Otlp,
    /// 64 clients that send a line at a time, against one
    SharedSyncs,
    /// Acknowledgement at half of full load
    Latency,
    /// One key's 30 days, at half of full load
    Month,
    /// That query, as often as a node with no other load can answer it
    SmallQueries,
    /// That query on ten times the history
    History,
    /// Ingest with ten times the stored groups
    StoredGroups,
    /// A backfill against ingest of the same lines, and acknowledgements beside one
    Backfill,
    /// Erasing one key of ten million groups
    Delete,
    /// Memory for a group
    Memory,
    /// A node with nothing to do
    Idle,
    /// A time window, a length window and 1,000 filters, in the rule engine alone
    Rules,
    /// A rule's cost with a window 100 times as long
    WindowLength,
    /// 1,000 alerts every 15 s, at two rates of events
    Alerts,
    /// Against one HBase increment for each event; needs --hbase
    Puma2,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// Multiplies the events and the seconds of every benchmark. The targets are for 1
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    pub scale: f64,

    /// How often a short comparison is made. The round with the median ratio is shown
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    pub rounds: u8,

    /// The view for cores, latency and backfill
    #[arg(long, default_value = "insights")]
    pub view: Shape,
}

impl Benchmark {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn run(self, harness: &Harness, options: &Options) -> Result<Vec<Finding>> {
        ensure!((1e-4..=10.0).contains(&options.scale), "--scale must be from 0.0001 to 10");
        let suite = Suite { harness, options };
        match self {
            Self::HotKey => suite.hot_key(),
            Self::Cores => suite.cores(),
            Self::TenViews => suite.ten_views(),
            Self::Labels => suite.labels(),
            Self::Otlp => suite.otlp(),
            Self::SharedSyncs => suite.shared_syncs(),
            Self::Latency => suite.latency(),
            Self::Month => suite.month(),
            Self::SmallQueries => suite.small_queries(),
            Self::History => suite.history(),
            Self::StoredGroups => suite.stored_groups(),
            Self::Backfill => suite.backfill(),
            Self::Delete => suite.delete(),
            Self::Memory => suite.memory(),
            Self::Idle => suite.idle(),
            Self::Rules => suite.rules(),
            Self::WindowLength => suite.window_length(),
            Self::Alerts => suite.alerts(),
            Self::Puma2 => suite.puma2(),
        }
    }
}

struct Suite<'a> {
    harness: &'a Harness,
    options: &'a Options,
}

impl Suite<'_> {
    fn events(&self, at_full_scale: u64) -> u64 {
        (at_full_scale as f64 * self.options.scale).ceil() as u64
    }

    fn seconds(&self, at_full_scale: f64) -> Duration {
        Duration::from_secs_f64((at_full_scale * self.options.scale).max(0.2))
    }

    fn workload(&self, view: Shape) -> Workload {
        let workload = Workload::default();
        Workload { view, lap: self.events(workload.lap), ..workload }
    }

    fn bodies(&self, workload: &Workload) -> Result<Bodies> {
        Bodies::generate(self.harness, workload, None)
    }

    fn node(&self, sql: &str, flags: &[(&str, &str)]) -> Result<Session<'_>> {
        Session::start(self.harness, Definitions::parse(sql)?, flags)
    }

    /// On a new node, with no queries, and with the totals checked.
    fn ingest(&self, sql: &str, bodies: &Bodies, load: &Load) -> Result<Report> {
        let mut session = self.node(sql, &[])?;
        let report = load::send(&mut session, bodies, load, None)?;
        session.finish().map(|_| report)
    }

    /// Each round measures both sides in turn, so that they share whatever else the machine is doing.
    fn median(&self, mut round: impl FnMut() -> Result<Finding>) -> Result<Finding> {
        let mut rounds = (0..self.options.rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
        rounds.sort_by(|a, b| a.result.value.total_cmp(&b.result.value));
        Ok(rounds.swap_remove(rounds.len() / 2))
    }
}

/// Flat out, up to a number of events.
fn until(events: u64) -> Load {
    Load { events: Some(events), ..defaults() }
}

/// Flat out, for a time.
fn lasting(duration: Duration) -> Load {
    Load { duration: Some(duration), ..defaults() }
}

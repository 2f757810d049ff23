//! The soak: ingest, queries, statements and kills at once, and then exact totals and the peak memory.
//!
//! `nodes` starts and kills the processes, and `caller` repeats a request until one of them answers.
//! `traffic` sends the `events` and `statements`, and `check` holds the answers to what was sent.

mod caller;
mod check;
mod events;
mod nodes;
mod statements;
mod traffic;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use cougar_sql::parse_duration;
use fastrand::Rng;
use serde::Serialize;

use self::caller::Caller;
use self::nodes::Nodes;
pub use self::nodes::RemoveCluster;
pub use self::traffic::Activity;
use self::traffic::Traffic;
use crate::Harness;
use crate::harness::NAP;
use crate::schedule::join;

/// How long after `--duration` the last requests and the check may take.
const END_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// How long to go on for
    #[arg(long, value_name = "SPAN", default_value = "10m", value_parser = parse_duration)]
    pub duration: Duration,

    /// Events a second
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: u32,

    /// Each node's memory budget. The run fails if a node reaches 1.5 times this
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    pub memory: ByteSize,

    /// The mean time from a node's return to the next kill
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_duration)]
    pub kill_every: Duration,

    /// Picks the events, queries, statements and kills
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,

    /// Run a cluster of three nodes, with its log on these brokers
    #[arg(long, value_name = "HOST:PORT,...", requires_all = ["zookeeper", "hbase"])]
    pub kafka: Option<String>,

    /// The cluster's ZooKeeper, in which it gets a temporary chroot
    #[arg(long, value_name = "HOST:PORT,...", requires = "kafka")]
    pub zookeeper: Option<String>,
}

/// A run whose totals were right. It serializes as the JSON that `--json` prints.
#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub nodes: usize,
    pub kills: u64,
    #[serde(flatten)]
    pub activity: Activity,
    /// The most that any process of any node had resident.
    pub peak_memory_bytes: u64,
    /// 1.5 times `--memory`.
    pub memory_limit_bytes: u64,
}

impl Outcome {
    pub fn check_memory(&self) -> Result<()> {
        let (peak, limit) = (ByteSize(self.peak_memory_bytes), ByteSize(self.memory_limit_bytes));
        ensure!(peak < limit, "a node had {peak} resident; 1.5 times --memory is {limit}");
        Ok(())
    }
}

/// Fails at a wrong answer, a node that ends by itself, or a request that is never answered. The
/// memory is judged by [`Outcome::check_memory`], so that the figures can be shown first.
pub fn run(harness: &Harness, options: &Options, remove: RemoveCluster) -> Result<Outcome> {
    let week = Duration::from_secs(7 * 86_400);
    for (flag, span) in [("--duration", options.duration), ("--kill-every", options.kill_every)] {
        ensure!(!span.is_zero() && span <= week, "{flag} must be more than zero, and at most 7d");
    }
    let mut nodes = Nodes::start(harness, options, remove)?;
    let caller = Caller::new(nodes.clients());
    caller.insist("the first statements", |node| node.sql(statements::SCHEMA))?;
    let traffic = Traffic::new(&caller, options);
    let (kills, activity) = std::thread::scope(|scope| {
        let work = scope.spawn(|| traffic.run());
        let kills = supervise(harness, options, &mut nodes, || work.is_finished());
        // This also ends any request that is still waiting for a reply.
        caller.stop();
        nodes.kill_all();
        (kills, join(work))
    });
    Ok(Outcome {
        nodes: nodes.count(),
        kills: kills?,
        activity: activity?,
        peak_memory_bytes: nodes.peak_bytes(),
        memory_limit_bytes: options.memory.as_u64().saturating_mul(3) / 2,
    })
}

/// Kills and restarts nodes for the duration, and watches them until the work is over. Returns the
/// number of kills.
fn supervise(
    harness: &Harness,
    options: &Options,
    nodes: &mut Nodes,
    is_over: impl Fn() -> bool,
) -> Result<u64> {
    let (began, mut random, mut kills) = (Instant::now(), Rng::with_seed(options.seed), 0);
    let next_kill =
        |random: &mut Rng| began.elapsed() + options.kill_every.mul_f64(0.5 + random.f64());
    let mut kill_at = next_kill(&mut random);
    loop {
        let (is_over, now) = (is_over(), began.elapsed());
        nodes.check_running()?;
        if is_over {
            return Ok(kills);
        }
        ensure!(
            now < options.duration + END_TIMEOUT,
            "requests still wait 5 minutes after the end"
        );
        if now >= kill_at && kill_at < options.duration {
            nodes.kill_and_restart(&mut random)?;
            kills += 1;
            kill_at = next_kill(&mut random);
        }
        let doing = if now < options.duration { "soaking" } else { "checking the totals" };
        let (seconds, peak) = (now.as_secs(), ByteSize(nodes.peak_bytes()));
        harness.say(&format!("{doing}: {seconds} s, {kills} kills, peak memory {peak}"));
        harness.sleep(NAP)?;
    }
}

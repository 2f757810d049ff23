//! Sends bodies, queries and probes side by side, and watches the node meanwhile.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cougar_engine::Status;
use cougar_sql::parse_duration;
use parking_lot::Mutex;

use crate::bodies::{Bodies, Totals};
use crate::definitions::Definitions;
use crate::process::Usage;
use crate::query::Query;
use crate::report::{Latency, Report, Sample, short};
use crate::schedule::{Schedule, join};
use crate::session::Session;

/// Clients for queries, and as many for probes, so that a slow one does not hold up the next.
const READERS: usize = 16;
const PROBES_PER_SECOND: f64 = 10.0;
const FRESHNESS_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SAMPLES: usize = 1_000;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Load")]
pub struct Load {
    /// How long to send for [default: 10s, or once through a file]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// Stop after this many events, rounded up to a whole request
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub events: Option<u64>,

    /// Events a second, sent on time whether or not the node keeps up [default: flat out]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,

    /// Connections that send
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=512))]
    pub clients: u16,

    /// Queries a second meanwhile. With 0, freshness is not probed either
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub queries: u16,

    /// What to ask the first view, such as 'step=1h&by=country' [default: one that suits the view]
    #[arg(long, value_name = "PARAMETERS")]
    pub(crate) query: Option<Query>,

    /// Where in the bodies to start.
    #[arg(skip)]
    pub(crate) first_request: u64,

    /// Leaves out the checkpoint that otherwise ends a run and counts in its cost.
    #[arg(skip)]
    pub(crate) leave_unsaved: bool,
}

impl Load {
    pub(crate) const DURATION: Duration = Duration::from_secs(10);
}

/// Gives a query from its number and that of the request being sent.
pub(crate) type Asker<'a> = &'a (dyn Fn(u64, u64) -> Query + Sync);

/// Sends `bodies` as `load` says, with queries and probes if there is an `asker`.
pub(crate) fn send(
    session: &mut Session,
    bodies: &Bodies,
    load: &Load,
    asker: Option<Asker>,
) -> Result<Report> {
    ensure!(load.duration != Some(Duration::ZERO), "--duration must be more than zero");
    let asker = asker.filter(|_| load.queries > 0);
    let probe = asker.map(|_| session.define_probe()).transpose()?;
    let lines_per_request = bodies.lines() as f64 / bodies.requests() as f64;
    let requests_per_second = load.rate.map(|rate| f64::from(rate) / lines_per_request);
    let requests = load.events.map(|events| bodies.requests_for(events));
    let run = Run {
        session,
        bodies,
        load,
        status_before: session.client.status()?.node,
        node_before: session.usage(),
        own_before: Usage::own(),
        began: Instant::now(),
        ingests: Schedule::new(requests_per_second, requests, load.duration),
        queries: Schedule::new(Some(load.queries.into()), None, None),
        probes: Schedule::new(Some(PROBES_PER_SECOND), None, None),
        sent: Mutex::default(),
        body_bytes: 0.into(),
        refusals: 0.into(),
    };
    let (report, sent) = (run.measure(asker.zip(probe.as_ref())), *run.sent.lock());
    session.sent += sent;
    session.check_running().and(report)
}

struct Run<'a> {
    session: &'a Session<'a>,
    bodies: &'a Bodies,
    load: &'a Load,
    status_before: Status,
    node_before: Option<Usage>,
    own_before: Option<Usage>,
    began: Instant,
    ingests: Schedule,
    queries: Schedule,
    probes: Schedule,
    sent: Mutex<Totals>,
    body_bytes: AtomicU64,
    refusals: AtomicU64,
}

impl Run<'_> {
    fn measure(&self, reading: Option<(Asker, &Definitions)>) -> Result<Report> {
        let Self { session, load, status_before, node_before, own_before, began, .. } = self;
        let (timeline, ingested, queries, freshness) = std::thread::scope(|scope| {
            let ingests = scope.spawn(|| self.ingest());
            // A failed query or probe ends the whole run.
            let give_up = |_: &anyhow::Error| self.ingests.end_at(began.elapsed());
            let queries = reading
                .map(|(asker, _)| scope.spawn(move || self.query(asker).inspect_err(give_up)));
            let probes = reading
                .map(|(_, probe)| scope.spawn(move || self.probe(probe).inspect_err(give_up)));
            let timeline = self.watch(|| ingests.is_finished());
            (timeline, join(ingests), queries.map(join), probes.map(join))
        });
        let (acknowledgement, sending_seconds) = ingested?;
        let (queries, freshness) = (queries.transpose()?, freshness.transpose()?);

        let status = session.client.status()?.node;
        session.harness.say("making a checkpoint");
        let checkpoint_began = Instant::now();
        if !load.leave_unsaved {
            session.client.checkpoint()?;
        }
        let checkpoint_seconds = checkpoint_began.elapsed().as_secs_f64();

        let (sent, node) = (*self.sent.lock(), session.usage());
        let cpu_seconds = node.zip(*node_before).map(|(now, then)| now.cpu_seconds_since(then));
        // With no rate limit the final checkpoint is timed too, so that deferred work does not look
        // like speed.
        let seconds = sending_seconds + if load.rate.is_none() { checkpoint_seconds } else { 0.0 };
        Ok(Report {
            events: sent.accepted,
            rejected: sent.rejected,
            body_bytes: self.body_bytes.load(Relaxed),
            refusals: self.refusals.load(Relaxed),
            rate: load.rate,
            sending_seconds,
            checkpoint_seconds,
            events_per_second: sent.accepted as f64 / seconds,
            events_per_cpu_second: cpu_seconds.map(|seconds| sent.accepted as f64 / seconds),
            cpu_seconds,
            generator_cpu_seconds: Usage::own()
                .zip(*own_before)
                .map(|(now, then)| now.cpu_seconds_since(then)),
            peak_memory_bytes: node.map(|usage| usage.peak_bytes),
            checkpoints: status.checkpoint.made.saturating_sub(status_before.checkpoint.made),
            syncs: status.log.syncs.saturating_sub(status_before.log.syncs),
            views_checked: 0,
            acknowledgement,
            queries,
            freshness,
            timeline,
        })
    }

    /// Also gives the seconds that it took.
    fn ingest(&self) -> Result<(Latency, f64)> {
        let client = |_| {
            let mut scratch = Vec::new();
            move |request| {
                let (body, totals) =
                    self.bodies.get(self.load.first_request + request, &mut scratch)?;
                let refusals =
                    self.session.ingest(&self.session.definitions.stream().name, body)?;
                self.refusals.fetch_add(refusals, Relaxed);
                self.body_bytes.fetch_add(body.len() as u64, Relaxed);
                *self.sent.lock() += totals;
                Ok(())
            }
        };
        let latency = self.drive(&self.ingests, (0..self.load.clients).map(client));
        let ended = self.began.elapsed();
        self.queries.end_at(ended);
        self.probes.end_at(ended);
        // The last request on a schedule stands for the events of a whole interval.
        let scheduled =
            self.load.rate.map(|rate| self.sent.lock().lines() as f64 / f64::from(rate));
        Ok((latency?, ended.as_secs_f64().max(scheduled.unwrap_or(0.0))))
    }

    fn query(&self, asker: Asker) -> Result<Latency> {
        let client = |number| {
            let query = asker(number, self.load.first_request + self.ingests.latest());
            self.session.query(self.session.definitions.first_view(), &query).map(drop)
        };
        self.drive(&self.queries, [client; READERS])
    }

    /// A probe is one event under its client's own key, and lasts until a query counts it.
    fn probe(&self, probe: &Definitions) -> Result<Latency> {
        let client = |key| {
            let line = format!(r#"{{"client":{key}}}"#);
            let (query, mut sent) = (Query::from([("where", format!("client = {key}"))]), 0);
            move |_| {
                self.session.ingest(&probe.stream().name, line.as_bytes())?;
                sent += 1;
                let ask = || self.session.query(probe.first_view(), &query);
                let acknowledged = Instant::now();
                while ask()?["rows"][0]["n"].as_u64().unwrap_or(0) < sent {
                    ensure!(
                        acknowledged.elapsed() < FRESHNESS_TIMEOUT,
                        "an acknowledged event is not counted"
                    );
                    self.session.harness.sleep(Duration::from_millis(1))?;
                }
                Ok(())
            }
        };
        self.drive(&self.probes, (0..READERS).map(client))
    }

    fn drive<C: FnMut(u64) -> Result<()> + Send>(
        &self,
        schedule: &Schedule,
        clients: impl IntoIterator<Item = C>,
    ) -> Result<Latency> {
        schedule.drive(&self.began, clients, &self.session.harness.interrupted)
    }

    /// Samples the run. A long one keeps every second sample, then every fourth, and so on.
    fn watch(&self, is_over: impl Fn() -> bool) -> Vec<Sample> {
        let (mut samples, mut every_seconds) = (Vec::new(), 0.25);
        loop {
            let (is_over, seconds) = (is_over(), self.began.elapsed().as_secs_f64());
            if is_over || seconds >= samples.len() as f64 * every_seconds {
                let events = self.sent.lock().accepted;
                let resident_bytes = self.session.usage().map(|usage| usage.resident_bytes);
                samples.push(Sample { seconds, events, resident_bytes });
                let (events, rate) = (short(events as f64), short(events as f64 / seconds));
                self.session
                    .harness
                    .say(&format!("sending: {seconds:.0} s, {events} events, {rate} a second"));
            }
            if is_over {
                return samples;
            } else if samples.len() == MAX_SAMPLES {
                (samples, every_seconds) =
                    (samples.into_iter().step_by(2).collect(), every_seconds * 2.0);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

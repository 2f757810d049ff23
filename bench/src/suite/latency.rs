//! Acknowledgements and queries on a node that is half as busy as it can be, and the most small
//! queries that it can answer.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;

use super::baselines::Baselines;
use super::finding::figure;
use super::{Figure, Finding, Suite, Target, lasting};
use crate::bodies::Bodies;
use crate::process::Usage;
use crate::query::Query;
use crate::schedule::Schedule;
use crate::session::Session;
use crate::workload::{DAY, epoch_seconds};
use crate::{Latency, Load, Shape, Workload, load};

/// So many that a request seldom waits for a connection.
const CLIENTS: u16 = 32;
/// Enough to keep every core busy with small queries.
const READERS: usize = 16;
const MONTH_DAYS: u32 = 30;
const DAY_MINUTES: u64 = 1_440;

impl Suite<'_> {
    pub(super) fn latency(&self) -> Result<Vec<Finding>> {
        let workload = self.workload(self.options.view);
        let bodies = self.bodies(&workload)?;
        let (half, full) = self.half_load(&workload, &bodies, 25.0)?;
        // At full scale this is the node's default checkpoint interval.
        let every = format!("{}ms", self.seconds(25.0).as_millis() * 2 / 5);
        let mut session = self.node(&workload.sql(), &[("--checkpoint-every", &every)])?;
        let (report, baselines) =
            Baselines::during(self.harness, session.client.clone(), half.duration, || {
                load::send(&mut session, &bodies, &half, None)
            })?;
        session.finish()?;
        let finding = p99("acknowledgement", &report.acknowledgement, 25.0, baselines.sync_ms);
        let finding = finding.with(baselines.figures()).with([
            full,
            figure("sent", report.events_per_second, "events/s"),
            figure("checkpoints meanwhile", report.checkpoints as f64, ""),
        ]);
        Ok(vec![finding])
    }

    /// The load goes to the same view and is dated on the last day, so answers include live tables.
    pub(super) fn month(&self) -> Result<Vec<Finding>> {
        let past = self.days(self.events(50_000_000));
        let live = Workload {
            keys: past.keys,
            skew: past.skew,
            delay: (MONTH_DAYS - 1) * DAY,
            ..self.workload(past.view)
        };
        let live_bodies = self.bodies(&live)?;
        let (half, full) = self.half_load(&live, &live_bodies, 12.0)?;

        let mut session = self.holding_month(&past)?;
        let stored = session.sent.accepted;
        let (ask, half) =
            (|number, _| past.month_of_one_key(number, 0), Load { queries: 50, ..half });
        let (report, baselines) =
            Baselines::during(self.harness, session.client.clone(), half.duration, || {
                load::send(&mut session, &live_bodies, &half, Some(&ask))
            })?;
        self.check_month(session, &past)?;

        let context = [
            figure("events before the load", stored as f64, ""),
            full,
            figure("sent", report.events_per_second, "events/s"),
            figure("p99 acknowledgement", report.acknowledgement.p99_ms, "ms"),
        ];
        let finding =
            report.queries.map(|queries| p99("query", &queries, 10.0, baselines.health_ms));
        Ok(Vec::from_iter(finding.map(|finding| finding.with(baselines.figures()).with(context))))
    }

    /// Flat out. The clients share the node's cores, so they do not build the replies' values.
    pub(super) fn small_queries(&self) -> Result<Vec<Finding>> {
        let past = self.days(self.events(50_000_000));
        let session = self.holding_month(&past)?;
        let ask = |number| {
            let (view, query) =
                (session.definitions.first_view(), past.month_of_one_key(number, 0));
            Ok(session.client.query::<IgnoredAny>(view, &query.pairs()).map(drop)?)
        };
        self.harness.say("querying");
        let schedule = Schedule::new(None, None, Some(self.seconds(10.0)));
        let (node, own, began) = (session.known_usage()?, Usage::own(), Instant::now());
        let latency = schedule.drive(&began, [ask; READERS], &self.harness.interrupted)?;
        let per_second = latency.count as f64 / began.elapsed().as_secs_f64();
        let cost = |label, now: Usage, before| {
            figure(
                label,
                1e6 * now.cpu_seconds_since(before) / latency.count as f64,
                "CPU-µs/query",
            )
        };
        let cores = std::thread::available_parallelism()?.get();
        let finding =
            Finding::new(figure("small queries", per_second, "a second"), Target::AtLeast(5_000.0))
                .with([cost("the node", session.known_usage()?, node)])
                .with(Usage::own().zip(own).map(|(now, before)| cost("the clients", now, before)))
                .with([figure("p99", latency.p99_ms, "ms"), figure("cores", cores as f64, "")]);
        self.check_month(session, &past)?;
        Ok(vec![finding])
    }

    /// A node that has stored 30 laps of `past`, and gone quiet.
    fn holding_month(&self, past: &Workload) -> Result<Session<'_>> {
        self.holding(past, &self.bodies(past)?, 0..MONTH_DAYS.into())
    }

    fn check_month(&self, session: Session, past: &Workload) -> Result<()> {
        let reply =
            session.query(session.definitions.first_view(), &past.month_of_one_key(0, 0))?;
        let days = reply["rows"].as_array().map_or(0, Vec::len);
        ensure!(
            days == MONTH_DAYS as usize || self.options.scale < 0.1,
            "the answer has {days} days"
        );
        session.finish().map(drop)
    }

    /// A month of `events` over 10,000 uniform keys, a day to a lap.
    pub(super) fn days(&self, events: u64) -> Workload {
        let lap = events.div_ceil(MONTH_DAYS.into());
        Workload { keys: 10_000, skew: 0.0, lap, span: DAY, ..self.workload(Shape::Domains) }
    }

    /// Finds the full load on a node of its own. Gives half of it, and the figure.
    pub(super) fn half_load(
        &self,
        workload: &Workload,
        bodies: &Bodies,
        seconds: f64,
    ) -> Result<(Load, Figure)> {
        let full =
            self.ingest(&workload.sql(), bodies, &lasting(self.seconds(5.0)))?.events_per_second;
        let rate = Some((full / 2.0).ceil() as u32);
        let half = Load { rate, clients: CLIENTS, ..lasting(self.seconds(seconds)) };
        Ok((half, figure("full load", full, "events/s")))
    }
}

impl Workload {
    pub(super) fn month_of_one_key(&self, number: u64, first_day: u32) -> Query {
        let start_of = |day: u32| epoch_seconds(u64::from(day) * DAY_MINUTES).to_string();
        let (from, to) = (start_of(first_day), start_of(first_day + MONTH_DAYS));
        Query::from([
            ("from", from),
            ("to", to),
            ("step", "1d".into()),
            ("where", self.one_key(number)),
        ])
    }
}

/// The target is under `limit_ms`, or under three times the machine's own p99 where that is more.
fn p99(of: &str, latency: &Latency, limit_ms: f64, baseline_ms: f64) -> Finding {
    let limit_ms = limit_ms.max((30.0 * baseline_ms).floor() / 10.0);
    Finding::new(figure(format!("p99 {of}"), latency.p99_ms, "ms"), Target::Under(limit_ms)).with([
        figure("p50", latency.p50_ms, "ms"),
        figure("longest", latency.max_ms, "ms"),
        figure("requests", latency.count as f64, ""),
    ])
}

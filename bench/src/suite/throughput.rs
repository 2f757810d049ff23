//! What a hot key, more views and tiny requests do to ingest.

use anyhow::{Context, Result};

use super::finding::figure;
use super::{Finding, Suite, Target, lasting, until};
use crate::{Load, Shape, Workload};

impl Suite<'_> {
    /// In wall time, since the danger is one busy shard beside idle ones.
    pub(super) fn hot_key(&self) -> Result<Vec<Finding>> {
        let compare = |(view, name, events)| {
            let uniform = Workload { skew: 0.0, ..self.workload(view) };
            let (hot, sql) =
                (self.bodies(&Workload { hot: 0.9, ..uniform.clone() })?, uniform.sql());
            let (uniform, load) = (self.bodies(&uniform)?, until(self.events(events)));
            let speed = |label, bodies| -> Result<_> {
                Ok(figure(label, self.ingest(&sql, bodies, &load)?.events_per_second, "events/s"))
            };
            self.median(|| {
                let (hot, uniform) =
                    (speed("one key has 90%", &hot)?, speed("1,000 uniform keys", &uniform)?);
                Ok(Finding::ratio(
                    format!("speed with a hot key, {name} view"),
                    hot,
                    uniform,
                    Target::AtLeast(1.0),
                ))
            })
        };
        let views =
            [(Shape::Domains, "domains", 8_000_000), (Shape::Insights, "insights", 4_000_000)];
        views.into_iter().map(compare).collect()
    }

    pub(super) fn ten_views(&self) -> Result<Vec<Finding>> {
        let workload = Workload { views: 10, ..self.workload(Shape::Counters) };
        let (bodies, load) = (self.bodies(&workload)?, until(self.events(6_000_000)));
        let cost = |label, views| -> Result<_> {
            let report = self.ingest(&workload.sql_of_first(views), &bodies, &load)?;
            let rate =
                report.events_per_cpu_second.context("CPU time is read from Linux's /proc")?;
            Ok(figure(label, 1e9 / rate, "CPU-ns/event"))
        };
        let round = || {
            let (ten, one) = (cost("ten views", 10)?, cost("one view", 1)?);
            Ok(Finding::ratio("cost of ten views", ten, one, Target::Under(3.0)))
        };
        Ok(vec![self.median(round)?])
    }

    pub(super) fn shared_syncs(&self) -> Result<Vec<Finding>> {
        let workload = Workload { batch: 1, lap: 10_000, ..self.workload(Shape::Counters) };
        let bodies = self.bodies(&workload)?;
        let send = |clients| {
            self.ingest(&workload.sql(), &bodies, &Load { clients, ..lasting(self.seconds(3.0)) })
        };
        let round = || {
            let (many, one) = (send(64)?, send(1)?);
            let sharing = figure(
                "requests to a sync, of 64 clients",
                many.events as f64 / many.syncs as f64,
                "",
            );
            let many = figure("64 clients", many.events_per_second, "requests/s");
            let one = figure("one client", one.events_per_second, "requests/s");
            Ok(Finding::ratio("speed of 64 clients", many, one, Target::AtLeast(10.0))
                .with([sharing]))
        };
        Ok(vec![self.median(round)?])
    }
}

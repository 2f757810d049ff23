//! The older design, which keeps its counters in HBase and increments one for each event.
//!
//! The comparison leans its way: it parses nothing, keeps a count where Cougar keeps a count and a
//! sum, and has uniform keys, so that few increments wait for a row's lock.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::finding::figure;
use super::{Finding, Suite, Target, lasting};
use crate::hbase::Table;
use crate::schedule::Schedule;
use crate::{Shape, Workload};

const CONNECTIONS: [usize; 7] = [4, 8, 16, 32, 64, 128, 256];

impl Suite<'_> {
    pub(super) fn puma2(&self) -> Result<Vec<Finding>> {
        let gateway =
            self.harness.hbase.as_deref().context("name a Thrift gateway with --hbase")?;
        let workload = Workload { skew: 0.0, ..self.workload(Shape::Domains) };
        let mut events = workload.events();
        let rows: Vec<String> = (0..self.events(200_000))
            .map(|_| events.draw())
            .map(|event| format!("{}/{}", event.domain, event.millis / 3_600_000))
            .collect();

        let table = Table::reserve(gateway)?;
        table.connect()?.create_counters()?;
        let mut sent = self.warm_up(&table, &rows)?;
        let (mut sweep, mut best) = (Vec::new(), 0.0);
        for connections in CONNECTIONS {
            let (events, seconds) =
                self.increment(&table, &rows, connections, self.seconds(3.0))?;
            sent += events;
            let speed = events as f64 / seconds;
            sweep.push(figure(format!("puma2, {connections} connections"), speed, "events/s"));
            if connections >= 64 && speed < best {
                break;
            }
            best = speed.max(best);
        }
        let counted = table.connect()?.total()?;
        ensure!(counted == sent, "wrong total: HBase counted {counted} of {sent} events");
        drop(table);

        // At full scale this takes in a periodic checkpoint as well as the last one.
        let report =
            self.ingest(&workload.sql(), &self.bodies(&workload)?, &lasting(self.seconds(11.0)))?;
        let cougar = figure("Cougar", report.events_per_second, "events/s");
        let best = figure("puma2 at its best", best, "events/s");
        Ok(vec![
            Finding::ratio("speed against puma2", cougar, best, Target::AtLeast(200.0)).with(sweep),
        ])
    }

    /// The JVMs compile as they run, so this goes on while they gain speed. Gives the events counted.
    fn warm_up(&self, table: &Table, rows: &[String]) -> Result<u64> {
        let (mut sent, mut best) = (0, 0.0);
        for stretch in 1..=20 {
            let (events, seconds) = self.increment(table, rows, 16, self.seconds(5.0))?;
            sent += events;
            let speed = events as f64 / seconds;
            if stretch >= 3 && speed < 1.03 * best {
                break;
            }
            best = speed.max(best);
        }
        Ok(sent)
    }

    /// The events counted, and the seconds that it took.
    fn increment(
        &self,
        table: &Table,
        rows: &[String],
        connections: usize,
        time: Duration,
    ) -> Result<(u64, f64)> {
        self.harness.say(&format!("incrementing on {connections} connections"));
        let client = |_| {
            let mut connection = table.connect()?;
            Ok(move |event| connection.increment(&rows[event as usize % rows.len()]))
        };
        let clients = (0..connections).map(client).collect::<Result<Vec<_>>>()?;
        let began = Instant::now();
        let latency = Schedule::new(None, None, Some(time)).drive(
            &began,
            clients,
            &self.harness.interrupted,
        )?;
        Ok((latency.count, began.elapsed().as_secs_f64()))
    }
}

//! What it costs to load old lines, and to erase a key.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cougar_api::{Backfill, Client};
use cougar_engine::{BackfillRequest, Delivery, Labels};

use super::finding::figure;
use super::growth::send_laps;
use super::{Finding, Suite, Target};
use crate::bodies::Bodies;
use crate::query::Query;
use crate::schedule::join;
use crate::workload::{DAY, epoch_seconds};
use crate::{Shape, Workload, load};

const LAPS: Range<u64> = 0..3;

impl Suite<'_> {
    pub(super) fn backfill(&self) -> Result<Vec<Finding>> {
        let past = self.workload(self.options.view);
        let bodies = self.bodies(&past)?;
        let cost = |label, is_backfill| -> Result<_> {
            let mut session = self.node(&past.sql(), &[])?;
            let before = session.known_usage()?;
            let events = match is_backfill {
                true => self.fill(&session.client, &bodies)?,
                false => send_laps(&mut session, &bodies, LAPS)?,
            };
            session.settle()?;
            let cpu_seconds = session.known_usage()?.cpu_seconds_since(before);
            let total = session.query(session.definitions.first_view(), &Query::from([]))?;
            ensure!(total["rows"][0]["n"] == events, "wrong total after {label}");
            Ok(figure(label, 1e9 * cpu_seconds.max(0.001) / events as f64, "CPU-ns/event"))
        };
        let cpu = self.median(|| {
            let (filled, sent) = (cost("a backfill", true)?, cost("ingest", false)?);
            Ok(Finding::ratio("cost of a backfill", filled, sent, Target::Under(1.2)))
        })?;

        let live = Workload { delay: DAY, ..past.clone() };
        let live_bodies = self.bodies(&live)?;
        let (half, full) = self.half_load(&live, &live_bodies, 10.0)?;
        let p99 = |label, has_backfill: bool| -> Result<_> {
            let mut session = self.node(&live.sql(), &[])?;
            let (client, goes_on) = (session.client.clone(), AtomicBool::new(has_backfill));
            let fill = || {
                while goes_on.load(Relaxed) {
                    self.fill(&client, &bodies)?;
                }
                anyhow::Ok(())
            };
            let report = std::thread::scope(|scope| {
                let filling = scope.spawn(fill);
                let report = load::send(&mut session, &live_bodies, &half, None);
                goes_on.store(false, Relaxed);
                join(filling).and(report)
            })?;
            Ok(figure(label, report.acknowledgement.p99_ms, "ms"))
        };
        let latency = self.median(|| {
            let (during, usual) = (p99("during backfills", true)?, p99("usual", false)?);
            Ok(Finding::ratio("p99 acknowledgement", during, usual, Target::Under(2.0)))
        })?;
        Ok(vec![cpu, latency.with([full])])
    }

    /// Replaces the calendar's first day, a body at a time as `cougar backfill` does. Returns the events.
    fn fill(&self, client: &Client, bodies: &Bodies) -> Result<u64> {
        let [from, to] = [0, DAY.as_secs() / 60].map(|minute| epoch_seconds(minute).to_string());
        let asked = BackfillRequest { stream: "events".into(), from, to, views: Vec::new() };
        let (backfill, mut scratch) = (Backfill::begin(client, &asked)?, Vec::new());
        for request in 0..LAPS.end * bodies.requests() {
            self.harness.proceed()?;
            backfill.add(
                bodies.get(request, &mut scratch)?.0,
                &Delivery::AtLeastOnce,
                &Labels::new(),
            )?;
        }
        Ok(backfill.commit()?.accepted)
    }

    /// Each lap is an hour of its own, with a group for most of a million users.
    pub(super) fn delete(&self) -> Result<Vec<Finding>> {
        const HOURS: u64 = 12;
        let (span, users) = (Duration::from_secs(3_600), self.events(1_000_000) as u32);
        let workload = Workload { span, users, ..self.workload(Shape::Wide) };
        let session = self.holding(&workload, &self.bodies(&workload)?, 0..HOURS)?;
        let first_row = |query: Query| -> Result<_> {
            Ok(session.query(session.definitions.first_view(), &query)?["rows"][0].take())
        };
        let busiest = [("by", "user_id"), ("order", "-n"), ("limit", "1")];
        let busiest = first_row(Query::from(busiest.map(|(name, value)| (name, value.into()))))?;
        let (user, events) =
            busiest["user_id"].as_str().zip(busiest["n"].as_u64()).context("the view is empty")?;
        let (condition, began) = (format!("user_id = '{user}'"), Instant::now());
        session.client.sql(&format!("DELETE FROM events WHERE {condition}"))?;
        let left = first_row(Query::from([("where", condition)]))?;
        let elapsed_ms = 1e3 * began.elapsed().as_secs_f64();
        let total = first_row(Query::from([]))?;
        ensure!(
            left["n"] == 0 && total["n"] == session.sent.accepted - events,
            "wrong totals after the DELETE: {left} for the key, {total} in all"
        );
        let groups = (HOURS * workload.distinct_users(workload.lap) as u64) as f64;
        let result = figure("a DELETE and the query that shows it", elapsed_ms, "ms");
        Ok(vec![Finding::new(result, Target::Under(1_000.0)).with([figure("groups", groups, "")])])
    }
}

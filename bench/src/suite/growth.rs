//! What a query and ingest cost once ten times as much is stored.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::finding::figure;
use super::{Finding, Suite, Target, until};
use crate::bodies::Bodies;
use crate::session::Session;
use crate::{Load, Shape, Workload, load};

const TARGET: Target = Target::Under(1.5);

impl Suite<'_> {
    /// Two nodes hold the same last 30 days, and one the 270 before them too.
    pub(super) fn history(&self) -> Result<Vec<Finding>> {
        let workload = self.days(self.events(3_000_000));
        let bodies = self.bodies(&workload)?;
        let short = self.holding(&workload, &bodies, 270..300)?;
        let long = self.holding(&workload, &bodies, 0..300)?;
        let ask = |session: &Session, number| {
            session.query(session.definitions.first_view(), &workload.month_of_one_key(number, 270))
        };
        let queries = self.events(5_000).max(20);
        let cost = |label, session: &Session| -> Result<_> {
            self.harness.say(&format!("querying {label}"));
            let before = session.known_usage()?;
            (0..queries).try_for_each(|number| {
                self.harness.proceed().and(ask(session, number).map(drop))
            })?;
            let cpu_seconds = session.known_usage()?.cpu_seconds_since(before);
            Ok(figure(label, 1e6 * cpu_seconds / queries as f64, "CPU-µs/query"))
        };
        let finding = self.median(|| {
            let (long, short) = (cost("300 days", &long)?, cost("30 days", &short)?);
            Ok(Finding::ratio("cost of a query on ten times the history", long, short, TARGET))
        })?;
        // An event from the day before may be dated just inside the first day.
        let last_day = |session| {
            ask(session, 0)
                .map(|reply| reply["rows"].as_array().and_then(|rows| rows.last().cloned()))
        };
        ensure!(last_day(&short)? == last_day(&long)?, "the two nodes answer differently");
        short.finish().and(long.finish())?;
        Ok(vec![finding])
    }

    /// Each lap is an hour of its own, so each adds as many groups. The merges that follow count too.
    pub(super) fn stored_groups(&self) -> Result<Vec<Finding>> {
        let (span, users) = (Duration::from_secs(3_600), self.events(1_000_000) as u32);
        let workload = Workload { span, users, ..self.workload(Shape::Wide) };
        let bodies = self.bodies(&workload)?;
        let cost = |label, stored_laps| -> Result<_> {
            let mut session = self.holding(&workload, &bodies, stored_laps)?;
            let before = session.known_usage()?;
            let events = send_laps(&mut session, &bodies, 10..14)?;
            let cpu_seconds = session.known_usage()?.cpu_seconds_since(before);
            session.finish()?;
            Ok(figure(label, 1e9 * cpu_seconds / events as f64, "CPU-ns/event"))
        };
        let (many, few) = (cost("ten hours stored", 0..10)?, cost("one hour stored", 9..10)?);
        let groups = figure("groups in an hour", workload.distinct_users(workload.lap) as f64, "");
        Ok(vec![
            Finding::ratio("cost of ingest with ten times the groups", many, few, TARGET)
                .with([groups]),
        ])
    }

    pub(super) fn holding(
        &self,
        workload: &Workload,
        bodies: &Bodies,
        laps: std::ops::Range<u64>,
    ) -> Result<Session<'_>> {
        let mut session = self.node(&workload.sql(), &[])?;
        send_laps(&mut session, bodies, laps).map(|_| session)
    }
}

/// Returns the number of events, once the node has stored them and gone quiet.
pub(super) fn send_laps(
    session: &mut Session,
    bodies: &Bodies,
    laps: std::ops::Range<u64>,
) -> Result<u64> {
    let first_request = laps.start * bodies.requests();
    let load = Load { first_request, ..until((laps.end - laps.start) * bodies.lines()) };
    let report = load::send(session, bodies, &load, None)?;
    session.settle().map(|()| report.events)
}

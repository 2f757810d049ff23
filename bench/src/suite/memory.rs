//! What a group takes, and what a node takes that has nothing to do. Both go by resident memory.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::finding::figure;
use super::{Finding, Suite, Target, until};
use crate::{Load, Shape, Workload, load};

const USER_ID_BYTES: f64 = 11.0;

impl Suite<'_> {
    /// Tables grow by doubling, so the cost is read at five sizes across a doubling, and the worst counts.
    pub(super) fn memory(&self) -> Result<Vec<Finding>> {
        let steps = [5, 6, 7, 8, 9].map(|fifths| self.events(fifths * 400_000));
        let workload =
            Workload { users: u32::MAX, lap: steps[4], batch: 1_000, ..self.workload(Shape::Wide) };
        let flags = [("--memory", "16GiB"), ("--checkpoint-every", "1d")];
        let mut session = self.node(&workload.sql(), &flags)?;
        let unsaved = |events| Load { clients: 2, leave_unsaved: true, ..until(events) };

        // Buffers and threads that any ingest needs are not the groups' cost.
        let one_user = Workload { users: 1, lap: self.events(100_000), ..workload.clone() };
        load::send(&mut session, &self.bodies(&one_user)?, &unsaved(one_user.lap), None)?;
        session.settle()?;
        let (before, bodies) = (session.known_usage()?.resident_bytes, self.bodies(&workload)?);
        let (mut first_request, mut figures) = (0, Vec::new());
        for events in steps {
            let Some(more @ 1..) = events.checked_sub(bodies.lines_before(first_request)) else {
                continue;
            };
            let report =
                load::send(&mut session, &bodies, &Load { first_request, ..unsaved(more) }, None)?;
            ensure!(report.checkpoints == 0, "a checkpoint emptied the tables; lower --scale");
            first_request += report.acknowledgement.count;
            session.settle()?;
            let groups = workload.distinct_users(bodies.lines_before(first_request)) as f64;
            let grown = session.known_usage()?.resident_bytes.saturating_sub(before) as f64;
            let label = format!("at {} groups", crate::short(groups));
            figures.push(figure(label, grown / groups - USER_ID_BYTES, "bytes"));
        }
        session.finish()?;
        let worst = figures.iter().map(|figure| figure.value).fold(f64::MIN, f64::max);
        let result = figure("a count-and-sum group, beyond its key", worst, "bytes");
        Ok(vec![Finding::new(result, Target::Under(64.0)).with(figures)])
    }

    /// A node with ten views that has taken one request, for longer than its checkpoint interval.
    pub(super) fn idle(&self) -> Result<Vec<Finding>> {
        let workload = Workload { views: 10, lap: 1_000, ..self.workload(Shape::Insights) };
        let mut session = self.node(&workload.sql(), &[])?;
        load::send(&mut session, &self.bodies(&workload)?, &until(workload.lap), None)?;
        self.harness.say("leaving the node alone");
        let (before, began) = (session.known_usage()?, Instant::now());
        self.harness.sleep(self.seconds(12.0))?;
        let after = session.known_usage()?;
        let percent =
            100.0 * (after.cpu_seconds - before.cpu_seconds) / began.elapsed().as_secs_f64();
        session.finish()?;
        let mebibytes = after.resident_bytes as f64 / f64::from(1 << 20);
        Ok(vec![
            Finding::new(figure("resident memory", mebibytes, "MiB"), Target::Under(30.0)),
            Finding::new(figure("CPU time", percent, "% of a core"), Target::Under(1.0)),
        ])
    }
}

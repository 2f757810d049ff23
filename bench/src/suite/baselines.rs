//! What the machine itself gives during a run: a sync with no Cougar in it, and a request that does
//! no work. They tell a slow disk or a busy host from a slow node.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use cougar_api::Client;

use super::Figure;
use super::finding::figure;
use crate::Harness;
use crate::schedule::{Schedule, join};

const PER_SECOND: f64 = 50.0;
/// So that a slow call does not hold up the next.
const CLIENTS: usize = 8;
const PAGE: [u8; 4_096] = [1; 4_096];

pub(super) struct Baselines {
    /// The p99 of appending a page to a file on the node's disk, and syncing it.
    pub sync_ms: f64,
    /// The p99 of `/healthz`.
    pub health_ms: f64,
}

impl Baselines {
    /// Measures both for the first `duration` of `work`.
    pub fn during<T>(
        harness: &Harness,
        node: Client,
        duration: Option<Duration>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Self)> {
        let folder = harness.temporary_folder()?;
        let appender = |number: usize| {
            let mut file = File::create(folder.path().join(number.to_string()))?;
            Ok(move |_| Ok(file.write_all(&PAGE).and_then(|()| file.sync_data())?))
        };
        let appenders = (0..CLIENTS).map(appender).collect::<Result<Vec<_>>>()?;
        let [syncs, checks] = [(); 2].map(|()| Schedule::new(Some(PER_SECOND), None, duration));
        let (began, interrupted) = (Instant::now(), &harness.interrupted);
        let check = |_| Ok(node.alive()?);
        std::thread::scope(|scope| {
            let sync = scope.spawn(|| syncs.drive(&began, appenders, interrupted));
            let health = scope.spawn(|| checks.drive(&began, [check; CLIENTS], interrupted));
            let outcome = work();
            for schedule in [&syncs, &checks] {
                schedule.end_at(began.elapsed());
            }
            Ok((outcome?, Self { sync_ms: join(sync)?.p99_ms, health_ms: join(health)?.p99_ms }))
        })
    }

    pub fn figures(&self) -> [Figure; 2] {
        [
            figure("p99 of a bare sync", self.sync_ms, "ms"),
            figure("p99 of /healthz", self.health_ms, "ms"),
        ]
    }
}

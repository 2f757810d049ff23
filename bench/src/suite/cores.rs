//! The engine in this process, with its synced log and without HTTP, held to one core and to two.

use std::time::Instant;

use anyhow::{Result, ensure};
use cougar_aggregator::query::Parameters;
use cougar_engine::{Config, Delivery, ErrorKind, Node, Service};
use parking_lot::Mutex;

use super::finding::figure;
use super::{Finding, Suite, Target};
use crate::bodies::{Bodies, Totals};
use crate::definitions::Definitions;
use crate::harness::NAP;
use crate::schedule::{Schedule, join};

/// Enough that some decode while others wait for a sync.
const CLIENTS: usize = 8;

impl Suite<'_> {
    pub(super) fn cores(&self) -> Result<Vec<Finding>> {
        let cpus = affinity::allowed()?;
        ensure!(cpus.len() >= 2, "this process may use only one core");
        let core_of = |cpu: usize| {
            std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))
                .ok()
        };
        let apart = cpus[1..]
            .iter()
            .find(|cpu| core_of(**cpu).is_none() || core_of(**cpu) != core_of(cpus[0]));
        let (second, label) =
            apart.map_or((cpus[1], "two hardware threads of one core"), |cpu| (*cpu, "two cores"));

        let workload = self.workload(self.options.view);
        let (bodies, definitions) = (self.bodies(&workload)?, Definitions::parse(&workload.sql())?);
        let speed = |label: &str, cpus: &[usize]| -> Result<_> {
            self.harness.say(&format!("sending on {label}"));
            // Threads inherit their starter's cores, and the node's default shards follow from them.
            let pinned =
                || affinity::pin(cpus).and_then(|()| self.engine_speed(&definitions, &bodies));
            Ok(figure(label, std::thread::scope(|scope| join(scope.spawn(pinned)))?, "events/s"))
        };
        let round = || {
            let (two, one) = (speed(label, &[cpus[0], second])?, speed("one core", &cpus[..1])?);
            Ok(Finding::ratio("speed on two cores", two, one, Target::AtLeast(1.7)))
        };
        Ok(vec![self.median(round)?])
    }

    fn engine_speed(&self, definitions: &Definitions, bodies: &Bodies) -> Result<f64> {
        let folder = self.harness.temporary_folder()?;
        let (node, sent) =
            (&Node::open(Config::new(folder.path()))?, &Mutex::new(Totals::default()));
        node.sql(&definitions.sql, false)?;
        let client = |_| {
            let mut scratch = Vec::new();
            move |request| {
                let (body, totals) = bodies.get(request, &mut scratch)?;
                while let Err(error) =
                    node.ingest(&definitions.stream().name, body, Delivery::AtLeastOnce)
                {
                    ensure!(error.kind == ErrorKind::Unavailable, error);
                    self.harness.sleep(NAP)?;
                }
                *sent.lock() += totals;
                Ok(())
            }
        };
        let schedule = Schedule::new(None, Some(bodies.requests_for(self.events(8_000_000))), None);
        let began = Instant::now();
        schedule.drive(&began, (0..CLIENTS).map(client), &self.harness.interrupted)?;
        node.checkpoint()?;
        let (seconds, sent) = (began.elapsed().as_secs_f64(), *sent.lock());
        definitions.check(sent, |view, select| {
            Ok(serde_json::to_value(node.query(view, &Parameters::parse([("select", select)])?)?)?)
        })?;
        Ok(sent.accepted as f64 / seconds)
    }
}

#[cfg(target_os = "linux")]
mod affinity {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    pub fn allowed() -> anyhow::Result<Vec<usize>> {
        let set = sched_getaffinity(None)?;
        Ok((0..CpuSet::MAX_CPU).filter(|cpu| set.is_set(*cpu)).collect())
    }

    /// Holds the calling thread to `cpus`.
    pub fn pin(cpus: &[usize]) -> anyhow::Result<()> {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|cpu| set.set(*cpu));
        Ok(sched_setaffinity(None, &set)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    pub fn allowed() -> anyhow::Result<Vec<usize>> {
        anyhow::bail!("only Linux can hold threads to cores")
    }

    pub fn pin(_: &[usize]) -> anyhow::Result<()> {
        allowed().map(drop)
    }
}

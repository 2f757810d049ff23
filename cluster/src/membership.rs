//! Being in the consumer group, which deals out the partitions, and self-fencing.
//!
//! The group knows only who reaches Kafka. It would leave partitions with a node that no other can find,
//! or that cannot open or save them. So a node that alone cannot reach ZooKeeper or HBase leaves the group
//! until it can. When a service is down for all, a move would not help.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_engine::{Error, Service};
use parking_lot::Mutex;

use crate::kafka::{Assignment, follow_group};
use crate::partitions::{Partitions, Resources};
use crate::peers::{self, Peers};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// After an outage, nodes do not all find a service again at the same moment.
const FENCE_AFTER: Duration = Duration::from_secs(6);
/// How long a node waits for partitions to find owners, before it is ready or gone regardless.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Membership {
    /// The cluster's name, which is also the group's.
    pub name: String,
    partitions: Arc<Partitions>,
    peers: Arc<Peers>,
    /// Why it has fenced itself.
    fenced: Mutex<Option<String>>,
    /// Why it could not stay in the group, until it is in it again.
    group_problem: Mutex<Option<String>>,
    is_leaving: AtomicBool,
}

impl Membership {
    pub fn new(name: String, partitions: Arc<Partitions>, peers: Arc<Peers>) -> Self {
        let (fenced, group_problem, is_leaving) = Default::default();
        Self { name, partitions, peers, fenced, group_problem, is_leaving }
    }

    pub fn stay_in_group(&self) {
        let Resources { tasks, topic, .. } = &self.partitions.resources;
        let is_member = || tasks.is_running() && !self.is_leaving.load(Relaxed);
        let stays = || is_member() && self.fenced().is_none();
        let assign = |assignment| {
            *self.group_problem.lock() = None;
            self.partitions.assign(assignment);
        };
        while is_member() {
            if self.fenced().is_some() {
                std::thread::sleep(CHECK_EVERY);
            } else if let Err(error) = follow_group(topic, &self.name, stays, assign) {
                if self.group_problem.lock().replace(error.message.clone()).is_none() {
                    tracing::warn!(%error, "joining the consumer group again");
                }
                std::thread::sleep(CHECK_EVERY);
            }
            self.partitions.assign(Assignment::Lost(self.partitions.numbers().collect()));
        }
    }

    pub fn await_owners(&self) {
        let directory = &self.partitions.resources.directory;
        if !self.wait_until(|| self.partitions.numbers().all(|it| directory.owner(it).is_some())) {
            tracing::warn!("some partitions have no owner yet; `cougar status` shows which");
        }
    }

    pub fn leave(&self) {
        let directory = &self.partitions.resources.directory;
        directory.change_own(|own| own.leaving = true);
        self.is_leaving.store(true, Relaxed);
        let is_alone = || directory.nodes().iter().all(|node| node.leaving);
        let is_taken = |it| directory.owner(it).is_some_and(|(url, _)| url != directory.url);
        let own = Vec::from_iter(self.partitions.all().iter().map(|open| open.partition));
        if !self.wait_until(|| is_alone() || own.iter().copied().all(is_taken)) {
            tracing::warn!("leaving before other nodes have taken all of this one's partitions");
        }
    }

    pub fn group_problem(&self) -> Option<String> {
        self.group_problem.lock().clone()
    }

    pub fn fenced(&self) -> Option<String> {
        self.fenced.lock().clone()
    }

    pub fn fence_when_alone(&self) {
        let Resources { tasks, directory, .. } = &self.partitions.resources;
        let (mut alone_since, mut seen) = (None::<Instant>, 0);
        while tasks.is_running() {
            directory.changed.wait(&mut seen, CHECK_EVERY);
            let is_fenced = self.fenced().is_some();
            // In this order, so that a service that comes back in between is not held against this node.
            let is_alone = !is_fenced && self.has_trouble() && self.knows_a_fit_node();
            let fault = (is_fenced || is_alone).then(|| self.reach_services().err()).flatten();
            let Some(fault) = fault else {
                alone_since = None;
                if self.fenced.lock().take().is_some() {
                    tracing::info!("taking a share of the partitions again");
                }
                continue;
            };
            if !is_fenced && alone_since.get_or_insert_with(Instant::now).elapsed() >= FENCE_AFTER {
                let problem = format!("this node has left its partitions to the others: {fault}");
                tracing::warn!("{problem}");
                *self.fenced.lock() = Some(problem);
            }
        }
    }

    /// Whether this node could take more partitions.
    pub fn is_fit(&self) -> bool {
        let is_in_group = self.fenced().is_none() && !self.is_leaving.load(Relaxed);
        is_in_group && self.partitions.kafka_problem().is_none() && self.reach_services().is_ok()
    }

    /// Calls no service, so a healthy cluster pays nothing for the watch.
    fn has_trouble(&self) -> bool {
        let mut slots = self.partitions.numbers().map(|partition| self.partitions.slot(partition));
        self.partitions.resources.directory.problem().is_some()
            || slots.any(|slot| slot.open.is_none() && slot.problem.is_some())
            || self.partitions.all().iter().any(|open| open.node.status().store.error.is_some())
    }

    fn knows_a_fit_node(&self) -> bool {
        // A few will do, however many there are.
        let asked = fastrand::choose_multiple(self.peers.addresses(), 3);
        self.peers.ask::<bool>(asked, peers::FIT).into_values().any(|is_fit| is_fit == Ok(true))
    }

    fn reach_services(&self) -> Result<(), Error> {
        let Resources { directory, stores, .. } = &self.partitions.resources;
        directory.latest_catalog()?;
        Ok(stores[0].manifest().map(drop).map_err(cougar_checkpoint::Error::from)?)
    }

    fn wait_until(&self, holds: impl Fn() -> bool) -> bool {
        let (began, mut seen) = (Instant::now(), 0);
        while !holds() && began.elapsed() < SETTLE_TIMEOUT {
            self.partitions.resources.directory.changed.wait(&mut seen, Duration::from_millis(500));
        }
        holds()
    }
}

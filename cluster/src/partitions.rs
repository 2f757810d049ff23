//! This node's partitions. Each that is, or lately was, its own has a thread that opens and serves it.
//!
//! A partition that the group takes away is still served, until its next owner has fenced this node or
//! listed itself. That leaves almost no gap, and is safe because both deduplicate the same log alike.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::memory::Pool;
use cougar_checkpoint::store::Store;
use cougar_engine::{Config, Error, Node, Parts, Service, SharedBudget, StoredFormats, Tasks};
use cougar_ingest::log::Log;
use parking_lot::Mutex;
use rdkafka::Offset;

use crate::directory::Directory;
use crate::kafka::{Assignment, KafkaLog, LogTopic};
use crate::leases::Leases;
use crate::peers::Peers;
use crate::shuffle::RulePeers;
use crate::topics::{Share, Topics};
use crate::totals::Totals;
use crate::unavailable;

const WATCH_KAFKA_EVERY: Duration = Duration::from_secs(1);
const TEND_EVERY: Duration = Duration::from_millis(500);
/// Before opening a partition again with no new word from the group. A node that wakes from a pause
/// needs a moment to hear that it has been replaced, and should not fence its successor meanwhile.
const REOPEN_AFTER: Duration = Duration::from_secs(2);

const MISFIT_REMEDY: &str = "to go on from the checkpoints alone, stop every node and start them \
                             with a new name after the / in --zookeeper";

/// All that a partition is opened with.
pub struct Resources {
    pub tasks: Arc<Tasks>,
    pub directory: Arc<Directory>,
    pub peers: Arc<Peers>,
    pub topic: Arc<LogTopic>,
    /// By partition.
    pub stores: Vec<Arc<dyn Store>>,
    /// For one partition.
    pub config: Config,
    pub rules_bytes: u64,
    pub requests: Pool,
    pub shared: SharedBudget,
}

pub struct Partitions {
    pub resources: Resources,
    slots: Vec<Mutex<Slot>>,
    /// Why Kafka did not answer when it was last asked.
    kafka_problem: Mutex<Option<String>>,
}

#[derive(Clone, Default)]
pub struct Slot {
    /// When the group last gave this node the partition, unless it has taken it away since.
    pub assigned: Option<Instant>,
    pub open: Option<Arc<OpenPartition>>,
    pub problem: Option<String>,
    has_thread: bool,
    /// From the earlier times that it was open here.
    earlier: Totals,
}

pub struct OpenPartition {
    pub partition: u32,
    pub node: Arc<Node>,
    log: Arc<KafkaLog>,
    peers: Arc<RulePeers>,
    /// The log's end at the last catching up. Pieces of an unfinished record may lie just before it.
    read_to: AtomicU64,
}

impl Slot {
    fn totals(&self) -> Totals {
        self.open.as_ref().map_or(self.earlier, |open| self.earlier.plus(open.node.status()))
    }

    fn close(&mut self) {
        (self.earlier, self.open) = (self.totals(), None);
    }
}

impl OpenPartition {
    fn new(resources: &Resources, partition: u32) -> Result<Self, Error> {
        let Resources { directory, topic, stores, .. } = resources;
        let log = Arc::new(KafkaLog::open(topic, partition)?);
        let leases = Leases::new(directory.clone());
        let peers = Arc::new(RulePeers::new(
            leases,
            resources.peers.clone(),
            partition,
            topic.clone(),
            stores.clone(),
        ));
        let mut parts = Parts::new(log.clone(), stores[partition as usize].clone());
        parts.requests = Some(resources.requests.clone());
        parts.shared = Some(resources.shared.for_partition(partition));
        parts.misfit_remedy = Some(MISFIT_REMEDY.into());
        parts.uptime = Some(cougar_engine::system_uptime());
        parts.peers = Some(peers.clone());
        parts.rules_bytes = usize::try_from(resources.rules_bytes).ok();
        parts.tables = directory.catalog().rows().clone();
        let directory = directory.clone();
        parts.formats = StoredFormats::new(move |format| directory.all_read(format));
        let read_to = log.end().into();
        let node = Arc::new(Node::assemble(resources.config.clone(), parts)?);
        Ok(Self { partition, node, log, peers, read_to })
    }

    fn is_sound(&self) -> bool {
        self.node.failure().is_none()
    }

    /// Up to the log's end as it was last seen. A failure shows in [`is_sound`](Self::is_sound).
    fn catch_up(&self) {
        let end = self.log.end();
        if self.read_to.load(Relaxed) < end && self.node.catch_up().is_ok() {
            self.read_to.fetch_max(end, Relaxed);
        }
    }

    /// Kafka records that have yet to be applied.
    pub fn lag(&self) -> u64 {
        self.log.end().saturating_sub(self.read_to.load(Relaxed).max(self.node.progress().applied))
    }
}

impl Partitions {
    pub fn new(resources: Resources) -> Self {
        let slots = resources.stores.iter().map(|_| Mutex::default()).collect();
        Self { resources, slots, kafka_problem: Mutex::default() }
    }

    /// Of the whole cluster.
    pub fn numbers(&self) -> Range<u32> {
        0..self.slots.len() as u32
    }

    pub fn slot(&self, partition: u32) -> Slot {
        self.slots.get(partition as usize).map(|slot| slot.lock().clone()).unwrap_or_default()
    }

    /// The partition, if it is open and sound here.
    pub fn get(&self, partition: u32) -> Option<Arc<OpenPartition>> {
        self.slot(partition).open.filter(|open| open.is_sound())
    }

    pub fn all(&self) -> Vec<Arc<OpenPartition>> {
        self.numbers().filter_map(|partition| self.get(partition)).collect()
    }

    /// By partition. Each is read under its slot's lock, or closing it could keep less than was shown.
    pub fn totals(&self) -> impl Iterator<Item = Totals> {
        self.slots.iter().map(|slot| slot.lock().totals())
    }

    pub fn kafka_problem(&self) -> Option<String> {
        self.kafka_problem.lock().clone()
    }

    /// Applies whatever any node has acknowledged for these partitions. Nothing stops a former owner
    /// from appending, so only Kafka can tell. A partition that fails at it is no longer sound.
    pub fn catch_up(&self, partitions: &[u32]) -> Result<(), Error> {
        // Asking would only add a time-out to every answer.
        self.kafka_problem().map_or(Ok(()), |problem| Err(unavailable(problem)))?;
        let open = Vec::from_iter(partitions.iter().filter_map(|partition| self.get(*partition)));
        self.resources
            .topic
            .refresh(&Vec::from_iter(open.iter().map(|it| &*it.log)), Offset::End)?;
        open.iter().for_each(|open| open.catch_up());
        Ok(())
    }

    /// Finds what former owners have appended to idle partitions, and whether Kafka is there at all.
    pub fn watch_kafka(&self) {
        let (Resources { tasks, directory, topic, .. }, mut seen) = (&self.resources, 0);
        while tasks.is_running() {
            let open = self.all();
            let logs = Vec::from_iter(open.iter().map(|open| &*open.log));
            let refresh = |at| topic.refresh(&logs, at);
            let refreshed = match logs[..] {
                [] => topic.kafka.partitions(&topic.name).map(drop),
                _ => refresh(Offset::End).and_then(|()| refresh(Offset::Beginning)),
            };
            drop(open);
            let problem = refreshed.err().map(|error| error.message);
            match (std::mem::replace(&mut *self.kafka_problem.lock(), problem.clone()), problem) {
                (None, Some(problem)) => tracing::warn!(problem, "cannot reach Kafka"),
                (Some(_), None) => tracing::info!("Kafka is back"),
                _ => {}
            }
            directory.changed.wait(&mut seen, WATCH_KAFKA_EVERY);
        }
    }

    pub fn assign(self: &Arc<Self>, assignment: Assignment) {
        let (partitions, assigned) = match assignment {
            Assignment::Gained(partitions) => (partitions, Some(Instant::now())),
            Assignment::Lost(partitions) => (partitions, None),
        };
        // Partitions that someone has added to the topic stay unused.
        for partition in partitions.into_iter().filter(|it| self.numbers().contains(it)) {
            let mut slot = self.slots[partition as usize].lock();
            slot.assigned = assigned;
            if assigned.is_some() && !slot.has_thread {
                let partitions = self.clone();
                let started =
                    self.resources.tasks.spawn("partition", move || partitions.keep(partition));
                slot.has_thread = started.is_ok();
                slot.problem = started.err().map(|error| error.message);
            }
        }
        self.resources.directory.changed.notify();
    }

    /// Opens the partition, and again after a failure, for as long as it is assigned to this node.
    fn keep(&self, partition: u32) {
        let (slot, mut seen) = (&self.slots[partition as usize], 0);
        let mut ended = None::<Instant>;
        while self.resources.tasks.is_running() {
            let mut locked = slot.lock();
            let Some(assigned) = locked.assigned else {
                (locked.has_thread, locked.problem) = (false, None);
                return;
            };
            drop(locked);
            if ended.is_some_and(|ended| ended > assigned && ended.elapsed() < REOPEN_AFTER) {
                self.resources.directory.changed.wait(&mut seen, TEND_EVERY);
                continue;
            }
            let began = Instant::now();
            match OpenPartition::new(&self.resources, partition) {
                Ok(open) => self.serve(&Arc::new(open), began),
                Err(error) => self.note(partition, Some(error.message)),
            }
            ended = Some(Instant::now());
        }
    }

    /// Returns when the partition has failed or moved on, or the node is stopping.
    fn serve(&self, open: &Arc<OpenPartition>, began: Instant) {
        let (partition, epoch) = (open.partition, open.node.progress().epoch);
        let (slot, mut seen) = (&self.slots[partition as usize], 0);
        slot.lock().open = Some(open.clone());
        self.resources.directory.change_own(|own| own.epochs.extend([(partition, epoch)]));
        tracing::info!(
            partition,
            epoch,
            ms = began.elapsed().as_millis() as u64,
            "took a partition"
        );

        let share = Share { index: partition, of: self.numbers().end };
        let mut topics = Topics::new(self.resources.topic.kafka.clone(), open.node.clone(), share);
        let mut was_assigned = true;
        let has_successor =
            || self.resources.directory.owner(partition).is_some_and(|(_, it)| it > epoch);
        while self.resources.tasks.is_running() && open.is_sound() && !has_successor() {
            let is_assigned = slot.lock().assigned.is_some();
            if is_assigned != std::mem::replace(&mut was_assigned, is_assigned) {
                topics.stop();
                // It shortens a successor's replay, and finds out whether there has been one.
                let _ = open.node.checkpoint();
            }
            open.catch_up();
            let mut problem = None;
            if is_assigned {
                problem = self.align_catalog(open).err().map(|error| error.message);
                topics.tend();
            }
            if open.is_sound() {
                self.note(partition, problem.or_else(|| topics.problem()));
            }
            self.resources.directory.changed.wait(&mut seen, TEND_EVERY);
        }

        slot.lock().close();
        open.peers.leases.close();
        self.resources.directory.change_own(|own| own.epochs.retain(|each, _| *each != partition));
        match open.node.failure().filter(|_| slot.lock().assigned.is_some()) {
            Some(failure) => self.note(partition, Some(failure.message)),
            None => tracing::info!(partition, epoch, "gave up a partition"),
        }
    }

    fn align_catalog(&self, open: &OpenPartition) -> Result<(), Error> {
        let (own, known) = (open.node.catalog(), self.resources.directory.catalog());
        if own.version() <= known.version() {
            return open.node.install(&known);
        }
        // The watch is late, or ZooKeeper has lost a change that the partition has kept.
        self.resources.directory.change_catalog(|stored| {
            Ok((std::cmp::max_by_key(stored, &own, |it| Catalog::version(it)).clone(), ()))
        })
    }

    fn note(&self, partition: u32, problem: Option<String>) {
        let mut slot = self.slots[partition as usize].lock();
        if let (Some(problem), None) = (&problem, &slot.problem) {
            tracing::warn!(partition, problem, "a partition is in trouble");
        }
        slot.problem = problem;
    }
}

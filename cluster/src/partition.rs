//! One thread for each partition that is, or lately was, this node's: it opens it and keeps it current.
//!
//! A partition that the group takes away is still served, until its next owner has fenced this node or
//! listed itself. That leaves almost no gap, and is safe because both judge the same log alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_engine::{Error, Node, Parts, Service};
use cougar_ingest::log::Log;

use crate::kafka::{Assignment, KafkaLog};
use crate::rules::RulePeers;
use crate::shared::Shared;
use crate::topics::{Share, Topics};

const TEND_EVERY: Duration = Duration::from_millis(500);
/// Before opening a partition again with no new word from the group. A node that wakes from a pause
/// needs a moment to hear that it has been replaced, and should not fence its successor meanwhile.
const REOPEN_AFTER: Duration = Duration::from_secs(2);

const MISFIT_REMEDY: &str = "to go on from the checkpoints alone, stop every node and start them \
                             with a new name after the / in --zookeeper";

#[derive(Default)]
pub struct Slot {
    /// When the group last gave this node the partition, unless it has taken it away since.
    pub assigned: Option<Instant>,
    pub held: Option<Arc<Held>>,
    pub problem: Option<String>,
    has_keeper: bool,
}

impl Slot {
    pub fn cannot_open(&self) -> bool {
        self.held.is_none() && self.problem.is_some()
    }
}

/// An open partition.
pub struct Held {
    pub partition: u32,
    pub node: Arc<Node>,
    pub log: Arc<KafkaLog>,
    peers: Arc<RulePeers>,
    /// The log's end at the last catching up. Pieces of an unfinished record may lie just before it.
    read_to: AtomicU64,
}

impl Held {
    fn open(shared: &Arc<Shared>, partition: u32) -> Result<Self, Error> {
        let log = shared.open_log(partition)?;
        let mut parts = Parts::new(log.clone(), shared.stores[partition as usize].clone());
        parts.requests = Some(shared.requests.clone());
        parts.misfit_remedy = Some(MISFIT_REMEDY.into());
        let peers = Arc::new(RulePeers::new(shared, partition));
        parts.peers = Some(peers.clone());
        // A rule sees the events of every partition, and few partitions have rules.
        let rules_bytes =
            (shared.config.memory_bytes / 32).max(shared.partition_config.memory_bytes / 8);
        parts.rules_bytes = usize::try_from(rules_bytes).ok();
        let read_to = log.end().into();
        let node = Arc::new(Node::assemble(shared.partition_config.clone(), parts)?);
        Ok(Self { partition, node, log, peers, read_to })
    }

    pub fn is_sound(&self) -> bool {
        self.node.failure().is_none()
    }

    /// Up to the log's end as it was last seen. A failure shows in [`is_sound`](Self::is_sound).
    pub fn catch_up(&self) {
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

impl Shared {
    pub fn assign(self: &Arc<Self>, assignment: Assignment) {
        let (partitions, assigned) = match assignment {
            Assignment::Gained(partitions) => (partitions, Some(Instant::now())),
            Assignment::Lost(partitions) => (partitions, None),
        };
        // Partitions that someone has added to the topic stay unused.
        for partition in partitions.into_iter().filter(|it| self.partitions().contains(it)) {
            let mut slot = self.slots[partition as usize].lock();
            slot.assigned = assigned;
            if assigned.is_some() && !slot.has_keeper {
                let started = self.spawn("partition", move |shared| shared.keep(partition));
                slot.has_keeper = started.is_ok();
                slot.problem = started.err().map(|error| error.message);
            }
        }
        self.directory.bell.ring();
    }

    fn keep(self: &Arc<Self>, partition: u32) {
        let (slot, mut heard) = (&self.slots[partition as usize], 0);
        let mut ended = None::<Instant>;
        while self.is_running() {
            let mut locked = slot.lock();
            let Some(assigned) = locked.assigned else {
                (locked.has_keeper, locked.problem) = (false, None);
                return;
            };
            drop(locked);
            if ended.is_some_and(|ended| ended > assigned && ended.elapsed() < REOPEN_AFTER) {
                self.directory.bell.wait(&mut heard, TEND_EVERY);
                continue;
            }
            let began = Instant::now();
            match Held::open(self, partition) {
                Ok(held) => self.serve(&Arc::new(held), began),
                Err(error) => self.note(partition, Some(error.message)),
            }
            ended = Some(Instant::now());
        }
    }

    /// Returns when the partition has failed or moved on, or the node is stopping.
    fn serve(self: &Arc<Self>, held: &Arc<Held>, began: Instant) {
        let (partition, epoch) = (held.partition, held.node.progress().epoch);
        let (slot, mut heard) = (&self.slots[partition as usize], 0);
        slot.lock().held = Some(held.clone());
        self.directory.change_own(|own| own.epochs.extend([(partition, epoch)]));
        tracing::info!(
            partition,
            epoch,
            ms = began.elapsed().as_millis() as u64,
            "took a partition"
        );

        let share = Share { index: partition, of: self.partitions().end };
        let mut topics = Topics::new(self.topic.kafka.clone(), held.node.clone(), share);
        let mut was_assigned = true;
        let has_successor = || self.directory.owner(partition).is_some_and(|(_, it)| it > epoch);
        while self.is_running() && held.is_sound() && !has_successor() {
            let is_assigned = slot.lock().assigned.is_some();
            if is_assigned != std::mem::replace(&mut was_assigned, is_assigned) {
                topics.stop();
                // It shortens a successor's replay, and finds out whether there has been one.
                let _ = held.node.checkpoint();
            }
            held.catch_up();
            let mut problem = None;
            if is_assigned {
                problem = self.align_catalog(held).err().map(|error| error.message);
                topics.tend();
            }
            if held.is_sound() {
                self.note(partition, problem.or_else(|| topics.problem()));
            }
            self.directory.bell.wait(&mut heard, TEND_EVERY);
        }

        slot.lock().held = None;
        held.peers.close();
        self.directory.change_own(|own| own.epochs.retain(|each, _| *each != partition));
        match held.node.failure().filter(|_| slot.lock().assigned.is_some()) {
            Some(failure) => self.note(partition, Some(failure.message)),
            None => tracing::info!(partition, epoch, "gave up a partition"),
        }
    }

    fn align_catalog(&self, held: &Held) -> Result<(), Error> {
        let (own, known) = (held.node.catalog(), self.directory.catalog());
        if own.version() <= known.version() {
            return held.node.define(&known);
        }
        // The watch is late, or ZooKeeper has lost a change that the partition has kept.
        self.directory.change_catalog(|stored| {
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

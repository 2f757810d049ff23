//! Everything in one run of the simulation, and its course.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use cougar_engine::{Config, Error, Node, Parts, Service};
use cougar_ingest::log::{LocalLog, MemoryDisk, Syncs};
use fastrand::Rng;

use crate::log::RacingLog;
use crate::model::{FIXED_VIEW, MEASURES, Model, Request, STREAM, View};
use crate::pause::Pause;
use crate::store::{Connection, Server};
use crate::tables::Table;

/// The start of 2026, UTC.
pub const FIRST_SECOND: i64 = 1_767_225_600;

/// A way to break the fakes' side of the bargain, which the simulation must notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NoSync,
    NoFence,
}

/// What a node is started on.
#[derive(Clone)]
pub struct Machine {
    pub config: Config,
    pub disk: MemoryDisk,
    pub store: Arc<Connection>,
    pub second: Arc<AtomicI64>,
    pub pause: Pause,
    /// Is both the start's nonce and a new log's id.
    pub nonce: u32,
    pub small_segment_bytes: u64,
}

/// A running node. Dropping the last clone kills it.
#[derive(Clone)]
pub struct Process {
    pub node: Arc<Node>,
    pub log: Arc<RacingLog>,
    pub machine: Machine,
}

impl Machine {
    pub fn new(server: &Server) -> Self {
        Self {
            config: Config::new("data"),
            disk: MemoryDisk::new(0),
            store: server.connect_plainly(),
            second: Arc::new(FIRST_SECOND.into()),
            pause: Pause::default(),
            nonce: 1,
            small_segment_bytes: 256,
        }
    }

    pub fn start(&self) -> Result<Process, Error> {
        let disk = Arc::new(self.disk.clone());
        let inner = LocalLog::open(disk, self.config.log_bytes, self.nonce.into())?;
        let log = Arc::new(RacingLog { inner, racing: false.into() });
        let (second, pause) = (self.second.clone(), self.pause.clone());
        let mut parts = Parts::new(log.clone(), self.store.clone());
        parts.clock = Arc::new(move || {
            pause.at_clock();
            second.load(Relaxed) * 1_000_000
        });
        (parts.nonce, parts.upkeep_threads) = (self.nonce, false);
        parts.small_segment_bytes = self.small_segment_bytes;
        // Their share of the smallest memory would stop them.
        parts.rules_bytes = Some(8 << 20);
        let node = Arc::new(Node::assemble(self.config.clone(), parts)?);
        Ok(Process { node, log, machine: self.clone() })
    }

    pub fn has_crashed(&self) -> bool {
        self.disk.has_crashed() || self.store.has_crashed()
    }
}

/// A disk that the node has left behind, with its log's id and end.
pub struct OldDisk {
    pub disk: MemoryDisk,
    pub log: (String, u64),
}

pub struct World {
    pub random: Rng,
    pub flaw: Option<Flaw>,
    pub has_rules: bool,
    pub has_repairs: bool,
    pub server: Server,
    /// What the owner runs on, or will.
    pub machine: Machine,
    pub owner: Option<Process>,
    /// A former owner that is still running.
    pub former: Option<Process>,
    pub old_disk: Option<OldDisk>,
    /// A copy of the store, what it holds, and the id of the log that it was made from.
    pub backup: Option<(Server, Model, String)>,

    /// From what the store is known to hold, to what has been acknowledged.
    pub history: Vec<Model>,
    /// What the node holds instead, if a request that it died over has counted.
    pub doubtful: Vec<Model>,
    pub sent: Vec<Request>,
    /// The store's checkpoint is at or after this position in the owner's log.
    pub saved_position: u64,
    /// A fault is set, so a request may fail.
    pub troubled: bool,
    pub has_lost_a_log: bool,
    pub risks_checked: u64,

    pub story: Vec<String>,
    pub met: Vec<&'static str>,
}

impl World {
    pub fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let (mut random, server) = (Rng::with_seed(seed), Server::default());
        server.0.lock().unfenced = flaw == Some(Flaw::NoFence);
        let mut machine = Machine::new(&server);
        machine.disk = MemoryDisk::new(random.u64(..));
        machine.config.log_bytes = random.choice([6 << 10, 12 << 10, 1 << 20]).unwrap();
        machine.small_segment_bytes = random.choice([16, 128, 4096]).unwrap();
        // The definitions of a few rules alone would outgrow the smaller logs.
        let has_rules = machine.config.log_bytes == 1 << 20 && seed.is_multiple_of(2);
        if has_rules && random.bool() {
            machine.config.log_bytes = 64 << 10;
        }
        Self {
            random,
            flaw,
            has_rules,
            has_repairs: !has_rules && seed.is_multiple_of(3),
            server,
            machine,
            owner: None,
            former: None,
            old_disk: None,
            backup: None,
            history: vec![Model::default()],
            doubtful: Vec::new(),
            sent: Vec::new(),
            saved_position: 0,
            troubled: false,
            has_lost_a_log: false,
            risks_checked: 0,
            story: Vec::new(),
            met: Vec::new(),
        }
    }

    pub fn run(&mut self) {
        self.restart();
        let measures = MEASURES.iter().map(|(name, _)| *name).collect();
        let view = View { measures, ..View::default() };
        let has_table =
            self.machine.config.log_bytes > 6 << 10 && self.random.bool() && !self.has_repairs;
        let statements = format!(
            "CREATE STREAM {STREAM} (ts TIMESTAMP, k BIGINT, size BIGINT) \
             WITH (format = 'csv', time = 'ts'); {}; {}",
            view.sql(FIXED_VIEW),
            if has_table { Table::sql() } else { String::new() }
        );
        self.history[0].table = has_table.then(Table::default);
        self.node().sql(&statements, false).unwrap();
        self.history[0].views.insert(FIXED_VIEW.into(), view);
        self.checkpoint();

        let steps = if self.one_in(40) { 250 } else { self.random.u32(10..50) };
        for step in 0..steps {
            self.take(Self::step);
            // Each definition is planned again at every start, so more would make the long runs slow.
            if self.has_rules && step < 30 {
                self.take(Self::rule_step);
            }
            if self.has_repairs {
                self.take(Self::repair_step);
            }
            if has_table {
                self.take(Self::table_step);
            }
        }
        self.check_end();
    }

    fn take(&mut self, step: fn(&mut Self)) {
        step(self);
        if self.is_dead() {
            self.restart();
        }
        self.check_store();
    }

    pub fn process(&self) -> &Process {
        self.owner.as_ref().expect("a node is running")
    }

    pub fn node(&self) -> Arc<Node> {
        self.process().node.clone()
    }

    pub fn model(&self) -> &Model {
        self.history.last().expect("the history is never empty")
    }

    pub fn now_second(&self) -> i64 {
        self.machine.second.load(Relaxed)
    }

    pub fn is_dead(&self) -> bool {
        self.machine.has_crashed() || self.node().failure().is_some()
    }

    /// Ends every fault. The process must be alive, or about to be started again.
    pub fn heal(&mut self) {
        let (disk, mut faults) = (&self.machine.disk, self.machine.store.faults.lock());
        disk.restart();
        disk.set_capacity(u64::MAX);
        disk.set_syncs(if self.flaw == Some(Flaw::NoSync) { Syncs::Lie } else { Syncs::Work });
        (faults.percent, faults.calls_left, self.troubled) = (0, None, false);
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.random.u32(..chances) == 0
    }

    pub fn tell(&mut self, line: impl Into<String>) {
        self.story.push(line.into());
    }

    pub fn meet(&mut self, situation: &'static str, met: bool) {
        if met && !self.met.contains(&situation) {
            self.met.push(situation);
        }
    }
}

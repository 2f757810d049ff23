//! Every way that a node comes to start: after a crash, on a new disk, on an old one, from a backup.

use cougar_checkpoint::tools::Reader;
use cougar_engine::{Delivery, ErrorKind, Service};
use cougar_ingest::log::{Log, MemoryDisk};

use crate::log::snapshot;
use crate::model::{Model, Outline, STREAM};
use crate::pause::Point;
use crate::store::Server;
use crate::world::{Machine, OldDisk, World};

pub const WRONG_STATE: &str = "the node has lost or repeated something";
pub const NOT_FENCED: &str = "a former owner has changed the manifest";

impl World {
    /// Kills the node, and starts it on the same disk.
    pub fn restart(&mut self) {
        self.owner = None;
        self.start();
        let acknowledged = self.model().clone();
        let in_doubt = !self.doubtful.is_empty();
        let possible = Vec::from_iter([acknowledged].into_iter().chain(self.doubtful.drain(..)));
        let found = self.identify(&possible);
        self.meet("an unanswered request that counted", found > 0);
        self.meet("an unanswered request that did not count", in_doubt && found == 0);
        self.history.extend(possible.into_iter().nth(found).filter(|_| found > 0));
        self.check_a_view();
    }

    /// Another machine takes the store over. The old one may still be running.
    pub fn lose_disk(&mut self) {
        self.tell("another machine takes over");
        self.heal();
        let old = self.owner.take().expect("a node is running");
        self.machine.disk = MemoryDisk::new(self.random.u64(..));
        (self.has_lost_a_log, self.saved_position) = (true, 0);
        if self.random.bool() {
            self.start();
        } else {
            // The old owner's last checkpoint races the takeover. If it works, it must be kept.
            self.prepare_start();
            let (machine, point) = (self.machine.clone(), Point::Store(self.random.u32(..3)));
            let race = || {
                if old.node.checkpoint().is_ok() {
                    self.history.drain(..self.history.len() - 1);
                }
            };
            let started = machine.pause.overlap(point, || machine.start(), race);
            self.owner = Some(started.expect("the takeover works"));
        }
        let found = self.identify(&self.history);
        let lost = self.history[found].events.len() < self.model().events.len();
        self.meet("a lost disk that lost events", lost);
        self.history = vec![self.history.swap_remove(found).on_a_new_log()];
        if old.log.start() < old.log.end() {
            let (disk, log) = (snapshot(&old.machine.disk), (old.log.id(), old.log.end()));
            self.old_disk = Some(OldDisk { disk, log });
        }
        self.former = Some(old);
        self.check_a_view();
    }

    /// It may take events, which are lost with it, but must leave the store's checkpoint alone.
    pub fn run_former_owner(&mut self) {
        let Some(former) = self.former.clone() else { return };
        self.tell("the former owner works on");
        let (request, before) = (self.new_request(), self.server.0.lock().manifest.clone());
        let _ = former.node.ingest(STREAM, request.body().as_bytes(), request.delivery);
        let _ = former.node.upkeep();
        assert!(self.server.0.lock().manifest == before, "{NOT_FENCED}");
        if self.random.bool() {
            assert_eq!(former.node.checkpoint().map_err(|it| it.kind), Err(ErrorKind::Fatal));
            assert!(former.node.ingest(STREAM, b"", Delivery::AtLeastOnce).is_err());
            self.meet("a former owner fenced", true);
            self.former = None;
        }
    }

    /// Takes a snapshot of the disk, or starts a second node on one that the store has moved past.
    pub fn use_old_disk(&mut self) {
        let log = self.process().log.clone();
        let Some(OldDisk { disk, log: (id, end) }) = self.old_disk.take() else {
            let old = OldDisk { disk: snapshot(&self.machine.disk), log: (log.id(), log.end()) };
            return self.old_disk = Some(old).filter(|_| log.start() < log.end());
        };
        if id != log.id() || end < self.saved_position {
            self.tell("a stale log returns");
            let before = self.server.0.lock().manifest.clone();
            let stale =
                Machine { disk, store: self.server.connect_plainly(), ..self.machine.clone() };
            let refusal = stale.start().err().expect("a stale log is refused").message;
            assert!(refusal.contains("stale") && refusal.contains("move data/log"), "{refusal}");
            assert!(self.server.0.lock().manifest == before, "a stale log has fenced the owner");
            self.meet("a stale log refused", true);
        }
    }

    /// Makes a backup, or puts one in the store's place.
    pub fn use_backup(&mut self) {
        let log = self.process().log.clone();
        let Some((server, backed_up, log_id)) = self.backup.take() else {
            let saved = self.model().clone();
            if !self.troubled && self.checkpoint() && self.history.len() == 1 {
                self.tell("back up");
                let (reader, copy) =
                    (Reader::new(self.server.connect_plainly(), 0), Server::default());
                reader.copy(copy.connect_plainly(), &mut |_, _| {}).unwrap();
                self.backup = Some((copy, saved.on_a_new_log(), log.id()));
            }
            return;
        };
        self.tell("restore the backup");
        (self.owner, self.former, self.old_disk, self.server) = (None, None, None, server);
        self.prepare_start();
        let expected = match self.machine.start() {
            Ok(process) => {
                self.owner = Some(process);
                self.meet("a backup restored under its log", log_id == log.id());
                if log_id == log.id() { self.model().clone() } else { backed_up }
            }
            Err(refusal) => {
                assert!(refusal.message.contains("move data/log"), "{refusal}");
                assert!(log_id != log.id() || log.start() > 0, "the log fits: {refusal}");
                self.meet("a backup too old for the log", true);
                self.machine.disk = MemoryDisk::new(self.random.u64(..));
                self.has_lost_a_log = true;
                self.start();
                backed_up
            }
        };
        self.history = vec![expected];
        self.identify(&self.history);
        self.checkpoint();
        self.check_a_view();
    }

    /// Starts a node until one has recovered.
    fn start(&mut self) {
        while self.owner.is_none() {
            if self.random.bool() {
                self.tell("power is lost");
                self.machine.disk.lose_power();
            }
            self.prepare_start();
            if self.one_in(4) {
                self.set_fault();
            }
            match self.machine.start() {
                Ok(process) if !self.machine.has_crashed() => self.owner = Some(process),
                Ok(_) => {}
                Err(error) => assert!(self.troubled, "the node does not start: {error}"),
            }
            self.meet("a crash in recovery", self.machine.has_crashed());
        }
        self.heal();
    }

    fn prepare_start(&mut self) {
        let (machine, random) = (&mut self.machine, &mut self.random);
        machine.nonce = random.u32(..);
        machine.store = self.server.connect(random.u64(..), &machine.pause);
        machine.config.shards = random.usize(1..=3);
        machine.config.memory_bytes = random.choice([48 << 10, 64 << 20, 64 << 20]).unwrap();
        let (shards, memory) = (machine.config.shards, machine.config.memory_bytes);
        self.tell(format!("start with {shards} shards and {memory} bytes of memory"));
        self.heal();
    }

    /// The first of `possible` that the node matches.
    fn identify(&self, possible: &[Model]) -> usize {
        let (found, outlines) = (Outline::of(&self.node()), possible.iter().map(Model::outline));
        outlines.clone().position(|outline| outline == found).unwrap_or_else(|| {
            panic!("{WRONG_STATE}: {found:?} is none of {:#?}", Vec::from_iter(outlines))
        })
    }
}

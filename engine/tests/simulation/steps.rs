//! What clients, time and bad luck do to a running node.

use std::sync::atomic::Ordering::Relaxed;

use cougar_engine::{Delivery, Error, ErrorKind, Node, Service, SourceRange};
use cougar_ingest::log::{Log, Syncs};

use crate::model::{Event, MEASURES, Model, Request, STREAM, Verdict};
use crate::pause::Point;
use crate::world::World;

impl World {
    pub fn step(&mut self) {
        match self.random.u32(..100) {
            0..34 => self.ingest(),
            34..50 => drop(self.checkpoint()),
            50..58 => self.upkeep(),
            58..64 => self.define(),
            64..69 => self.check_a_view(),
            69..72 => self.check_committed(),
            72..76 => self.wait(),
            76..84 => self.set_fault(),
            84..87 => {
                self.tell("faults end");
                self.heal();
            }
            87..89 => drop(self.server.0.lock().land_late_write(&mut self.random)),
            89 => self.forget_source(),
            90..92 => self.restart(),
            92..94 => self.lose_disk(),
            94..96 => self.run_former_owner(),
            96..98 => self.use_old_disk(),
            _ => self.use_backup(),
        }
    }

    pub fn set_fault(&mut self) {
        let (random, disk) = (&mut self.random, &self.machine.disk);
        let mut faults = self.machine.store.faults.lock();
        let amount = random.u32(..8);
        let fault = match random.u32(..12) {
            0..3 => {
                disk.crash_after(amount.into());
                "a crash at the disk"
            }
            3..6 => {
                faults.calls_left = Some(amount as i32);
                "a crash at the store"
            }
            6..10 => {
                faults.percent = [15, 25, 40, 100][amount as usize / 2];
                "a failing store"
            }
            10 => {
                disk.set_capacity(disk.used() + u64::from(amount) * 100);
                "a full disk"
            }
            _ => {
                disk.set_syncs(Syncs::Fail);
                "failing syncs"
            }
        };
        self.story.push(format!("fault: {fault} ({amount})"));
        self.troubled = true;
    }

    fn wait(&mut self) {
        let seconds = self.random.choice([5, 30, 30, 600, 5_000, 90_000]).unwrap();
        self.tell(format!("{seconds} s pass"));
        self.machine.second.fetch_add(seconds, Relaxed);
    }

    pub fn new_request(&mut self) -> Request {
        let (now, sources) = (self.now_second(), self.model().sources.clone());
        let random = &mut self.random;
        let lateness = random.choice([60, 3_600, 3_600, 200_000]).unwrap();
        // Most events would be late for a rule.
        let lateness = if self.has_rules && random.bool() { 40 } else { lateness };
        let events = (0..random.usize(1..24)).map(|_| Event {
            second: now - random.i64(0..lateness),
            key: random.u8(..3),
            size: random.i64(1..1_000),
        });
        let events = events.collect();
        let delivery = match random.u8(..4) {
            0 => Delivery::AtLeastOnce,
            1 => Delivery::IdempotencyKey(random.u64(..).to_string()),
            source => {
                let id = format!("source-{source}");
                let offset = sources.get(&id).copied().unwrap_or(0);
                Delivery::Source(SourceRange { id, offset, ..SourceRange::default() })
            }
        };
        Request { events, bad_lines: random.u64(..2), delivery }
    }

    pub fn ingest(&mut self) {
        let request = match self.random.u32(..8) {
            0 => self.sent.last().cloned(),
            1 => self.random.choice(&self.sent).cloned(),
            _ => None,
        };
        let request = request.unwrap_or_else(|| self.new_request());
        self.sent.push(request.clone());
        let mut next = self.model().clone();
        let verdict = next.ingest(&request, self.now_second());
        let races = request.delivery != Delivery::AtLeastOnce && self.one_in(6);
        let (events, delivery) = (request.events.len(), &request.delivery);
        self.tell(format!("send {events} events, {delivery:?}: {verdict:?}, racing: {races}"));

        self.process().log.racing.store(races, Relaxed);
        let send = |node: &Node| node.ingest(STREAM, request.body().as_bytes(), delivery.clone());
        let outcome = send(&self.node());
        self.process().log.racing.store(false, Relaxed);
        match (verdict, outcome) {
            (Verdict::New, Ok(receipt)) => {
                let accepted = if races { 0 } else { events as u64 };
                assert_eq!((receipt.duplicate, receipt.accepted), (races, accepted));
                self.meet("a repeat that raced", races);
                self.history.push(next);
            }
            (Verdict::New, Err(error)) => self.failed(&error, next, |node| send(node).map(drop)),
            (Verdict::Duplicate, Ok(receipt)) => assert!(receipt.duplicate),
            (Verdict::Misplaced { offset }, Err(error)) => {
                assert_eq!(error.kind, ErrorKind::WrongOffset { offset })
            }
            (verdict, outcome) => panic!("expected {verdict:?}, but got {outcome:?}"),
        }
    }

    /// Only a node that dies may leave a request in doubt. One that refuses has counted nothing, and
    /// with no fault set it must take the request after a checkpoint.
    pub fn failed(
        &mut self,
        error: &Error,
        next: Model,
        retry: impl Fn(&Node) -> Result<(), Error>,
    ) {
        self.tell(format!("  failed: {error}"));
        if self.is_dead() {
            assert!(self.troubled, "the node died unprovoked: {error}");
            return self.doubtful.push(next);
        }
        // Definitions have their history, and can outgrow the smallest logs.
        if error.kind == ErrorKind::BodyTooLarge {
            return;
        }
        assert_eq!(error.kind, ErrorKind::Unavailable, "{error}");
        self.meet("a refusal for want of room", true);
        if !self.troubled && !self.machine.pause.is_holding() {
            self.node().checkpoint().unwrap();
            retry(&self.node()).expect("there is room after a checkpoint");
            self.history.push(next);
        }
    }

    fn forget_source(&mut self) {
        let mut next = self.model().clone();
        let Some((source, _)) = next.sources.pop_first() else { return };
        self.tell(format!("forget {source}"));
        let forget = |node: &Node| node.forget_source(STREAM, &source);
        match forget(&self.node()) {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(&error, next, forget),
        }
    }

    /// Makes, changes or drops a view.
    fn define(&mut self) {
        let name = format!("view_{}", self.random.u8(..2));
        let old = self.model().views.get(&name).cloned();
        let mut view = old.clone().unwrap_or_default();
        let measures = MEASURES.iter().map(|(name, _)| *name);
        view.measures = measures.filter(|name| *name == "n" || self.random.bool()).collect();
        if self.random.bool() {
            view.retention_seconds = self.random.choice([None, Some(1_800), Some(86_400)]).unwrap();
        }
        if self.has_repairs {
            view.is_split |= self.one_in(4);
            view.is_downsampled |= self.one_in(4);
        }
        let is_dropped = old.is_some() && self.one_in(4);
        let statement = if is_dropped { format!("DROP VIEW {name}") } else { view.sql(&name) };
        self.tell(&statement);

        // The clock is read between the backfill and the record that ends it.
        let define = |node: &Node| node.sql(&statement, true).map(drop);
        let outcome = self.overlapped(Point::Clock, define, Self::ingest);
        let mut next = self.model().clone();
        view.backfilled_until = next.events.iter().map(|event| event.second + 60).max();
        if old.is_none() {
            view.unrepaired_until = next.replaced_until;
        }
        let old_retention = old.and_then(|old| old.retention_seconds);
        view.expired_until = view.expired_until.max(old_retention.map(|it| self.now_second() - it));
        next.views.insert(name.clone(), view);
        next.views.retain(|each, _| !is_dropped || *each != name);
        self.meet("a crash in a definition", self.is_dead());
        match outcome {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(&error, next, define),
        }
    }

    /// Says whether it worked.
    pub fn checkpoint(&mut self) -> bool {
        self.tell("checkpoint");
        let (saved, position) = (self.history.len() - 1, self.process().log.end());
        let point = Point::Store(self.random.u32(..4));
        let outcome = self.overlapped(point, Node::checkpoint, |world| {
            world.ingest();
            world.check_a_view();
        });
        self.meet("a crash in a checkpoint", self.is_dead());
        self.meet("a checkpoint that failed", outcome.is_err());
        if outcome.is_ok() {
            self.history.drain(..saved);
            self.saved_position = position;
        }
        self.excuse(outcome).is_some()
    }

    pub fn upkeep(&mut self) {
        self.tell("upkeep");
        // The clock is read after compaction has chosen its checkpoint, and before it commits.
        let outcome = self.overlapped(Point::Clock, self.upkeep_with_room(), |world| {
            if world.random.bool() {
                world.define()
            } else {
                world.ingest()
            }
            if !world.is_dead() {
                world.checkpoint();
            }
        });
        self.meet("a crash in upkeep", self.is_dead());
        self.meet("a compaction", self.node().status().checkpoint.compactions > 0);
        self.excuse(outcome);
    }

    /// Only a fault excuses an error, and it must not be taken for damage.
    pub fn excuse<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        if let Err(error) = &outcome {
            self.tell(format!("  failed: {error}"));
            assert!(self.troubled && (self.is_dead() || error.kind == ErrorKind::Unavailable));
        }
        outcome.ok()
    }

    /// Runs `work`, and now and then `meanwhile` in the middle of it.
    pub fn overlapped<T: Send>(
        &mut self,
        point: Point,
        work: impl FnOnce(&Node) -> T + Send,
        meanwhile: impl FnOnce(&mut Self),
    ) -> T {
        let (node, pause) = (self.node(), self.machine.pause.clone());
        if pause.is_holding() || !self.one_in(3) {
            return work(&node);
        }
        let meanwhile = || {
            if !self.is_dead() {
                self.tell(format!("meanwhile, at {point:?}:"));
                meanwhile(self);
                self.tell("and on");
            }
        };
        pause.overlap(point, || work(&node), meanwhile)
    }
}

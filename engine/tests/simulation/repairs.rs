//! Repairs of history. Each amends the fixed view, which is how a start tells whether one has happened.

use std::ops::Range;

use cougar_engine::{BackfillRequest, Delivery, Node, Service};

use crate::model::{Event, Model, Request, STREAM};
use crate::world::World;

fn time(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string()
}

impl World {
    pub fn repair_step(&mut self) {
        match self.random.u32(..24) {
            0..3 => self.delete(),
            3..5 => self.backfill(),
            5 => self.swap(),
            6 if self.node().catalog().stream(STREAM).unwrap().sql.contains("size BIGINT") => {
                self.repair(&format!("ALTER STREAM {STREAM} ALTER size TYPE DOUBLE"), |_| {});
            }
            _ => {}
        }
    }

    /// Whole hours, which every view has.
    fn some_hours(&mut self) -> Range<i64> {
        let end = (self.now_second() / 3_600 + self.random.i64(-1..2)) * 3_600;
        end - self.random.choice([1, 2, 30]).unwrap() * 3_600..end
    }

    fn next_model(&self) -> Model {
        let mut next = self.model().clone();
        next.amended = self.node().catalog().version() + 1;
        next
    }

    /// Says whether it worked at once.
    fn repair(&mut self, statements: &str, change: impl FnOnce(&mut Model)) -> bool {
        self.tell(statements);
        let mut next = self.next_model();
        change(&mut next);
        let run = |node: &Node| node.sql(statements, true).map(drop);
        let outcome = run(&self.node());
        self.meet("a crash in a repair", self.is_dead());
        match &outcome {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(error, next, run),
        }
        outcome.is_ok()
    }

    fn delete(&mut self) {
        let key = Some(self.random.u8(..3)).filter(|_| !self.one_in(3));
        let range = Some(self.some_hours()).filter(|_| key.is_none() || self.random.bool());
        let bounds = range
            .iter()
            .map(|it| format!("ts >= '{}' AND ts < '{}'", time(it.start), time(it.end)));
        let conditions = Vec::from_iter(bounds.chain(key.map(|key| format!("k = {key}"))));
        let is_picked = |event: &Event| {
            key.is_none_or(|key| event.key == key)
                && range.iter().all(|it| it.contains(&event.second))
        };
        let statement = format!("DELETE FROM {STREAM} WHERE {}", conditions.join(" AND "));
        let has_worked = self.repair(&statement, |next| next.counted.retain(|it| !is_picked(it)));
        self.meet("a deletion", has_worked);
    }

    fn swap(&mut self) {
        let [Some(first), Some(second)] =
            ["view_0", "view_1"].map(|it| self.model().views.get(it).cloned())
        else {
            return;
        };
        let statements = format!(
            "ALTER VIEW view_0 RENAME TO view_1; ALTER VIEW view_1 RENAME TO view_0; DELETE FROM {STREAM} WHERE k = 9"
        );
        let swapped = [("view_0".into(), second), ("view_1".into(), first)];
        let has_worked = self.repair(&statements, |next| next.views.extend(swapped));
        self.meet("a swap of views", has_worked);
    }

    fn backfill(&mut self) {
        let (range, node) = (self.some_hours(), self.node());
        self.tell(format!("backfill {range:?}"));
        let (from, to) = (time(range.start), time(range.end));
        let asked = BackfillRequest { stream: STREAM.into(), from, to, views: Vec::new() };
        let backfills = node.backfills().unwrap();
        let Some(id) = self.excuse(backfills.begin(&asked)).map(|it| it.id) else { return };
        let mut events = Vec::new();
        for _ in 0..self.random.u8(1..4) {
            let mut request = Request { delivery: Delivery::AtLeastOnce, ..self.new_request() };
            request.events[0].second = self.random.i64(range.clone());
            if self
                .excuse(backfills.add(
                    &id,
                    cougar_engine::Body::of_lines(&[request.body().as_bytes()]),
                    Delivery::AtLeastOnce,
                ))
                .is_some()
            {
                events.extend(request.events.into_iter().filter(|it| range.contains(&it.second)));
            }
            if !self.is_dead() {
                self.ingest();
            }
            if self.is_dead() || events.is_empty() {
                return drop(backfills.cancel(&id));
            }
        }
        let mut next = self.next_model();
        next.counted.retain(|event| !range.contains(&event.second));
        next.counted.extend(events);
        next.replaced_until = next.replaced_until.max(Some(range.end));
        // A backup lacks what the backfill has built, and says so if it is restored under this log.
        self.backup = None;
        let commit = |node: &Node| node.backfills()?.commit(&id).map(drop);
        let outcome = commit(&node);
        self.meet("a crash in a backfill's commit", self.is_dead());
        self.meet("a backfill from files", outcome.is_ok());
        match outcome {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(&error, next, commit),
        }
        backfills.cancel(&id).ok();
    }
}

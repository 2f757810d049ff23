//! The invariants: answers match the model, and the store has all that it needs and, in the end, no more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::query::Parameters;
use cougar_checkpoint::tools::Reader;
use cougar_engine::{Error, ErrorKind, Node, Service};
use cougar_ingest::log::Log;
use serde_json::Value;

use crate::model::{FIXED_VIEW, MEASURES, Model, Outline};
use crate::store::Server;
use crate::world::World;

/// As a step: one that holds all time, and starts at zero.
const ALL_TIME: i64 = i64::MAX;

pub fn rows(node: &Node, view: &str, parameters: &[(&str, &str)]) -> Result<Vec<Value>, Error> {
    let answer = node.query(view, &Parameters::parse(parameters.iter().copied()).unwrap())?;
    Ok(answer.rows().map(|row| serde_json::to_value(row).unwrap()).collect())
}

/// Checks every page that the manifest needs, and returns their names.
pub fn needed_pages(server: &Server) -> BTreeSet<String> {
    server.0.lock().read.clear();
    let report = Reader::new(server.connect_plainly(), 0).verify(&mut |_, _| {}).unwrap();
    assert_eq!(report.damage, [""; 0]);
    server.0.lock().read.clone()
}

/// Whether or not its column has become a DOUBLE.
fn number(value: &Value) -> Option<i64> {
    value.as_f64().map(|number| number as i64)
}

pub fn second(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_second()
}

impl World {
    pub fn check_a_view(&mut self) {
        let names = Vec::from_iter(self.model().views.keys().cloned());
        if let Some(name) = self.random.choice(names).filter(|_| !self.is_dead()) {
            assert_eq!(Outline::of(&self.node()), self.model().outline());
            self.check_view(&name, "latest");
        }
    }

    /// A row is exact from the `complete_from` that the node reports, and never too large before it.
    fn check_view(&mut self, name: &str, read: &str) {
        let now = self.now_second();
        let view = self.model().views[name].clone();
        let width = view.widest();
        let step = self.random.choice([width, 3_600, 86_400, ALL_TIME]).unwrap();
        let from = if self.random.bool() {
            width
        } else {
            (now - self.random.i64(0..9_000)) / width * width
        };
        let step_text = if step == ALL_TIME { String::new() } else { format!("{step}s") };
        let from_text = jiff::Timestamp::from_second(from).unwrap().to_string();
        let parameters = [("by", "k"), ("from", &from_text), ("step", &step_text), ("read", read)];
        let Some(found) = self.ask(name, &parameters) else { return };

        let from = from.max(view.retained_from(now));
        let mut expected = self.model().rows(from, step);
        let complete_from = self.complete_from(name);
        for row in &found {
            let group = (row["time"].as_str().map_or(0, second), row["k"].as_u64().unwrap() as u8);
            if Some(group.0.max(from)) < view.unrepaired_until.min(complete_from["n"]) {
                continue;
            }
            let truth =
                expected.remove(&group).unwrap_or_else(|| panic!("{row} should not be there"));
            for ((measure, _), truth) in MEASURES.into_iter().zip(truth) {
                let (Some(complete_from), value) =
                    (complete_from.get(measure), number(&row[measure]))
                else {
                    continue;
                };
                let may_be_short = Some(group.0.max(from)) < *complete_from;
                let fits = value == Some(truth) || (may_be_short && value < Some(truth));
                assert!(
                    fits,
                    "{measure} should be {truth} in {row}; complete from {complete_from:?}"
                );
            }
        }
        let missing = expected.keys().find(|(step, _)| Some(from.max(*step)) >= complete_from["n"]);
        assert_eq!(missing, None, "a row is missing from {found:?}");
    }

    /// Each measure's `complete_from`, which may be no later than there is cause for.
    fn complete_from(&mut self, name: &str) -> BTreeMap<String, Option<i64>> {
        let report =
            self.node().views().unwrap().into_iter().find(|view| view.name == name).unwrap();
        let view = self.model().views[name].clone();
        let log_is_short = self.has_lost_a_log || self.process().log.start() > 0;
        let latest = view.backfilled_until.filter(|_| log_is_short).max(view.expired_until);
        let latest = latest.max(self.model().replaced_until);
        let bounds = report.measures.into_iter().map(|measure| {
            let bound = measure.complete_from.as_deref().map(second);
            assert!(bound <= latest, "{} is complete only from {bound:?}", measure.name);
            self.meet("a backfill from a trimmed log", bound > view.expired_until);
            (measure.name, bound)
        });
        bounds.collect()
    }

    /// What is committed is one moment of the history, which from then on is known to be in the store.
    pub fn check_committed(&mut self) {
        let Some(found) = self.ask(FIXED_VIEW, &[("read", "committed")]) else { return };
        let found = ["n", "total"].map(|measure| number(&found[0][measure]).unwrap_or(0));
        let totals = |model: &Model| {
            [model.counted.len() as i64, model.counted.iter().map(|event| event.size).sum()]
        };
        let moment = self.history.iter().position(|model| totals(model) == found);
        self.history.drain(..moment.unwrap_or_else(|| panic!("{found:?} was never the truth")));
    }

    pub fn ask(&mut self, view: &str, parameters: &[(&str, &str)]) -> Option<Vec<Value>> {
        self.tell(format!("query {view} {parameters:?}"));
        match rows(&self.node(), view, parameters) {
            Err(error) if error.kind == ErrorKind::QueryTooLarge => {
                assert!(self.machine.config.memory_bytes < 1 << 20, "{error}");
                None
            }
            outcome => self.excuse(outcome),
        }
    }

    pub fn check_store(&mut self) {
        assert!(self.machine.disk.used() <= self.machine.config.log_bytes, "the log is too large");
        let risks = self.server.0.lock().risks;
        if std::mem::replace(&mut self.risks_checked, risks) != risks {
            needed_pages(&self.server);
        }
    }

    /// Once the faults have ended, everything is saved and every orphan goes.
    pub fn check_end(&mut self) {
        self.tell("faults end for good");
        self.heal();
        while self.server.0.lock().land_late_write(&mut self.random) {}
        self.check_rules();
        let node = self.node();
        node.checkpoint().unwrap();
        // Both rounds are in one bucket, so that retention gives the second nothing new to drop.
        let next_bucket = (self.now_second() / 60 + 1) * 60;
        for second in [next_bucket, next_bucket + 30] {
            self.machine.second.store(second, Relaxed);
            node.upkeep().unwrap();
        }
        let stored = BTreeSet::from_iter(self.server.0.lock().pages.keys().cloned());
        let spare = Vec::from_iter(stored.difference(&needed_pages(&self.server)).cloned());
        assert_eq!(spare, [""; 0], "orphans are left");

        self.history.drain(..self.history.len() - 1);
        for name in self.model().views.clone().keys() {
            self.check_view(name, "committed");
        }
        self.lose_disk();
        self.check_rules();
        self.check_table();
    }
}

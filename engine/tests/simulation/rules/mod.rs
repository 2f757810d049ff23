//! Rules are made, replaced and dropped among the faults, and must emit each row exactly once.

pub mod model;

use std::sync::atomic::Ordering::Relaxed;

use cougar_engine::{Error, ErrorKind, Node, RowsFrom, Service};
use cougar_ingest::log::Log;
use serde_json::Value;

use self::model::{Definition, NAMES, Row, Rule};
use crate::check::second;
use crate::pause::Point;
use crate::world::World;

impl World {
    pub fn rule_step(&mut self) {
        // A rule emits only as its events' time moves on.
        self.machine.second.fetch_add(self.random.i64(0..15), Relaxed);
        match self.random.u32(..20) {
            _ if self.model().rules.is_empty() => self.define_rule(),
            0..3 => self.define_rule(),
            3..6 => self.ingest(),
            6 => self.check_rules(),
            _ => {}
        }
    }

    /// Makes a rule with a view of its rows, replaces it, or drops both.
    fn define_rule(&mut self) {
        let name = self.random.choice(NAMES).unwrap();
        let old = self.model().rules.get(name).cloned();
        // The model knows how a replacement is warmed only if it can read the whole log.
        let (log, log_bytes) = (&self.process().log, self.machine.config.log_bytes);
        let can_warm = log.start() == 0 && log.bytes_after(0) < log_bytes * 2 / 5;
        let is_dropped = old.is_some() && (!can_warm || self.one_in(4));
        let (serial, reach) = (self.story.len() as i64, self.random.i64(1..8));
        let mut rule = old.clone().unwrap_or(Rule { name, definitions: Vec::new() });
        rule.definitions.push(Definition { serial, reach, warm_from: 0, begins: 0 });
        let (sql, view) = (rule.sql(), rule.view_name());
        let statements = match old {
            Some(_) if is_dropped => format!("DROP VIEW {view}; DROP RULE {name}"),
            Some(_) => format!("CREATE OR REPLACE RULE {name} {sql}"),
            None => format!(
                "CREATE RULE {name} {sql}; \
                 CREATE VIEW {view} AS SELECT count(*) AS n, sum(v) AS total FROM {name}"
            ),
        };
        self.tell(&statements);

        let define = |node: &Node| node.sql(&statements, true).map(drop);
        let outcome = self.overlapped(Point::Clock, define, Self::ingest);
        let mut next = self.model().clone();
        let begins = next.events.len();
        let created = old.map_or(begins, |old| old.definitions[0].begins);
        let definition = rule.definitions.last_mut().unwrap();
        (definition.warm_from, definition.begins) = (created.max(next.before_log), begins);
        next.rules.insert(name, rule);
        next.rules.retain(|each, _| !is_dropped || *each != name);
        self.meet("a crash in a rule's definition", self.is_dead());
        self.meet("a rule dropped", is_dropped && outcome.is_ok());
        match outcome {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(&error, next, define),
        }
    }

    /// Rules' rows are refused for want of room as any events are, and no thread here checkpoints then.
    pub fn upkeep_with_room(&self) -> impl FnOnce(&Node) -> Result<(), Error> + use<> {
        let may_lack_room = self.has_rules && !self.troubled;
        move |node| match node.upkeep() {
            Err(error) if may_lack_room && error.kind == ErrorKind::Unavailable => {
                node.checkpoint().and_then(|()| node.upkeep())
            }
            outcome => outcome,
        }
    }

    /// The log has the latest of each rule's rows, in order, and its view has counted them all.
    pub fn check_rules(&mut self) {
        if self.model().rules.is_empty() {
            return;
        }
        self.tell("check the rules");
        let (node, model) = (self.node(), self.model().clone());
        if self.excuse(self.upkeep_with_room()(&node)).is_none() {
            return;
        }
        let has_whole_log = model.before_log == 0 && self.process().log.start() == 0;
        for (name, rule) in &model.rules {
            let expected = rule.rows(&model.events);
            let Some(logged) = self.excuse(logged_rows(&node, name)) else { return };
            let fits = if has_whole_log { logged == expected } else { expected.ends_with(&logged) };
            assert!(fits, "{name} has logged {logged:?}, and not {expected:?}");

            let Some(found) = self.ask(&rule.view_name(), &[]) else { continue };
            let found = ["n", "total"].map(|measure| found[0][measure].as_i64().unwrap_or(0));
            let total = expected.iter().map(|[_, _, value, _]| value).sum();
            assert_eq!(found, [expected.len() as i64, total], "the view of {name}");

            let situation = ["rows of a window", "rows of a join", "rows of a pattern"];
            let kind = NAMES.iter().position(|each| each == name).unwrap();
            self.meet(situation[kind], !logged.is_empty());
            let serials =
                logged.first().zip(logged.last()).map(|(first, last)| (first[3], last[3]));
            self.meet(
                "rows of a replaced rule",
                serials.is_some_and(|(first, last)| first != last),
            );
        }
    }
}

fn logged_rows(node: &Node, rule: &str) -> Result<Vec<Row>, Error> {
    let page = node.rule_rows(rule, &RowsFrom::Start)?;
    assert!(!page.more, "the rows fit one page");
    let parse = |row: Value| {
        let [key, value, serial] = ["k", "v", "serial"].map(|name| row[name].as_i64().unwrap());
        [second(row["ts"].as_str().unwrap()), key, value, serial]
    };
    Ok(page.rows.iter().map(|row| parse(serde_json::from_str(&row.json).unwrap())).collect())
}

//! A lookup table that changes between requests, and a view that joins it.

use std::collections::BTreeMap;

use cougar_aggregator::scan::Cancellation;
use cougar_engine::{Node, Service};
use cougar_select::Request;

use crate::model::{Event, STREAM};
use crate::world::World;

pub const VIEW: &str = "weighed";

#[derive(Debug, Clone, Default)]
pub struct Table {
    pub factors: BTreeMap<u8, i64>,
    /// By the factor that an event found: the sum of the sizes.
    sizes: BTreeMap<Option<i64>, i64>,
}

impl Table {
    pub fn sql() -> String {
        format!(
            "CREATE TABLE factors (k BIGINT PRIMARY KEY, factor BIGINT);
             CREATE VIEW {VIEW} AS SELECT factor, sum(size) AS total
             FROM {STREAM} LEFT JOIN factors USING (k) GROUP BY factor"
        )
    }

    pub fn join(&mut self, events: &[Event]) {
        for event in events {
            *self.sizes.entry(self.factors.get(&event.key).copied()).or_default() += event.size;
        }
    }

    /// Nothing if the node has no such table.
    pub fn factors_of(node: &dyn Service) -> BTreeMap<u8, i64> {
        if node.tables().unwrap().is_empty() {
            return BTreeMap::new();
        }
        let all =
            node.select(&Request::new("SELECT * FROM factors"), &Cancellation::default()).unwrap();
        let rows = all.rows().map(|row| serde_json::to_value(row).unwrap());
        rows.map(|row| (row["k"].as_u64().unwrap() as u8, row["factor"].as_i64().unwrap()))
            .collect()
    }
}

impl World {
    pub fn table_step(&mut self) {
        match self.random.u8(..6) {
            0 | 1 => self.change_table(),
            2 => self.check_table(),
            _ => {}
        }
    }

    fn change_table(&mut self) {
        let (mut next, key, factor) =
            (self.model().clone(), self.random.u8(..3), self.random.i64(..));
        let factors = &mut next.table.as_mut().unwrap().factors;
        let (mut statement, mut file) =
            (format!("INSERT INTO factors VALUES ({key}, {factor})"), None);
        match self.random.u8(..4) {
            0 => {
                statement = format!("DELETE FROM factors WHERE k = {key}");
                factors.remove(&key);
            }
            1 => {
                file = Some(format!("k,factor\n{key},{factor}\n"));
                *factors = [(key, factor)].into();
            }
            _ => drop(factors.insert(key, factor)),
        }
        self.tell(file.as_ref().map_or(statement.clone(), |file| format!("load {file:?}")));
        let change = |node: &Node| match &file {
            Some(file) => node.load_table("factors", file.as_bytes(), false).map(drop),
            None => node.sql(&statement, true).map(drop),
        };
        let outcome = change(&self.node());
        self.meet("a crash in a table's change", self.is_dead());
        match outcome {
            Ok(()) => self.history.push(next),
            Err(error) => self.failed(&error, next, change),
        }
    }

    pub fn check_table(&mut self) {
        let Some(table) = self.model().table.clone() else { return };
        let Some(found) = self.ask(VIEW, &[("by", "factor")]) else { return };
        let found =
            found.iter().map(|row| (row["factor"].as_i64(), row["total"].as_i64().unwrap()));
        assert_eq!(BTreeMap::from_iter(found), table.sizes);
        self.meet("rows of a table joined", table.sizes.len() > 2);
    }
}

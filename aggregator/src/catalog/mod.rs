//! The definitions of streams, views, rules, lookup tables and alerts, and the statements that change them.
//!
//! A catalog is a value: applying SQL gives a new one and leaves the old as it was. Ids come from
//! one counter and are never reused, so data stored under an id cannot be mistaken for another's.

mod alert;
mod alter;
mod change;
mod losses;
mod readers;
mod repair;
mod rule;
mod stored;
mod table;
#[cfg(test)]
mod tests;
mod view;
mod view_change;
mod view_plan;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use cougar_rules::Rule;
pub use cougar_sql::Named;
use cougar_sql::lookup::Tables;
pub use cougar_sql::lookup::{Rows, Table};
pub use cougar_sql::stream::{Formats, Stream, StreamColumn};
use serde::{Deserialize, Serialize};
pub use view::{Lineage, State, View};

pub use self::alert::{Alert, Defined, Receiver, ReceiverKind};
pub use self::repair::{Repair, RepairKind, Replacement};

use cougar_sql::{self as sql, SqlError};

use self::change::Change;
use crate::tenant::Tenant;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "stored::Stored", try_from = "stored::Stored")]
pub struct Catalog {
    version: u64,
    definitions_version: u64,
    last_id: u64,
    streams: BTreeMap<String, StreamEntry>,
    views: BTreeMap<String, ViewEntry>,
    rules: BTreeMap<String, RuleEntry>,
    tables: BTreeMap<String, table::TableEntry>,
    rows: Tables,
    alerts: alert::ByName<Alert>,
    receivers: alert::ByName<Receiver>,
    /// Those that some partition may have yet to save, oldest first.
    repairs: Vec<Arc<Repair>>,
}

#[derive(Debug, Clone, Default)]
struct StreamEntry {
    stream: Arc<Stream>,
    /// How many columns it was created with. Each count since then is an earlier definition.
    first_columns: usize,
    /// What ALTER STREAM has replaced, so that a file which has the old definition still applies.
    earlier_columns: Vec<StreamColumn>,
    earlier_options: Vec<BTreeMap<String, String>>,
}

#[derive(Debug, Clone)]
struct ViewEntry {
    view: Arc<View>,
    /// The SQL of its earlier definitions, oldest first.
    earlier: Vec<String>,
}

#[derive(Debug, Clone)]
struct RuleEntry {
    rule: Arc<Rule>,
    /// The SQL of its earlier definitions, oldest first.
    earlier: Vec<String>,
}

#[derive(Debug)]
pub struct Applied {
    pub catalog: Catalog,
    /// What each statement did, such as "created view traffic".
    pub outcomes: Vec<String>,
    /// A sentence for each piece of history that the change as a whole destroys.
    pub losses: Vec<String>,
    /// By place among the outcomes, those to which a node has more to add.
    pub follow_ups: Vec<(usize, FollowUp)>,
    /// Whether the first release would misread the change.
    pub repairs_history: bool,
}

#[derive(Debug)]
pub enum FollowUp {
    ReplacedRule(String),
    Deleted,
}

impl From<Catalog> for Applied {
    /// For a change that no statement made.
    fn from(catalog: Catalog) -> Self {
        let (outcomes, losses, follow_ups) = Default::default();
        Self { catalog, outcomes, losses, follow_ups, repairs_history: false }
    }
}

impl Catalog {
    /// Rises whenever a definition changes, or a table's rows.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// In the order of their names. Each rule's output is among them.
    pub fn streams(&self) -> impl Iterator<Item = &Arc<Stream>> {
        self.streams.values().map(|entry| &entry.stream)
    }

    pub fn stream(&self, name: &str) -> Option<&Arc<Stream>> {
        self.streams.get(name).map(|entry| &entry.stream)
    }

    pub fn stream_by_id(&self, id: u64) -> Option<&Arc<Stream>> {
        self.streams().find(|stream| stream.id == id)
    }

    pub fn view_by_id(&self, id: u64) -> Option<&Arc<View>> {
        self.views().find(|view| view.id == id)
    }

    /// In the order of their names.
    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.views.values().map(|entry| &entry.view)
    }

    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.get(name).map(|entry| &entry.view)
    }

    /// In the order of their names.
    pub fn rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.values().map(|entry| &entry.rule)
    }

    pub fn rule(&self, name: &str) -> Option<&Arc<Rule>> {
        self.rules.get(name).map(|entry| &entry.rule)
    }

    /// Just the views and tables that are open to `tenant`, so that no listing or hint can name another.
    pub fn open_to(&self, tenant: &Tenant) -> Self {
        let mut open = Self { version: self.version, ..Self::default() };
        for name in &tenant.views {
            let view = self.views.get(name).filter(|entry| tenant.has_keys_in(&entry.view));
            let entry = |it: &ViewEntry| ViewEntry { view: it.view.clone(), earlier: Vec::new() };
            open.views.extend(view.map(|it| (name.clone(), entry(it))));
            if let Some(entry) = self.tables.get(name) {
                let id = entry.table.id;
                open.tables.insert(name.clone(), entry.clone());
                open.rows.extend(self.rows.get(&id).map(|rows| (id, rows.clone())));
            }
        }
        open
    }

    /// As [`apply_at`](Self::apply_at), for a catalog that has no history and so needs no clock.
    pub fn apply(&self, sql: &str, formats: &dyn Formats) -> Result<Applied, SqlError> {
        self.apply_at(sql, formats, 0)
    }

    /// Applies all of the statements in `sql`, or none.
    pub fn apply_at(
        &self,
        sql: &str,
        formats: &dyn Formats,
        now_micros: i64,
    ) -> Result<Applied, SqlError> {
        let mut change = Change::new(self, formats, now_micros);
        sql::each_statement(sql, |statement| change.run(statement))?;
        change.check_renames()?;
        let Change { mut catalog, emptied, outcomes, follow_ups, repairs_history, .. } = change;
        if catalog.same_definitions(self) {
            let changed = std::mem::replace(&mut catalog, self.clone());
            for table in
                self.tables().filter(|it| changed.rows_version(it) != self.rows_version(it))
            {
                catalog.set_rows(changed.rows[&table.id].clone(), self.version + 1);
            }
        } else {
            (catalog.version, catalog.definitions_version) = (self.version + 1, self.version + 1);
        }
        let mut losses = losses::between(self, &catalog);
        losses.extend(losses::of_tables(self, &catalog, &emptied));
        Ok(Applied { losses, catalog, outcomes, follow_ups, repairs_history })
    }

    fn same_definitions(&self, other: &Self) -> bool {
        let revision = |rule: &Arc<Rule>| rule.revision;
        self.streams().eq(other.streams())
            && self.repairs.len() == other.repairs.len()
            && alert::are_same(&self.alerts, &other.alerts)
            && alert::are_same(&self.receivers, &other.receivers)
            && self.tables().eq(other.tables())
            && self.rules().map(revision).eq(other.rules().map(revision))
            && self.views().map(|it| it.identity()).eq(other.views().map(|it| it.identity()))
    }

    fn kind_of(&self, name: &str) -> Option<&'static str> {
        let other = self.rule(name).map(|_| "rule").or(self.table(name).map(|_| "table"));
        other.or(self.stream(name).map(|_| "stream")).or(self.view(name).map(|_| "view"))
    }

    fn put_stream(&mut self, stream: Stream) {
        let (first_columns, stream) = (stream.columns.len(), Arc::new(stream));
        let entry = StreamEntry { stream, first_columns, ..StreamEntry::default() };
        self.streams.insert(entry.stream.name.clone(), entry);
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

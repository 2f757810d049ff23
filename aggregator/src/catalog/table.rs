//! Lookup tables in a catalog, and the statements that change them.
//!
//! A table's rows are part of the catalog's value. So they change all or nothing with the definitions, a
//! change is decided once in a cluster, and whoever holds a catalog has the tables of one moment.

use std::sync::Arc;

use cougar_sql::codec::Corrupt;
use cougar_sql::lookup::{Columns, MAX_ROWS, Rows, Run, Table, Tables};
use cougar_sql::syntax::statement::IfExists;
use cougar_sql::syntax::table::{CreateTable, Delete, Insert};
use cougar_sql::{Name, SqlError};

use super::Catalog;
use super::change::Change;

const MAX_TABLES: usize = 1_000;

#[derive(Debug, Clone)]
pub(super) struct TableEntry {
    pub table: Arc<Table>,
    /// That of the catalog in which its rows last changed.
    pub version: u64,
    /// With `runs`, all that a stored catalog has of the rows.
    pub len: usize,
    pub runs: Vec<String>,
}

impl Catalog {
    /// In the order of their names.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values().map(|entry| &entry.table)
    }

    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.get(name).map(|entry| &entry.table)
    }

    /// Every table's rows. A catalog that has just been read has none until [`load_rows`](Self::load_rows)
    /// or [`set_rows`](Self::set_rows).
    pub fn rows(&self) -> &Tables {
        &self.rows
    }

    /// How many rows a table has, which is known even while they are not loaded.
    pub fn row_count(&self, table: &Table) -> usize {
        self.entry(table).map_or(0, |entry| entry.len)
    }

    /// The version of the catalog in which a table's rows last changed.
    pub fn rows_version(&self, table: &Table) -> Option<u64> {
        self.entry(table).map(|entry| entry.version)
    }

    /// The last version that changed more than rows.
    pub fn definitions_version(&self) -> u64 {
        self.definitions_version
    }

    /// Whether a batch of `stream` that was routed under an earlier `version` would be routed the same now.
    pub fn routes_as_in(&self, version: u64, stream: u64) -> bool {
        let views = self.views().filter(|view| view.stream == stream);
        let mut tables = views.flat_map(|view| &view.lookups).map(|lookup| &lookup.table);
        version == self.version
            || version >= self.definitions_version
                && tables.all(|table| self.rows_version(table) <= Some(version))
    }

    /// Every run of every table.
    pub fn runs(&self) -> impl Iterator<Item = (&Table, &Arc<Run>)> {
        self.rows.values().flat_map(|rows| rows.runs().iter().map(|run| (&**rows.table(), run)))
    }

    pub fn rows_bytes(&self) -> usize {
        self.rows.values().map(|rows| rows.heap_bytes()).sum()
    }

    /// Reads each run that a stored catalog names, unless `known` has it.
    pub fn load_rows<E: From<Corrupt>>(
        &mut self,
        known: &Tables,
        read: impl Fn(&str) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        for TableEntry { table, len, runs, .. } in self.tables.values() {
            let rows = Rows::load(table, runs, *len, known.get(&table.id).map(|it| &**it), &read)?;
            self.rows.insert(table.id, Arc::new(rows));
        }
        Ok(())
    }

    /// Gives a table the rows that it has had since `version`, which becomes the catalog's if it is later.
    pub fn set_rows(&mut self, rows: Arc<Rows>, version: u64) {
        let table = rows.table().clone();
        let runs = rows.runs().iter().map(|run| run.id().to_owned()).collect();
        let entry = TableEntry { table: table.clone(), version, len: rows.len(), runs };
        self.tables.insert(table.name.clone(), entry);
        self.rows.insert(table.id, rows);
        self.version = self.version.max(version);
    }

    /// The definitions alone, for a holder that should not keep old rows in memory.
    pub fn without_rows(self: Arc<Self>) -> Arc<Self> {
        if self.rows.is_empty() {
            self
        } else {
            Arc::new(Self { rows: Tables::new(), ..Self::clone(&self) })
        }
    }

    /// The views and rules that join a table.
    pub fn readers(&self, table: &Table) -> Vec<&str> {
        let views = self.views().filter(|view| view.tables().any(|it| it.id == table.id));
        let rules = self.rules().filter(|rule| rule.tables().any(|it| it.id == table.id));
        views.map(|view| &*view.name).chain(rules.map(|rule| &*rule.name)).collect()
    }

    fn entry(&self, table: &Table) -> Option<&TableEntry> {
        self.tables.get(&table.name).filter(|entry| entry.table.id == table.id)
    }
}

impl Change<'_> {
    pub fn table(&self, name: &Name) -> Result<Arc<Table>, SqlError> {
        let table = self.catalog.table(&name.text).cloned();
        table.ok_or_else(|| match self.catalog.kind_of(&name.text) {
            Some("stream") => name.error(format!(
                "\"{}\" is a stream, not a table; only a rule joins streams, and a view can read that",
                name.text
            )),
            Some(kind) => name.error(format!(
                "\"{}\" is a {kind}, not a table; name one that CREATE TABLE has made",
                name.text
            )),
            None => name.unknown("table", self.catalog.tables.keys().map(String::as_str)),
        })
    }

    pub fn create_table(&mut self, definition: CreateTable) -> Result<String, SqlError> {
        let (name, if_exists) = (definition.name.clone(), definition.if_exists);
        let mut table = Table::new(definition)?;
        self.formats.complete(&mut table.as_stream("csv")).map_err(|cause| name.error(cause))?;
        let verb = match (self.catalog.table(&name.text).cloned(), if_exists) {
            (None, _) if self.catalog.tables.len() >= MAX_TABLES => {
                let limit =
                    format!("there are {MAX_TABLES} tables, which is the limit; DROP some first");
                return Err(name.error(limit));
            }
            (None, _) => self.check_new_name(&name).map(|()| "created")?,
            (Some(old), IfExists::Replace) if old.matches(&table) => {
                self.emptied.insert(old.id);
                self.put_rows(Rows::empty(&old));
                return Ok(format!("replaced table {}", name.text));
            }
            (Some(old), IfExists::Replace) => {
                self.remove_table(&name, &old).map(|()| "replaced")?
            }
            (Some(old), _) if old.matches(&table) || if_exists == IfExists::Keep => {
                return Ok(format!("table {} is unchanged", name.text));
            }
            (Some(_), _) => {
                return Err(name.error(format!(
                    "table \"{}\" already exists with another definition; CREATE OR REPLACE TABLE \
                     changes that, and empties it",
                    name.text
                )));
            }
        };
        table.id = self.catalog.new_id();
        self.put_rows(Rows::empty(&Arc::new(table)));
        Ok(format!("{verb} table {}", name.text))
    }

    pub fn insert(&mut self, insert: &Insert) -> Result<String, SqlError> {
        let table = self.table(&insert.table)?;
        let (count, added) = (insert.rows.len(), table.inserted(insert)?);
        if self.catalog.row_count(&table) + count > MAX_ROWS {
            return Err(insert.table.error(format!("a table has at most {MAX_ROWS} rows")));
        }
        self.change_rows(&table, &[], &[added]);
        Ok(format!("inserted {} into table {}", rows_in_words(count), table.name))
    }

    pub fn delete_rows(&mut self, delete: &Delete) -> Result<String, SqlError> {
        let table = self.table(&delete.from)?;
        let removed = table.deleted(delete, &self.catalog.rows[&table.id])?;
        let count = removed[0].len();
        if count > 0 {
            self.change_rows(&table, &[removed], &[]);
        }
        Ok(format!("deleted {} from table {}", rows_in_words(count), table.name))
    }

    pub fn drop_table(&mut self, name: &Name, if_exists: bool) -> Result<String, SqlError> {
        match self.catalog.kind_of(&name.text) {
            None if if_exists => Ok(format!("table {} does not exist", name.text)),
            Some(kind) if kind != "table" => Err(Self::other_kind(name, kind)),
            _ => {
                self.remove_table(name, &*self.table(name)?)?;
                Ok(format!("dropped table {}", name.text))
            }
        }
    }

    fn remove_table(&mut self, name: &Name, table: &Table) -> Result<(), SqlError> {
        let readers = self.catalog.readers(table).join(", ");
        if !readers.is_empty() {
            let message =
                format!("table \"{}\" is read by {readers}; drop each of those first", name.text);
            return Err(name.error(message));
        }
        self.catalog.tables.remove(&table.name);
        self.catalog.rows.remove(&table.id);
        Ok(())
    }

    fn change_rows(&mut self, table: &Table, removed: &[Columns], added: &[Columns]) {
        self.put_rows(self.catalog.rows[&table.id].changed(removed, added, self.version()));
    }

    fn put_rows(&mut self, rows: Rows) {
        self.catalog.set_rows(Arc::new(rows), self.version());
    }
}

pub(super) fn rows_in_words(count: usize) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}

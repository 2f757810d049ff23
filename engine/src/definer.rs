//! Changes a partition's definitions of streams, views, rules and lookup tables, and those tables' rows.

use std::sync::Arc;

use cougar_aggregator::catalog::{Applied, Catalog, Rows, Stream};
use cougar_aggregator::query::Now;
use cougar_ingest::format::Formats;
use cougar_ingest::record::{Entry, RecordBuilder, RowChanges, TableChange};
use cougar_select::{Query, Request};
use cougar_sql::SqlError;
use cougar_sql::batch::Batch;
use parking_lot::Mutex;

use crate::checkpointer::Checkpointer;
use crate::committer::{Committer, Write};
use crate::config::{table_bytes, tables_too_large};
use crate::context::Context;
use crate::history::History;
use crate::partition::decoders;
use crate::rules::Scheduler;
use crate::{Config, Error, ErrorKind};

pub(crate) struct Definer {
    pub context: Arc<Context>,
    pub history: Arc<History>,
    pub checkpointer: Arc<Checkpointer>,
    pub committer: Arc<Committer>,
    pub rules: Arc<Scheduler>,
    /// Held from reading the catalog until its successor is applied.
    pub one_at_a_time: Mutex<()>,
}

impl Definer {
    /// Installs the catalog that `change` makes of the present one, if it is a later version.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&Catalog) -> Result<(Arc<Catalog>, T), Error>,
    ) -> Result<T, Error> {
        let turn = self.one_at_a_time.lock();
        let mut current = self.history.partition.catalog();
        let (catalog, outcome) = change(&current)?;
        if catalog.version() <= current.version() {
            return Ok(outcome);
        }
        let warming = self.rules.prepare_for(&catalog)?;
        let (warm_from, now_micros) =
            (warming.as_ref().map(|(position, _pin)| *position), self.context.retention_micros());
        // A change of rows does not count if a former owner's record has come before it.
        while current.version() < catalog.version() {
            let has_rules = current.rules().next().is_some();
            let (batches, rows) = row_changes(&current, &catalog, has_rules);
            let entry = match rows {
                Some(rows) if catalog.definitions_version() <= current.version() => {
                    Entry::Rows(rows)
                }
                rows => Entry::Catalog { catalog: catalog.clone(), now_micros, warm_from, rows },
            };
            let (mut write, mut memory) =
                (Write::new(batches, entry), self.context.budget.requests.reservation());
            write.prepared.catalog = Some(catalog.clone());
            memory.force(write.heap_bytes());
            self.committer.submit(write)?;
            current = self.history.partition.catalog();
        }
        drop((warming, turn));
        // The log is kept for a rule's warming until that has been saved.
        if warm_from.is_some() && !self.context.health.is_store_failing() {
            self.checkpointer.checkpoint().ok();
        }
        Ok(outcome)
    }
}

/// How the rows of tables differ between two catalogs. `None` if neither has a table.
///
/// A dropped table's rows are logged only if `has_rules`, since one that is behind may yet need them.
fn row_changes(
    from: &Catalog,
    to: &Catalog,
    has_rules: bool,
) -> (RecordBuilder, Option<RowChanges>) {
    let (mut record, mut tables) = (RecordBuilder::default(), Vec::new());
    let mut add = |batches: &mut dyn Iterator<Item = Batch>| {
        batches.fold(0, |count, batch| {
            record.add(&batch);
            count + 1
        })
    };
    let changed = to.tables().filter(|table| to.rows_version(table) != from.rows_version(table));
    let dropped = from.tables().filter(|table| has_rules && to.rows_version(table).is_none());
    for table in changed.chain(dropped) {
        let empty = Arc::new(Rows::empty(table));
        let [old, new] = [from, to].map(|catalog| catalog.rows().get(&table.id).unwrap_or(&empty));
        let (removed, added) = (add(&mut old.lacking_in(new)), add(&mut new.lacking_in(old)));
        let version = to.rows_version(table).unwrap_or(to.version());
        tables.push(TableChange { table: table.id, version, removed, added });
    }
    let has_tables = from.tables().chain(to.tables()).next().is_some();
    (record, has_tables.then_some(RowChanges { from: from.version(), tables }))
}

/// Tables that are over their share, as after a start with less memory, may still shrink.
pub(crate) fn check_table_memory(
    from: &Catalog,
    to: &Catalog,
    config: &Config,
) -> Result<(), String> {
    let rows = |catalog: &Catalog| catalog.tables().map(|it| catalog.row_count(it)).sum::<usize>();
    let (before, after) = (from.rows_bytes(), to.rows_bytes());
    // A DELETE takes a little more until its run is merged.
    let is_deletion = rows(to) < rows(from) && after <= before + before / 8;
    let fits = after <= table_bytes(config).max(before) || is_deletion;
    if fits { Ok(()) } else { Err(tables_too_large(config)) }
}

/// What `statements` would make of `current`. Once a catalog is in a log it cannot be refused, so
/// whatever can fail is tried here.
pub fn plan_change(
    current: &Catalog,
    statements: &str,
    allow_data_loss: bool,
    config: &Config,
    now_micros: i64,
) -> Result<Applied, Error> {
    let applied = current.apply_at(statements, &Formats, now_micros)?;
    if !allow_data_loss && !applied.losses.is_empty() {
        return Err(ErrorKind::Sql { position: None }.because(format!(
            "these statements would lose data: {}; pass --allow-data-loss if that is meant",
            applied.losses.join("; ")
        )));
    }
    let is_new = |stream: &&Arc<Stream>| current.streams().all(|old| old.id != stream.id);
    for stream in applied.catalog.streams().filter(is_new) {
        let Some(topic) = stream.options.get("topic") else { continue };
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let fault = if !(1..=249).contains(&topic.len()) || !topic.bytes().all(allowed) {
            "a topic's name is 1 to 249 letters, digits, dots, _ and -"
        } else if !config.reads_topics {
            "this node reads no topics; start it with --kafka"
        } else {
            continue;
        };
        let message = format!("stream {} cannot read the topic \"{topic}\": {fault}", stream.name);
        return Err(ErrorKind::Sql { position: None }.because(message));
    }
    check_table_memory(current, &applied.catalog, config)
        .map_err(|cause| ErrorKind::Sql { position: None }.because(cause))?;
    decoders(&applied.catalog)?;
    check_alerts(current, &applied.catalog, statements, Now::at(now_micros))?;
    Ok(applied)
}

/// Each alert's SELECT must be sound when it is made, and stay so through any change to what it reads.
fn check_alerts(
    current: &Catalog,
    next: &Catalog,
    statements: &str,
    now: Now,
) -> Result<(), Error> {
    let is_same = current.streams().eq(next.streams())
        && current.tables().eq(next.tables())
        && current.views().map(|it| it.identity()).eq(next.views().map(|it| it.identity()));
    for alert in next.alerts() {
        let plan = |catalog: &Catalog, sql: &str| {
            let query =
                Query::plan(catalog, &Request::new(sql), now).map_err(|error| match error {
                    cougar_select::Error::Sql(error) => error,
                    other => SqlError::new(other.to_string()),
                })?;
            let columns = Vec::from_iter(query.output_columns().iter().map(|it| it.name.as_str()));
            alert
                .message
                .iter()
                .try_for_each(|message| message.check(&columns).map_err(SqlError::new))
        };
        let is_new = current.alert(&alert.name).is_none_or(|old| old.sql != alert.sql);
        let Some(Err(error)) = (is_new || !is_same).then(|| plan(next, &alert.query)) else {
            continue;
        };
        if is_new {
            // With blanks for all that came before it, the error has its place in the whole text.
            let before = statements[..statements.rfind(&alert.query).unwrap_or(0)].chars();
            let blanks = String::from_iter(before.map(|it| if it == '\n' { it } else { ' ' }));
            return Err(plan(next, &(blanks + &alert.query)).err().unwrap_or(error).into());
        } else if plan(current, &alert.query).is_ok() {
            return Err(ErrorKind::Sql { position: None }.because(format!(
                "alert {} would fail, since {}; change or drop it too",
                alert.name,
                error.message()
            )));
        }
    }
    Ok(())
}

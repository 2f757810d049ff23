//! Lookup tables as they were at an earlier position, for those who read the log again.
//!
//! A record that changes a table has the old rows as well as the new. So any position in the log can be
//! reached from the present by undoing records, and no old version of a table has to be kept.

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::{Rows, Table};
use cougar_ingest::record::{Record, RowChanges};
use cougar_sql::lookup::Tables;

use crate::history::History;
use crate::partition::{Head, Partition};
use crate::{Error, ErrorKind};

/// Records are undone from the last to the first, so about this many bytes of them are held at a time.
const HELD_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct PastTables {
    pub rows: Tables,
    /// The rows have the effect of every record up to here, and of none later.
    position: u64,
}

impl PastTables {
    /// As they are at the head. One that has been dropped has no rows there.
    pub fn now<'a>(head: &Head, wanted: impl Iterator<Item = &'a Arc<Table>>) -> Self {
        let mut now = Self { rows: Tables::new(), position: 0 };
        for table in wanted {
            let rows = head.metadata.catalog.rows().get(&table.id).cloned();
            now.rows.insert(table.id, rows.unwrap_or_else(|| Arc::new(Rows::empty(table))));
            let changed = head.metadata.tables.get(&table.id).map(|known| known.changed);
            now.position = now.position.max(changed.unwrap_or(head.position));
        }
        now
    }

    /// The rows of the `wanted` tables at a position that the log still has.
    pub fn at<'a>(
        history: &Arc<History>,
        wanted: impl Iterator<Item = &'a Arc<Table>>,
        position: u64,
    ) -> Result<Tables, Error> {
        let mut tables = history.partition.read(|head| Self::now(head, wanted));
        tables.rewind(history, position).map(|()| tables.rows)
    }

    /// Goes back to `position`. That reads the log, unless none of the tables has changed since.
    pub fn rewind(&mut self, history: &Arc<History>, position: u64) -> Result<(), Error> {
        // Where each stretch of the log begins that is still to be undone. The first reading finds them.
        let mut starts = vec![position];
        while let Some(mut start) = starts.pop().filter(|start| *start < self.position) {
            let mut reader = history.unpinned_reader(start).with_deletions_until(0);
            if reader.position() > start {
                return Err(ErrorKind::Damaged.because("the log no longer has a table's changes"));
            }
            let (mut held, mut held_bytes) = (Vec::<(u64, Vec<u8>, RowChanges)>::new(), 0);
            let _ = reader.read(self.position, |record| {
                let is_wanted =
                    |it: &RowChanges| it.tables.iter().any(|it| self.rows.contains_key(&it.table));
                if let Some(changes) = record.row_changes()?.filter(is_wanted) {
                    if let Some((end, ..)) = held.last().filter(|_| held_bytes > HELD_BYTES) {
                        starts.push(std::mem::replace(&mut start, *end));
                        (held, held_bytes) = (Vec::new(), 0);
                    }
                    held_bytes += record.bytes.len();
                    held.push((record.end, record.bytes.to_vec(), changes));
                }
                Ok(ControlFlow::Continue(()))
            })?;
            while let Some((end, bytes, changes)) = held.pop() {
                for (id, rows) in &mut self.rows {
                    if let Some((delta, _)) = changes.delta(*id, Record { end, bytes: &bytes })? {
                        *rows = Arc::new(rows.apply(delta.reversed(), 0)?);
                    }
                }
            }
            self.position = start;
        }
        Ok(())
    }
}

/// Takes `tables`, which are as they were just before `record`, past it.
pub fn follow(
    tables: &mut Tables,
    record: Record<'_>,
    changes: &RowChanges,
    partition: &Partition,
) -> Result<(), Error> {
    for change in &changes.tables {
        let Some(rows) = tables.get_mut(&change.table) else { continue };
        // A reader that keeps up shares the partition's rows.
        let latest = partition.read(|head| {
            head.metadata.tables.get(&change.table).filter(|known| known.changed == record.end)?;
            head.metadata.catalog.rows().get(&change.table).cloned()
        });
        if let Some(latest) = latest {
            *rows = latest;
        } else if let Some((delta, version)) = changes.delta(change.table, record)? {
            *rows = Arc::new(rows.apply(delta, version)?);
        }
    }
    Ok(())
}

/// The position before which at least one of these tables did not exist.
pub fn created<'a>(head: &Head, tables: impl Iterator<Item = &'a Arc<Table>>) -> u64 {
    let known = tables.filter_map(|table| head.metadata.tables.get(&table.id));
    known.map(|known| known.created).max().unwrap_or(0)
}

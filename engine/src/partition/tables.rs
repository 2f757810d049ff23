//! What a record does to the rows of lookup tables.

use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rows};
use cougar_ingest::record::{Record, RowChanges};
use serde::{Deserialize, Serialize};

use super::Head;
use crate::Error;

/// The ends of two records.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TableMetadata {
    pub created: u64,
    /// The last that changed its rows.
    pub changed: u64,
}

impl Head {
    /// The catalog after `record`: `next` if it brings definitions, with the rows that `changes` lead to.
    /// `None` if those were worked out from another catalog, as when a former owner's record came first.
    pub(super) fn with_rows(
        &mut self,
        next: Option<&Catalog>,
        changes: &RowChanges,
        record: Record<'_>,
        prepared: Option<Arc<Catalog>>,
    ) -> Result<Option<Arc<Catalog>>, Error> {
        let current = &self.metadata.catalog;
        if changes.from != current.version() {
            self.metadata.duplicates.insert(record.end);
            return Ok(None);
        }
        let replayed = || replay(current, next.unwrap_or(current), changes, record);
        let catalog = prepared.map_or_else(replayed, Ok)?;
        let known = &mut self.metadata.tables;
        known.retain(|id, _| catalog.rows().contains_key(id));
        for change in changes.tables.iter().filter(|it| catalog.rows().contains_key(&it.table)) {
            let new = TableMetadata { created: record.end, changed: 0 };
            known.entry(change.table).or_insert(new).changed = record.end;
        }
        Ok(Some(catalog))
    }

    /// Takes the same rows as another holder has them, so that a process keeps them once.
    pub(super) fn share_rows(&mut self, same: &Catalog) {
        let own = &mut self.metadata.catalog;
        if same.version() != own.version() {
            return;
        }
        for (id, rows) in same.rows() {
            let version = own.rows_version(rows.table());
            if let Some(version) = version.filter(|_| !Arc::ptr_eq(&own.rows()[id], rows)) {
                Arc::make_mut(own).set_rows(rows.clone(), version);
            }
        }
    }
}

fn replay(
    current: &Catalog,
    next: &Catalog,
    changes: &RowChanges,
    record: Record<'_>,
) -> Result<Arc<Catalog>, Error> {
    let mut catalog = next.clone();
    for table in next.tables() {
        let rows = current.rows().get(&table.id).cloned();
        let rows = rows.unwrap_or_else(|| Arc::new(Rows::empty(table)));
        match changes.delta(table.id, record)? {
            Some((delta, version)) => {
                catalog.set_rows(Arc::new(rows.apply(delta, version)?), version)
            }
            None => catalog.set_rows(rows, next.rows_version(table).unwrap_or_default()),
        }
    }
    Ok(Arc::new(catalog))
}

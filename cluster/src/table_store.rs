//! The rows of lookup tables, which are too large for ZooKeeper. Its catalog names their runs, and those are
//! in the first partition's store.
//!
//! Runs are stored before the catalog that names them, so the catalog's compare-and-set decides the change.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_checkpoint::SharedBlobs;
use cougar_checkpoint::store::Store;
use cougar_engine::Error;
use cougar_sql::lookup::Run;

pub struct TableStore(SharedBlobs);

fn run_ids(catalog: &Catalog) -> BTreeSet<&str> {
    catalog.runs().map(|(_, run)| run.id()).collect()
}

impl TableStore {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(SharedBlobs(store))
    }

    /// Stores the runs of `next` that `stored` does not have.
    pub fn put(&self, next: &Catalog, stored: &Catalog) -> Result<(), Error> {
        let stored = run_ids(stored);
        let mut new = next.runs().filter(|(_, run)| !stored.contains(run.id()));
        Ok(new.try_for_each(|(table, run)| self.0.put(run.id(), &run.write(table)))?)
    }

    /// Gives a catalog from ZooKeeper its rows, reading only those that `known` lacks.
    pub fn load(&self, catalog: &mut Catalog, known: &Catalog) -> Result<(), Error> {
        catalog.load_rows(known.rows(), |id| Ok(self.0.get(id)?))
    }

    /// Once `current` has replaced `previous`, deletes the runs that no catalog can come to name. One that was
    /// made for a later version may be part of a change that is under way.
    pub fn clean_up(&self, current: &Catalog, previous: &Catalog) {
        let named = run_ids(current);
        if named == run_ids(previous) {
            return;
        }
        let is_past = |id: &str| Run::version_of(id).is_some_and(|it| it <= current.version());
        if let Err(error) = self.0.delete(|id| is_past(id) && !named.contains(id)) {
            tracing::warn!(%error, "a table's old rows stay in the store until its next change");
        }
    }
}

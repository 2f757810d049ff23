//! A node by itself, as the host of its one partition.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cougar_aggregator::catalog::{Applied, Catalog};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::scan::ScanMemory;

use super::host::{Change, Host, NodeRef, Remotes};
use crate::{Config, Error, Node, Status};

impl Host for Node {
    fn config(&self) -> &Config {
        &self.context.config
    }

    fn now_micros(&self) -> i64 {
        self.context.now_micros()
    }

    fn request_memory(&self) -> &Pool {
        &self.context.budget.requests
    }

    fn query_memory(&self) -> &ScanMemory {
        &self.context.budget.queries
    }

    fn local(&self, _: u32) -> Option<NodeRef<'_>> {
        Some(Box::new(self))
    }

    fn remotes(&self) -> Option<&dyn Remotes> {
        None
    }

    fn known_catalog(&self) -> Arc<Catalog> {
        self.catalog()
    }

    fn latest_catalog(&self) -> Result<Arc<Catalog>, Error> {
        Ok(self.catalog())
    }

    fn change_catalog(&self, change: Change<'_>) -> Result<Applied, Error> {
        self.definer.change(|current| change(current).map(|it| (Arc::new(it.catalog.clone()), it)))
    }

    fn process_status(&self) -> Status {
        self.describe()
    }

    fn change_count(&self) -> u64 {
        self.context.changes.load(Relaxed)
    }

    fn check_alive(&self) -> Result<(), Error> {
        self.context.tasks.check()
    }

    fn shut_down(&self) -> Result<(), Error> {
        self.stop();
        self.checkpointer.checkpoint()
    }
}

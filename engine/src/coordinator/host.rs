//! What the coordinator needs of the process that it runs in, and of the rest of a cluster.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::catalog::{Applied, Catalog};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::scan::{Coverage, ScanMemory};
use cougar_checkpoint::tools::Reader;
use parking_lot::Mutex;

use crate::{CallError, Config, Error, Member, Node, Sink, Status, StoredFormat};

pub type NodeRef<'a> = Box<dyn Deref<Target = Node> + 'a>;

/// Makes the next catalog of the present one. It may be called again if another change comes first.
pub type Change<'a> = &'a dyn Fn(&Catalog) -> Result<Applied, Error>;

/// A process that has partitions. Whatever implements it is a [`Service`](crate::Service).
pub trait Host: Send + Sync {
    fn config(&self) -> &Config;

    fn now_micros(&self) -> i64;

    fn request_memory(&self) -> &Pool;

    fn query_memory(&self) -> &ScanMemory;

    /// The partition, if this process serves it.
    fn local(&self, partition: u32) -> Option<NodeRef<'_>>;

    /// `None` on a single node.
    fn remotes(&self) -> Option<&dyn Remotes>;

    fn known_catalog(&self) -> Arc<Catalog>;

    /// With every change that has been made anywhere.
    fn latest_catalog(&self) -> Result<Arc<Catalog>, Error>;

    /// Decides a change of definitions, once for all partitions.
    fn change_catalog(&self, change: Change<'_>) -> Result<Applied, Error>;

    /// These four are those of [`Service`](crate::Service), which are about the process itself.
    fn process_status(&self) -> Status;
    fn change_count(&self) -> u64;
    fn check_alive(&self) -> Result<(), Error>;
    fn shut_down(&self) -> Result<(), Error>;
}

/// The rest of a cluster.
pub trait Remotes: Member {
    fn partitions(&self) -> u32;

    /// Where the other nodes reach this one.
    fn address(&self) -> &str;

    /// Where a source's position or an idempotency key is kept. This can never change.
    fn partition_of(&self, name: &str) -> u32;

    /// For a request that any partition can take.
    fn any_partition(&self) -> u32;

    /// The address of a partition's owner.
    fn owner(&self, partition: u32) -> Option<String>;

    fn since_owners_changed(&self) -> Duration;

    /// Waits for a change of owners, as [`Notify::wait`](crate::Notify::wait) does.
    fn await_owners(&self, seen: &mut u64, timeout: Duration);

    /// Has the node at `address` [`serve`](super::serve) a request.
    fn call(
        &self,
        address: &str,
        request: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
    ) -> Result<Vec<u8>, CallError>;

    /// Has these local partitions apply all that any node has acknowledged for them.
    fn catch_up(&self, partitions: &[u32]) -> Result<(), Error>;

    /// For reading the checkpoint of a partition whose owner is out of reach.
    fn reader(&self, partition: u32) -> Reader;

    /// Whether every node reads it.
    fn all_read(&self, format: StoredFormat) -> bool;

    fn coverage_hints(&self) -> &CoverageHints;
}

/// By view id and `committed`: the coverage that the last scan found. Partial results are made to suit
/// a coverage, so a scan that guesses it wrongly has to be run again.
#[derive(Default)]
pub struct CoverageHints(pub(super) Mutex<BTreeMap<(u64, bool), Coverage>>);

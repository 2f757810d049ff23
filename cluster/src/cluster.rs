//! A cluster's node, as the engine's coordinator and the HTTP server see it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::{Applied, Catalog};
use cougar_aggregator::memory::Pool;
use cougar_aggregator::scan::{Cancellation, ScanMemory};
use cougar_checkpoint::tools::Reader;
use cougar_engine::coordinator::{
    self, Change, CoverageHints, Host, NodeRef, Remotes, Request, Response,
};
use cougar_engine::{
    CallError, Clock, ClusterReport, Config, Error, ErrorKind, Member, Service, Sink, Status,
    StoredFormat, Tasks,
};
use serde::Serialize;
use subtle::ConstantTimeEq;
use xxhash_rust::xxh3::xxh3_64;

use crate::directory::Directory;
use crate::membership::Membership;
use crate::partitions::Partitions;
use crate::peers::{self, Peers};
use crate::{report, topics};

/// Dropping it stops it without checkpoints, as a crash would.
pub struct Cluster {
    pub(crate) config: Config,
    pub(crate) clock: Clock,
    pub(crate) started: Instant,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) queries: Arc<ScanMemory>,
    pub(crate) coverage_hints: Arc<CoverageHints>,
    /// False in a [`handle`](Self::handle).
    pub(crate) stops_on_drop: bool,
}

impl Cluster {
    /// The same node for one of its own threads, which must not keep it running.
    pub(crate) fn handle(&self) -> Self {
        Self {
            config: self.config.clone(),
            clock: self.clock.clone(),
            started: self.started,
            tasks: self.tasks.clone(),
            directory: self.directory.clone(),
            partitions: self.partitions.clone(),
            peers: self.peers.clone(),
            membership: self.membership.clone(),
            queries: self.queries.clone(),
            coverage_hints: self.coverage_hints.clone(),
            stops_on_drop: false,
        }
    }

    fn own_changes(&self) -> u64 {
        let changes = self.partitions.all().into_iter().map(|open| open.node.changes());
        changes.fold(self.directory.catalog().version(), u64::wrapping_add)
    }

    /// Once a catalog is decided, every partition has to take it.
    fn check_tables(&self, current: &Catalog, next: &Catalog) -> Result<(), Error> {
        let refuse = |cause: &str| Err(ErrorKind::Sql { position: None }.because(cause));
        let is_changed = next.tables().any(|it| next.rows_version(it) != current.rows_version(it));
        if is_changed && !self.directory.all_read(StoredFormat::TABLES_1) {
            return refuse(
                "a node of the cluster has a release without lookup tables; upgrade it first",
            );
        }
        // One record may have all the old rows and all the new.
        let room = self.partitions.resources.config.log_bytes / 3;
        let rows = |it: &Catalog| it.rows().values().map(|rows| rows.len()).sum::<usize>();
        let grows = next.rows_bytes() > current.rows_bytes() && rows(next) >= rows(current);
        if grows && next.rows_bytes() as u64 > room {
            return refuse(&format!(
                "the lookup tables would take over {} KiB, a third of what Kafka keeps of a partition's \
                 log; raise retention.bytes of the log's topic and start the nodes again",
                room >> 10
            ));
        }
        Ok(())
    }

    fn stop(&self) {
        self.tasks.stop();
        self.directory.change_own(|own| own.leaving = true);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.stops_on_drop {
            self.stop();
        }
    }
}

impl Host for Cluster {
    fn config(&self) -> &Config {
        &self.config
    }

    fn now_micros(&self) -> i64 {
        (self.clock)()
    }

    fn request_memory(&self) -> &Pool {
        &self.partitions.resources.requests
    }

    fn query_memory(&self) -> &ScanMemory {
        &self.queries
    }

    fn local(&self, partition: u32) -> Option<NodeRef<'_>> {
        Some(Box::new(self.partitions.get(partition)?.node.clone()))
    }

    fn remotes(&self) -> Option<&dyn Remotes> {
        Some(self)
    }

    fn known_catalog(&self) -> Arc<Catalog> {
        self.directory.catalog()
    }

    fn latest_catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.directory.latest_catalog()
    }

    fn change_catalog(&self, change: Change<'_>) -> Result<Applied, Error> {
        self.directory.change_catalog(|current| {
            let applied = change(current)?;
            self.check_tables(current, &applied.catalog)?;
            Ok((Arc::new(applied.catalog.clone()), applied))
        })
    }

    fn process_status(&self) -> Status {
        let mut status = report::status(&self.partitions);
        status.version = env!("CARGO_PKG_VERSION").into();
        status.uptime_seconds = self.started.elapsed().as_secs_f64();
        status.store.location.clone_from(&self.config.store);
        status.memory.limit_bytes = self.config.memory_bytes;
        status.memory.requests_bytes = self.request_memory().used() as u64;
        status.memory.queries_bytes = self.queries.used() as u64;
        status
    }

    fn change_count(&self) -> u64 {
        self.own_changes().wrapping_add(self.peers.changes())
    }

    fn check_alive(&self) -> Result<(), Error> {
        self.tasks.check()
    }

    /// Makes a last checkpoint of whatever no other node has taken.
    fn shut_down(&self) -> Result<(), Error> {
        let open = self.partitions.all();
        self.stop();
        let closed = open.iter().map(|open| open.node.close());
        // A partition that another node has fenced is that node's to save.
        let failed = closed.filter_map(Result::err).filter(|error| error.kind != ErrorKind::Fatal);
        let failure = failed.reduce(|first, _| first);
        let deadline = Instant::now() + Duration::from_secs(5);
        // A client can wait for ever for a server that has gone.
        while !self.tasks.have_ended() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        failure.map_or(Ok(()), Err)
    }
}

impl Remotes for Cluster {
    fn partitions(&self) -> u32 {
        self.partitions.numbers().end
    }

    fn address(&self) -> &str {
        &self.directory.url
    }

    fn partition_of(&self, name: &str) -> u32 {
        let hashed = || (xxh3_64(name.as_bytes()) % u64::from(self.partitions())) as u32;
        topics::share_of_source(name, self.partitions()).unwrap_or_else(hashed)
    }

    /// One of this node's own if it has any, which saves a hop.
    fn any_partition(&self) -> u32 {
        let slots = self.partitions.numbers().map(|partition| self.partitions.slot(partition));
        let own = slots.filter_map(|slot| Some(slot.assigned.and(slot.open)?.partition));
        fastrand::choice(Vec::from_iter(own))
            .unwrap_or_else(|| fastrand::u32(self.partitions.numbers()))
    }

    fn owner(&self, partition: u32) -> Option<String> {
        self.directory.owner(partition).map(|(url, _)| url)
    }

    fn since_owners_changed(&self) -> Duration {
        self.directory.owners_changed().elapsed()
    }

    fn await_owners(&self, seen: &mut u64, timeout: Duration) {
        self.directory.changed.wait(seen, timeout);
    }

    fn call(
        &self,
        address: &str,
        request: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
    ) -> Result<Vec<u8>, CallError> {
        self.peers.call(address, request, body, bulk)
    }

    fn catch_up(&self, partitions: &[u32]) -> Result<(), Error> {
        self.partitions.catch_up(partitions)
    }

    fn reader(&self, partition: u32) -> Reader {
        let resources = &self.partitions.resources;
        Reader::with_cache(
            resources.stores[partition as usize].clone(),
            resources.shared.cache(partition),
        )
    }

    fn all_read(&self, format: StoredFormat) -> bool {
        self.directory.all_read(format)
    }

    fn coverage_hints(&self) -> &CoverageHints {
        &self.coverage_hints
    }
}

impl Member for Cluster {
    fn report(&self) -> ClusterReport {
        report::cluster(&self.partitions, &self.peers, &self.membership)
    }

    fn admits(&self, secret: &[u8]) -> bool {
        self.directory.secret().as_bytes().ct_eq(secret).into()
    }

    fn answer(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, Error> {
        self.answer_until(call, body, bulk, &Cancellation::default())
    }

    fn answer_until(
        &self,
        call: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
        cancellation: &Cancellation,
    ) -> Result<Vec<u8>, Error> {
        fn about_the_node(output: impl Serialize) -> Result<Vec<u8>, Error> {
            Ok(coordinator::to_json(&Response { partitions: Vec::new(), stale: None, output }))
        }
        let request: Request = serde_json::from_slice(call).map_err(coordinator::other_release)?;
        match request.operation().0 {
            peers::REPORT => about_the_node(report::partitions(&self.partitions)),
            peers::CHANGES => about_the_node(self.own_changes()),
            peers::FIT => about_the_node(self.membership.is_fit()),
            _ => coordinator::serve(self, &request, body, bulk, cancellation),
        }
    }

    fn leave(&self) {
        self.membership.leave();
    }
}

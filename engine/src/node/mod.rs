//! One running partition: its log, its state, and the threads that work on them.

mod full_disk;
mod open;

use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::scan::Scan;
use cougar_checkpoint::{Checkpoints, StoredSegment};
use cougar_ingest::record::Position;

pub use self::open::Parts;
use crate::alerts::AlertStatuses;
use crate::backfill::Backfiller;
use crate::checkpointer::Checkpointer;
use crate::committer::Committer;
use crate::compactor::Compactor;
use crate::context::Context;
use crate::definer::Definer;
use crate::history::History;
use crate::importer::Importer;
use crate::ingester::Ingester;
use crate::janitor::Janitor;
use crate::partition::{Head, Partition, Snapshot};
use crate::rules::Scheduler;
use crate::{Error, LogStatus, MemoryStatus, Status, StoreStatus, TopicProblems};

/// Alone it is a whole [`Service`](crate::Service); a cluster runs one for each partition. Dropping it
/// stops it without a checkpoint, as a crash would. [`close`](crate::Service::close) makes one.
pub struct Node {
    /// `None` in a [`handle`](Self::handle). It comes first, so that it is dropped first.
    owner: Option<Ownership>,
    pub(crate) context: Arc<Context>,
    pub(crate) partition: Arc<Partition>,
    pub(crate) history: Arc<History>,
    pub(crate) checkpoints: Arc<Checkpoints>,
    pub(crate) checkpointer: Arc<Checkpointer>,
    pub(crate) ingester: Arc<Ingester>,
    pub(crate) definer: Arc<Definer>,
    pub(crate) backfiller: Arc<Backfiller>,
    pub(crate) importer: Arc<Importer>,
    pub(crate) rules: Arc<Scheduler>,
    pub(crate) alerts: Arc<AlertStatuses>,
    pub topic_problems: TopicProblems,
    pub(crate) committer: Arc<Committer>,
    compactor: Arc<Compactor>,
    janitor: Arc<Janitor>,
}

/// Stops the node when it is dropped.
struct Ownership {
    context: Arc<Context>,
    committer: Arc<Committer>,
    /// Keeps other processes out of the data folder.
    folder_lock: Option<std::fs::File>,
}

/// How far a node has come in its log.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// Rises each time that a node takes the store over.
    pub epoch: u64,
    pub applied: u64,
    pub saved: u64,
}

impl Node {
    pub fn catalog(&self) -> Arc<Catalog> {
        self.partition.catalog()
    }

    /// False once it has been closed, or has failed.
    pub fn is_running(&self) -> bool {
        self.context.tasks.is_running()
    }

    /// Where a source of the stream with this id stands, if the ledger knows it.
    pub fn position(&self, stream: u64, source: &str) -> Option<u64> {
        self.source(stream, source).map(|position| position.offset)
    }

    /// As [`position`](Self::position), with all that is kept beside the offset.
    pub fn source(&self, stream: u64, source: &str) -> Option<Position> {
        self.partition.read(|head| head.metadata.streams.get(&stream)?.ledger.sources.get(source))
    }

    /// Takes definitions that were made elsewhere, unless it has later ones, and fills their views.
    pub fn define(&self, catalog: &Arc<Catalog>) -> Result<(), Error> {
        self.install(catalog).and_then(|()| self.backfiller.finish(|_| true))
    }

    /// As [`define`](Self::define), but the views are filled in the background.
    pub fn install(&self, catalog: &Arc<Catalog>) -> Result<(), Error> {
        // Checked first, so as not to wait for another change.
        if catalog.version() <= self.catalog().version() {
            self.partition.share_rows(catalog);
            return Ok(());
        }
        self.definer.change(|_| Ok((catalog.clone(), ())))
    }

    /// Applies what others have appended to the log.
    pub fn catch_up(&self) -> Result<(), Error> {
        self.committer.catch_up()
    }

    pub fn snapshot(&self, view: &str, committed: bool) -> Result<Snapshot, Error> {
        Ok(self.snapshots(&[(view, None)], committed, |_| ())?.0.remove(0))
    }

    pub(crate) fn snapshots<T>(
        &self,
        views: &[(&str, Option<&Scan>)],
        committed: bool,
        read: impl Fn(&Head) -> T,
    ) -> Result<(Vec<Snapshot>, T), Error> {
        self.partition.snapshots(views, committed, read).map_err(|it| self.context.tasks.note(it))
    }

    pub fn progress(&self) -> Progress {
        let (checkpoint, applied) = (self.checkpoints.current(), self.partition.position());
        Progress { epoch: checkpoint.epoch(), applied, saved: checkpoint.log().position }
    }

    /// Does at once all that the background tasks would, short of a checkpoint or a webhook.
    pub fn upkeep(&self) -> Result<(), Error> {
        self.backfiller.finish(|_| true)?;
        while self.rules.step()?.is_zero() {}
        self.compactor.merge_memtables()?;
        self.janitor.sweep()?;
        self.checkpoints.find_orphans()?;
        self.compactor.compact()
    }

    pub(crate) fn describe(&self) -> Status {
        let (Context { config, budget, health, .. }, log) = (&*self.context, &self.history.log);
        let (checkpoint, traffic) = (self.checkpoints.current(), self.checkpoints.traffic());
        let unsaved_bytes = log.bytes_after(checkpoint.log().position);
        let ledger_bytes = self.partition.read(|head| head.metadata.ledger_bytes());
        let table_bytes = self.partition.table_bytes();
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            refusing: self
                .ingester
                .check_room(&self.catalog(), None)
                .err()
                .map(|error| error.message),
            log: LogStatus {
                bytes: log.bytes(),
                limit_bytes: config.log_bytes,
                bytes_since_checkpoint: unsaved_bytes,
                unsaved_ratio: unsaved_bytes as f64 / config.log_bytes.max(1) as f64,
                syncs: 0,
            },
            store: StoreStatus {
                location: config.store.clone(),
                error: None,
                segments: checkpoint.segments().count() as u64,
                bytes: checkpoint.bytes(),
                segments_bytes: checkpoint.segments().map(StoredSegment::bytes).sum(),
                disk_cache_bytes: traffic.disk_cache_bytes,
                pages_read: traffic.pages_read,
                bytes_written: traffic.bytes_written,
            },
            memory: MemoryStatus {
                limit_bytes: config.memory_bytes,
                tables_bytes: (budget.live.used() + budget.sealed.used()) as u64,
                cache_bytes: traffic.cache_bytes + (ledger_bytes + table_bytes) as u64,
                requests_bytes: (budget.requests.used() + budget.decoding.used()) as u64,
                queries_bytes: budget.queries.used() as u64,
                rules_bytes: self.rules.runner.memory_bytes(),
            },
            shard_events: self.partition.shard_events(),
            jobs: self.context.jobs.reports(),
            ..Status::default()
        };
        health.describe(&mut status, self.context.now_micros());
        status
    }

    /// The same node for one of its own threads, which must not keep it running.
    fn handle(&self) -> Self {
        Self {
            owner: None,
            context: self.context.clone(),
            partition: self.partition.clone(),
            history: self.history.clone(),
            checkpoints: self.checkpoints.clone(),
            checkpointer: self.checkpointer.clone(),
            ingester: self.ingester.clone(),
            definer: self.definer.clone(),
            backfiller: self.backfiller.clone(),
            importer: self.importer.clone(),
            rules: self.rules.clone(),
            alerts: self.alerts.clone(),
            topic_problems: TopicProblems::default(),
            committer: self.committer.clone(),
            compactor: self.compactor.clone(),
            janitor: self.janitor.clone(),
        }
    }

    pub(crate) fn stop(&self) {
        self.owner.iter().for_each(Ownership::stop);
    }
}

impl Ownership {
    /// Lets the committer finish what it has been given, and ends every thread.
    fn stop(&self) {
        self.context.stop();
        self.committer.close();
        self.context.tasks.join();
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.stop();
    }
}

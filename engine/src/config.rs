//! A node's settings, and how it shares out its memory.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cougar_aggregator::memory::Pool;
use cougar_aggregator::scan::ScanMemory;
use cougar_aggregator::turns::Turns;
use cougar_checkpoint::{Cache, DiskCache};
use cougar_notify::Authorities;

use crate::{Error, ErrorKind};

/// A table finds its keys by 32-bit offsets.
const MAX_TABLE_BYTES: usize = 2 << 30;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Holds the log, and the embedded store.
    pub data: PathBuf,
    /// `embedded`, `hbase://HOST:PORT/TABLE`, or a folder.
    pub store: String,
    pub shards: usize,
    pub checkpoint_every: Duration,
    pub memory_bytes: u64,
    pub log_bytes: u64,
    /// The log keeps no saved event for longer than this after it came.
    pub log_age: Option<Duration>,
    /// The most that a copy of HBase's pages may take in `data`.
    pub disk_cache_bytes: u64,
    /// Whether something reads the topics that streams name. If not, such streams are refused.
    pub reads_topics: bool,
    /// Whose certificates webhooks trust.
    pub webhook_authorities: Authorities,
}

impl Config {
    pub fn new(data: impl Into<PathBuf>) -> Self {
        // Decoding is about three quarters of the work, and runs on the requests' threads.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            data: data.into(),
            store: "embedded".into(),
            shards: cores.div_ceil(2).max(cores.min(2)).min(16),
            checkpoint_every: Duration::from_secs(10),
            memory_bytes: 1 << 30,
            log_bytes: 4 << 30,
            log_age: None,
            disk_cache_bytes: 1 << 30,
            reads_topics: false,
            webhook_authorities: Authorities::default(),
        }
    }

    /// Names a setting that is out of range.
    pub fn check(&self) -> Result<(), Error> {
        let fault = if !(1..=256).contains(&self.shards) {
            "--shards must be from 1 to 256"
        } else if self.checkpoint_every < Duration::from_millis(10) {
            "--checkpoint-every must be at least 10ms"
        } else if self.memory_bytes < 16 << 20 {
            "--memory must be at least 16MiB"
        } else if self.log_bytes < 64 << 10 {
            "--log-size must be at least 64KiB"
        } else if self.log_age.is_some_and(|age| age < Duration::from_secs(1)) {
            "--log-age must be at least 1s"
        } else {
            return Ok(());
        };
        Err(ErrorKind::Invalid.because(fault))
    }
}

/// The share of `--memory` for bodies, which all the partitions of a process draw on.
pub fn body_bytes(memory_bytes: u64) -> usize {
    usize::try_from(memory_bytes / 16 * 3).unwrap_or(usize::MAX)
}

/// The most that lookup tables may take between them. A column finds its texts by 32-bit offsets.
pub(crate) fn table_bytes(config: &Config) -> usize {
    (config.memory_bytes / 4).min(1 << 30) as usize
}

pub(crate) fn tables_too_large(config: &Config) -> String {
    format!(
        "the lookup tables would take over {} MiB, which is their share of --memory; raise that, or \
         leave out some rows or columns",
        table_bytes(config) >> 20
    )
}

/// The shares of `--memory`. With as much again as `live` for tables that are being sealed, they come
/// to more than the whole, and seldom peak together.
pub(crate) struct Budget {
    /// The shards' tables. When these are full, a checkpoint starts early.
    pub live: Pool,
    /// Compressed segments on their way to the store. When these are full, ingest is refused.
    pub sealed: Pool,
    /// Bodies, from their first byte until they are answered.
    pub requests: Pool,
    /// What bodies are decoded into, until that is applied. Its holders never wait for `requests`.
    pub decoding: Pool,
    pub queries: ScanMemory,
    /// The ledgers and the lookup tables come out of its share.
    pub cache: Cache,
    /// Once the sources' positions take this much, new sources are refused.
    pub sources_bytes: usize,
    /// For a merge of memtables, and for one of stored segments.
    pub merge_bytes: usize,
    pub compaction_bytes: usize,
    /// For a backfill's live tables, and for what those are sealed into.
    pub builder_bytes: usize,
    pub built: Pool,
    pub compactions: Arc<Turns>,
    pub backfills: Arc<Turns>,
    /// The rules' state. Their rows may take half as much again, on the way to the log and to webhooks.
    pub rules_bytes: usize,
}

impl Budget {
    /// With `shared`, that of one partition among others.
    pub fn new(config: &Config, shared: Option<SharedBudget>) -> Self {
        let Some(shared) = shared else {
            return Self::alone(config.memory_bytes, process_cache(config));
        };
        let SharedBudget { live, sealed, cache, job_bytes, compactions, backfills } = shared;
        let own = Self::alone(config.memory_bytes, cache);
        Self {
            live: live.borrower(own.live.limit()),
            sealed: sealed.borrower(own.sealed.limit()),
            compaction_bytes: own.compaction_bytes.max(job_bytes),
            builder_bytes: own.builder_bytes.max(job_bytes),
            // Apart from `sealed`, so that a backfill borrows nothing that ingest may need.
            built: Pool::new(own.sealed.limit()),
            compactions,
            backfills,
            ..own
        }
    }

    fn alone(memory_bytes: u64, cache: Cache) -> Self {
        let share = |parts: u64| usize::try_from(memory_bytes / parts).unwrap_or(usize::MAX);
        let (live_bytes, sealed) = (share(8).min(MAX_TABLE_BYTES), Pool::new(share(8)));
        let merge_bytes = share(32).min(32 << 20);
        Self {
            live: Pool::new(live_bytes),
            built: sealed.clone(),
            sealed,
            requests: Pool::new(body_bytes(memory_bytes)),
            decoding: Pool::new(share(8)),
            queries: ScanMemory::new(share(4).min(MAX_TABLE_BYTES)),
            cache,
            sources_bytes: share(2),
            rules_bytes: share(8),
            merge_bytes,
            compaction_bytes: merge_bytes,
            builder_bytes: live_bytes / 4,
            compactions: Arc::new(Turns::new(usize::MAX)),
            backfills: Arc::new(Turns::new(usize::MAX)),
        }
    }
}

/// A process's code and threads do not shrink with its budget, so the cache gives up some room for them.
fn process_cache(config: &Config) -> Cache {
    let share = usize::try_from(config.memory_bytes / 4).unwrap_or(usize::MAX);
    Cache::new(share - (share / 4 * 3).min(16 << 20)).with_disk(disk_cache(config))
}

fn disk_cache(config: &Config) -> Option<Arc<DiskCache>> {
    // This keeps its list of pages under 3% of the memory.
    let bytes = config.disk_cache_bytes.min(config.memory_bytes.saturating_mul(16));
    let is_wanted = bytes > 0 && config.store.starts_with("hbase://");
    let made = is_wanted.then(|| DiskCache::start(&config.data, bytes))?;
    made.inspect_err(|error| tracing::warn!(%error, "cannot make the disk cache in --data")).ok()
}

/// What the partitions of a process draw on together, because a part of it for each would be too small to
/// work in: a scan would fetch each page many times, and checkpoints and backfills would make small
/// segments faster than they can be merged.
#[derive(Clone)]
pub struct SharedBudget {
    /// What busy partitions borrow from, for their tables.
    live: Pool,
    sealed: Pool,
    cache: Cache,
    /// The least that a compaction or a backfill works in.
    job_bytes: usize,
    compactions: Arc<Turns>,
    backfills: Arc<Turns>,
}

impl SharedBudget {
    /// For a process whose partitions each have `partition_bytes` of its memory.
    pub fn new(config: &Config, partition_bytes: u64) -> Self {
        /// Holds a block from each of the segments that are merged.
        const ENOUGH_BYTES: u64 = 4 << 20;
        let memory_bytes = config.memory_bytes;
        let job_bytes = (memory_bytes / 32).clamp(1, ENOUGH_BYTES);
        let at_once = (memory_bytes / 32 / job_bytes.max(partition_bytes / 32)).max(1) as usize;
        // Under the whole share, since the others can still fill their own parts while one has borrowed it all.
        let lent_bytes = (memory_bytes / 8 / 4 * 3).min(MAX_TABLE_BYTES as u64) as usize;
        Self {
            live: Pool::new(lent_bytes),
            sealed: Pool::new(lent_bytes),
            cache: process_cache(config),
            job_bytes: job_bytes as usize,
            // With two, one long merge does not hold up every other partition's.
            compactions: Arc::new(Turns::new(at_once.max(2))),
            backfills: Arc::new(Turns::new(at_once)),
        }
    }

    #[must_use]
    pub fn for_partition(&self, partition: u32) -> Self {
        Self { cache: self.cache(partition), ..self.clone() }
    }

    pub fn cache(&self, partition: u32) -> Cache {
        self.cache.for_store(partition)
    }
}

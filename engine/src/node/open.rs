//! Starting a node: take the store over, load its checkpoint, and replay the log after it.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use cougar_aggregator::memory::Pool;
use cougar_checkpoint::store::{self, Store};
use cougar_checkpoint::{Checkpoints, LogPosition, Owner};
use cougar_ingest::log::{FolderDisk, LocalLog, Log};
use cougar_notify::Notifier;
use cougar_sql::lookup::Tables;

use super::full_disk::SharedDisk;
use super::{Node, Ownership};
use crate::backfill::Backfiller;
use crate::checkpointer::Checkpointer;
use crate::committer::Committer;
use crate::compactor::Compactor;
use crate::config::{Budget, SharedBudget};
use crate::context::{Clock, Context, system_clock};
use crate::definer::Definer;
use crate::health::Health;
use crate::history::History;
use crate::importer::Importer;
use crate::ingester::Ingester;
use crate::janitor::Janitor;
use crate::partition::{Partition, Placement};
use crate::retention::{RetentionClock, Uptime, system_uptime};
use crate::rules::{Deliverer, Peers, Runner, Scheduler};
use crate::{Config, Error, ErrorKind, StoredFormats, alerts, saved};

/// Everything outside a node that it touches, so that a cluster or a simulation can bring its own.
#[non_exhaustive]
pub struct Parts {
    pub log: Arc<dyn Log>,
    pub store: Arc<dyn Store>,
    pub clock: Clock,
    /// With it, retention does not believe a `clock` that jumps ahead.
    pub uptime: Option<Uptime>,
    /// Random for each start.
    pub nonce: u32,
    /// Without background threads, the caller makes checkpoints and calls [`Node::upkeep`].
    pub upkeep_threads: bool,
    /// Segments below this size are all merged as equals, and never rolled up.
    pub small_segment_bytes: u64,
    /// The memory for requests, if the node shares it with others.
    pub requests: Option<Pool>,
    /// The rest of what it shares with the other partitions of its process.
    pub shared: Option<SharedBudget>,
    /// What to do when the log and the store do not fit, if the log is not in the data folder.
    pub misfit_remedy: Option<String>,
    /// The cluster that it is a partition of, and its rules' memory if that is not the usual share.
    pub peers: Option<Arc<dyn Peers>>,
    pub rules_bytes: Option<usize>,
    /// What the other nodes of its cluster can read.
    pub formats: StoredFormats,
    /// Lookup tables that its process holds already, and that it need not load again.
    pub tables: Tables,
}

impl Parts {
    pub fn new(log: Arc<dyn Log>, store: Arc<dyn Store>) -> Self {
        Self {
            log,
            store,
            clock: system_clock(),
            uptime: None,
            nonce: random() as u32,
            upkeep_threads: true,
            small_segment_bytes: 64 << 10,
            requests: None,
            shared: None,
            misfit_remedy: None,
            peers: None,
            rules_bytes: None,
            formats: StoredFormats::default(),
            tables: Tables::new(),
        }
    }
}

/// The standard library seeds its hashers from the operating system.
fn random() -> u128 {
    use std::hash::{BuildHasher, RandomState};
    let state = RandomState::new();
    u128::from(state.hash_one(0)) << 64 | u128::from(state.hash_one(1))
}

impl Node {
    /// Locks the data folder, recovers, and starts serving.
    pub fn open(config: Config) -> Result<Self, Error> {
        config.check()?;
        let lock = lock(&config.data)?;
        let folder = config.data.join("log");
        let files = FolderDisk::open(&folder).map_err(|cause| unusable(&config.data, &cause))?;
        let log = LocalLog::open(Arc::new(files), config.log_bytes, random())?;
        let disk = Arc::new(SharedDisk::new(log, folder));
        let shared = disk.clone();
        let make_room = Box::new(move |folder: &Path| shared.make_room(folder));
        let store = store::open_sharing_disk(&config.store, &config.data, make_room)
            .map_err(|cause| ErrorKind::Invalid.because(cause))?;
        let parts = || Parts {
            uptime: Some(system_uptime()),
            ..Parts::new(disk.log.clone(), store.clone())
        };
        let mut node = disk.start(&store, || Self::assemble(config.clone(), parts()))?;
        if let Some(owner) = &mut node.owner {
            owner.folder_lock = Some(lock);
        }
        Ok(node)
    }

    /// As [`open`](Self::open), on the given parts instead of those that `config` names.
    pub fn assemble(config: Config, parts: Parts) -> Result<Self, Error> {
        let mut budget = Budget::new(&config, parts.shared);
        budget.requests = parts.requests.unwrap_or(budget.requests);
        budget.rules_bytes = parts.rules_bytes.unwrap_or(budget.rules_bytes);
        let remedy = parts.misfit_remedy.as_deref();
        let fit = |stored: Option<&LogPosition>| fit(stored, parts.log.as_ref(), &config, remedy);
        let formats = parts.formats.clone();
        let owner = Owner {
            nonce: parts.nonce,
            cache: budget.cache.clone(),
            segment_version: Arc::new(move || formats.segment_version()),
            fit: &fit,
        };
        let checkpoints = Arc::new(Checkpoints::take_over(parts.store, &owner)?);
        let (metadata, now_micros) =
            (saved::load_metadata(&checkpoints, &parts.tables)?, (parts.clock)());
        let context = Arc::new(Context {
            config,
            budget,
            health: Health::new(now_micros),
            retention: RetentionClock::new(parts.uptime, now_micros, metadata.clock_micros),
            clock: parts.clock,
            formats: parts.formats,
            tasks: Arc::default(),
            jobs: Default::default(),
            wake: Default::default(),
            changes: 0.into(),
        });
        let placement = parts.peers.as_ref().map_or(Placement::ALONE, |peers| peers.placement());
        let partition = Arc::new(Partition::new(&context, &checkpoints, metadata, placement)?);
        let history = Arc::new(History::new(parts.log, partition.clone()));
        // A rule that is replaced among the records to replay may need any of the log.
        let whole_log = history.pin(0)?;
        let runner =
            Arc::new(Runner::load(&context, &history, &checkpoints, parts.peers.is_some())?);
        let checkpointer =
            Arc::new(Checkpointer::new(&context, &history, &checkpoints, runner.clone())?);
        let committer = Committer::start(&context, &history, &checkpointer)?;

        let is_alone = parts.peers.is_none();
        let rules = Arc::new(Scheduler::new(runner.clone(), committer.clone(), parts.peers));
        // If the log has no room, the rules' thread tries again.
        rules.note_start().or_else(|_| context.tasks.check())?;
        let importer = Arc::new(Importer::new(&context, &partition, &checkpoints));
        let node = Self {
            owner: Some(Ownership {
                context: context.clone(),
                committer: committer.clone(),
                folder_lock: None,
            }),
            janitor: Arc::new(Janitor::new(&context, &history, &importer)),
            importer,
            ingester: Arc::new(Ingester {
                context: context.clone(),
                partition: partition.clone(),
                committer: committer.clone(),
                rules: runner.statuses.clone(),
            }),
            definer: Arc::new(Definer {
                context: context.clone(),
                history: history.clone(),
                checkpointer: checkpointer.clone(),
                committer: committer.clone(),
                rules: rules.clone(),
                one_at_a_time: Default::default(),
            }),
            backfiller: Arc::new(Backfiller {
                context: context.clone(),
                history: history.clone(),
                checkpoints: checkpoints.clone(),
                checkpointer: checkpointer.clone(),
                committer: committer.clone(),
                passing: Default::default(),
            }),
            compactor: Arc::new(Compactor {
                context: context.clone(),
                partition: partition.clone(),
                checkpoints: checkpoints.clone(),
                small_segment_bytes: parts.small_segment_bytes,
                erased_to: 0.into(),
            }),
            context,
            partition,
            history,
            checkpoints,
            checkpointer,
            rules,
            committer,
            topic_problems: Default::default(),
            alerts: Arc::default(),
        };
        whole_log.move_to(u64::MAX)?;
        if parts.upkeep_threads {
            let tasks = &node.context.tasks;
            tasks.spawn_on("checkpoint", &node.checkpointer, Checkpointer::run)?;
            tasks.spawn_on("merge", &node.compactor, Compactor::run_minor)?;
            tasks.spawn_on("compact", &node.compactor, Compactor::run_major)?;
            tasks.spawn_on("backfill", &node.backfiller, Backfiller::run)?;
            tasks.spawn_on("janitor", &node.janitor, Janitor::run)?;
            tasks.spawn_on("rules", &node.rules, Scheduler::run)?;
            let notifier = Notifier::new(node.context.config.webhook_authorities.clone());
            let deliverer = Deliverer::new(node.rules.clone(), notifier);
            tasks.spawn("webhooks", || deliverer.run())?;
            if is_alone {
                let handle = node.handle();
                tasks.spawn("alerts", move || alerts::run(&handle, &handle.context.tasks))?;
            }
        } else {
            node.backfiller.finish(|_| true)?;
        }
        Ok(node)
    }
}

/// Where the store's checkpoint lies in `log`. Only an empty log can take up a checkpoint that was
/// made from another: anything in it may have been sent again since, and would count twice.
fn fit(
    stored: Option<&LogPosition>,
    log: &dyn Log,
    config: &Config,
    remedy: Option<&str>,
) -> Result<LogPosition, String> {
    // In a log that others can write, the former owner goes on appending and saving until it is fenced.
    if stored.is_some_and(|stored| stored.position > log.end()) {
        log.look_for_end().map_err(|cause| cause.to_string())?;
    }
    let (id, start, end) = (log.id(), log.start(), log.end());
    let folder = config.data.join("log");
    let set_aside = format!(
        "to go on from the store's checkpoint, move {} away and start again; tailers then resend what \
         the checkpoint lacks",
        folder.display()
    );
    let set_aside = remedy.unwrap_or(&set_aside);
    match stored {
        Some(stored) if stored.id == id && (start..=end).contains(&stored.position) => {
            Ok(stored.clone())
        }
        Some(stored) if stored.id == id && stored.position > end => Err(format!(
            "the log is stale or cut short: it ends at {end}, but the store's checkpoint was made at {}; {set_aside}",
            stored.position
        )),
        Some(stored) if stored.id == id => Err(format!(
            "the store's checkpoint, made at {}, is older than the log, which starts at {start}; {set_aside}",
            stored.position
        )),
        // A log that has let records go had a checkpoint, so a store without one is the wrong store.
        _ if start == end && (stored.is_some() || end == 0) => {
            if stored.is_some() {
                tracing::warn!(
                    "starting from the store's checkpoint with a new log; later events count once they are sent again"
                );
            }
            Ok(LogPosition { id, position: end })
        }
        Some(_) => Err(format!(
            "the log is stale: the store's checkpoint was made from another log, so another node has \
             taken over since; {set_aside}"
        )),
        None if remedy.is_some() => Err(format!(
            "the log has events, but the store {} has no checkpoint; {set_aside}",
            config.store
        )),
        None => Err(format!(
            "the log in {} has events, but the store {} has no checkpoint; name the store that this node \
             used, fill this one with `cougar store copy`, or move the log away to start empty",
            folder.display(),
            config.store
        )),
    }
}

fn lock(data: &Path) -> Result<File, Error> {
    let file = fs::create_dir_all(data).and_then(|()| File::create(data.join("lock")));
    let file = file.map_err(|cause| unusable(data, &cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(cause)) => Err(unusable(data, &cause)),
        Err(TryLockError::WouldBlock) => Err(ErrorKind::Fatal.because(format!(
            "another cougar process is using {}; stop it, or give this one its own --data",
            data.display()
        ))),
    }
}

fn unusable(data: &Path, cause: &std::io::Error) -> Error {
    ErrorKind::Fatal.because(format!("cannot use the data folder {}: {cause}", data.display()))
}

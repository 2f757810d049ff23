//! Joining a cluster, founding it if need be, and leaving it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::memory::Pool;
use cougar_api::Client;
use cougar_checkpoint::store::{self, Store};
use cougar_checkpoint::tools::Reader;
use cougar_engine::{Config, Error, ErrorKind, Saved, Service};
use rdkafka::Offset;
use ring::rand::SystemRandom;

use crate::directory::{Directory, Settings};
use crate::kafka::{Assignment, Kafka, LogTopic, follow_group};
use crate::shared::Shared;
use crate::zookeeper::ZooKeeper;
use crate::{Cluster, KafkaConfig};

const DEFAULT_PARTITIONS: u32 = 12;
const MIN_PARTITION_BYTES: u64 = 4 << 20;
/// How long a node waits for every partition to have an owner, before it is ready or gone regardless.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
const WATCH_KAFKA_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ClusterConfig {
    pub kafka: KafkaConfig,
    /// `HOST:PORT[,HOST:PORT]/CHROOT`
    pub zookeeper: String,
    /// `USER:PASSWORD`, for ZooKeeper's digest scheme.
    pub zookeeper_credentials: Option<String>,
    /// Where the other nodes reach this one.
    pub advertise: String,
    /// Only counts for the node that founds the cluster.
    pub partitions: Option<u32>,
    /// The memory is split for this many partitions. By default, for all of them.
    pub partitions_per_node: Option<u32>,
    /// The authorities that other nodes' certificates are checked against.
    pub ca_file: Option<PathBuf>,
}

impl Cluster {
    /// Returns once every partition has an owner, or has had its time to find one.
    pub fn join(config: Config, cluster: ClusterConfig) -> Result<Self, Error> {
        let shared = Arc::new(Shared::connect(config, cluster)?);
        let cluster = Self { shared: shared.clone() };
        shared.spawn("directory", |shared| shared.directory.follow(|| shared.is_running()))?;
        shared.spawn("group", Shared::stay_in_group)?;
        shared.spawn("offsets", |shared| shared.watch_kafka())?;
        shared.spawn("fitness", |shared| shared.watch_fitness())?;
        shared.spawn("changes", |shared| shared.watch_changes())?;
        if !shared.wait_until(|| shared.partitions().all(|it| shared.directory.owner(it).is_some()))
        {
            tracing::warn!("some partitions have no owner yet; `cougar status` shows which");
        }
        Ok(cluster)
    }
}

impl Shared {
    fn connect(mut config: Config, cluster: ClusterConfig) -> Result<Self, Error> {
        let own = Client::new(&cluster.advertise, None, cluster.ca_file.as_deref());
        let url = own.map_err(invalid)?.url().to_owned();
        let zookeeper = ZooKeeper::new(&cluster.zookeeper, cluster.zookeeper_credentials)?;
        store::open_partitions(&config.store, 0).map_err(invalid)?;
        config.reads_topics = true;
        config.check()?;
        std::fs::create_dir_all(&config.data).map_err(|cause| {
            invalid(format!("cannot use the data folder {}: {cause}", config.data.display()))
        })?;
        let kafka = Arc::new(Kafka::connect(cluster.kafka)?);
        zookeeper.connect()?;
        let settings = settle(&zookeeper, &config.store, cluster.partitions)?;
        let partitions = settings.partitions;
        let stores = store::open_partitions(&config.store, partitions).map_err(invalid)?;
        has_checkpoint(&stores[0])?;

        let mut partition_config = config.clone();
        let shares = cluster.partitions_per_node.unwrap_or(partitions).clamp(1, partitions);
        partition_config.shards = 1;
        partition_config.memory_bytes /= u64::from(shares);
        if partition_config.memory_bytes < MIN_PARTITION_BYTES {
            return Err(invalid(format!("--memory must give each of {shares} partitions 4MiB")));
        }
        let name = zookeeper.root[1..].replace('/', ".");
        let kept_bytes = (config.log_bytes / u64::from(partitions)).max(1 << 20);
        let topic = LogTopic::open(kafka, format!("{name}-log"), partitions, kept_bytes);
        let topic = Arc::new(zookeeper.handle.block_on(topic)?);
        partition_config.log_bytes = topic.kept_bytes;

        let directory = Directory::new(zookeeper, settings, url.clone());
        directory.latest_catalog()?;
        directory.read_nodes()?;
        // As on a single node. A table finds its keys by 32-bit offsets.
        let quarter = usize::try_from(config.memory_bytes / 4).unwrap_or(usize::MAX);
        Ok(Self {
            name,
            url,
            started: Instant::now(),
            config,
            partition_config,
            ca_file: cluster.ca_file,
            directory,
            topic,
            slots: stores.iter().map(|_| Default::default()).collect(),
            stores,
            requests: Pool::new(quarter),
            queries: Pool::new(quarter.min(2 << 30)),
            clients: Default::default(),
            kafka_problem: Default::default(),
            aside: Default::default(),
            others_changes: 0.into(),
            is_watched: false.into(),
            is_leaving: false.into(),
            is_stopping: false.into(),
            threads: Default::default(),
            failure: Default::default(),
        })
    }

    fn stay_in_group(self: &Arc<Self>) {
        let is_member = || self.is_running() && !self.is_leaving.load(Relaxed);
        let stays = || is_member() && !self.is_aside();
        while is_member() {
            if self.is_aside() {
                std::thread::sleep(WATCH_KAFKA_EVERY);
            } else if let Err(error) =
                follow_group(&self.topic, &self.name, stays, |it| self.assign(it))
            {
                tracing::warn!(%error, "joining the consumer group again");
                std::thread::sleep(WATCH_KAFKA_EVERY);
            }
            self.assign(Assignment::Lost(self.partitions().collect()));
        }
    }

    /// Finds what former owners have appended to idle partitions, and whether Kafka is there at all.
    fn watch_kafka(&self) {
        let mut heard = 0;
        while self.is_running() {
            let held = self.all_held();
            let logs = Vec::from_iter(held.iter().map(|held| &*held.log));
            let refresh = |at| self.topic.refresh(&logs, at);
            let seen = match logs[..] {
                [] => self.topic.kafka.partitions(&self.topic.name).map(drop),
                _ => refresh(Offset::End).and_then(|()| refresh(Offset::Beginning)),
            };
            drop(held);
            let problem = seen.err().map(|error| error.message);
            match (std::mem::replace(&mut *self.kafka_problem.lock(), problem.clone()), problem) {
                (None, Some(problem)) => tracing::warn!(problem, "cannot reach Kafka"),
                (Some(_), None) => tracing::info!("Kafka is back"),
                _ => {}
            }
            self.directory.bell.wait(&mut heard, WATCH_KAFKA_EVERY);
        }
    }

    pub fn leave(&self) {
        self.directory.change_own(|own| own.leaving = true);
        self.is_leaving.store(true, Relaxed);
        let is_alone = || self.directory.nodes().iter().all(|node| node.leaving);
        let is_taken = |it| self.directory.owner(it).is_some_and(|(url, _)| url != self.url);
        let own = Vec::from_iter(self.all_held().iter().map(|held| held.partition));
        if !self.wait_until(|| is_alone() || own.iter().copied().all(is_taken)) {
            tracing::warn!("leaving before other nodes have taken all of this one's partitions");
        }
    }

    /// Makes a last checkpoint of whatever no other node has taken.
    pub fn close(&self) -> Result<(), Error> {
        let held = self.all_held();
        self.stop();
        let closed = held.iter().map(|held| held.node.close());
        // A partition that another node has fenced is that node's to save.
        let failed = closed.filter_map(Result::err).filter(|error| error.kind != ErrorKind::Fatal);
        let failure = failed.reduce(|first, _| first);
        let deadline = Instant::now() + Duration::from_secs(5);
        // A client can wait for ever for a server that has gone.
        while self.threads.lock().iter().any(|it| !it.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        failure.map_or(Ok(()), Err)
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
        self.directory.change_own(|own| own.leaving = true);
    }

    fn wait_until(&self, holds: impl Fn() -> bool) -> bool {
        let (began, mut heard) = (Instant::now(), 0);
        while !holds() && began.elapsed() < SETTLE_TIMEOUT {
            self.directory.bell.wait(&mut heard, Duration::from_millis(500));
        }
        holds()
    }
}

/// The cluster's settings, which this node makes if it is the first.
fn settle(zookeeper: &ZooKeeper, store: &str, asked: Option<u32>) -> Result<Settings, Error> {
    let table = store.split('?').next().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    let settings = match Settings::read(zookeeper)? {
        Some(settings) => settings,
        None => {
            let partitions = asked.unwrap_or(DEFAULT_PARTITIONS);
            let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
            let random = random.map_err(|_| invalid("the system gives no random numbers"))?;
            let secret = random.expose().map(|byte| format!("{byte:02x}")).concat();
            let catalog = inherited_catalog(store, partitions)?;
            Settings { partitions, table: table.into(), secret }.found(zookeeper, &catalog)?
        }
    };
    if settings.table != table {
        let table = &settings.table;
        return Err(invalid(format!("this cluster's table is {table}; name that one in --store")));
    }
    if asked.is_some_and(|asked| asked != settings.partitions) {
        tracing::warn!(
            partitions = settings.partitions,
            "--partitions only counts for a new cluster"
        );
    }
    Ok(settings)
}

/// The latest definitions in the table, in case an earlier cluster has used it.
fn inherited_catalog(store: &str, partitions: u32) -> Result<Arc<Catalog>, Error> {
    let stores = store::open_partitions(store, partitions + 1).map_err(invalid)?;
    let mut catalogs = Vec::new();
    for store in &stores[..partitions as usize] {
        let saved = Saved::read(&Arc::new(Reader::new(store.clone(), 0)))?;
        catalogs.extend(saved.map(|saved| saved.catalog().clone()));
    }
    let had_fewer = catalogs.len() < partitions as usize;
    let catalog = catalogs.into_iter().max_by_key(|catalog| catalog.version()).unwrap_or_default();
    if has_checkpoint(&stores[partitions as usize])? || (had_fewer && catalog.version() > 0) {
        return Err(invalid(format!(
            "{store} holds a cluster that does not have {partitions} partitions; give the \
             --partitions that it was made with, or another table"
        )));
    }
    Ok(catalog)
}

fn has_checkpoint(store: &Arc<dyn Store>) -> Result<bool, Error> {
    Ok(store.manifest().map_err(cougar_checkpoint::Error::from)?.is_some())
}

fn invalid(message: impl ToString) -> Error {
    ErrorKind::Invalid.because(message)
}

//! Joining a cluster, and founding it if need be.

use std::sync::Arc;
use std::time::Instant;

use cougar_aggregator::catalog::Catalog;
use cougar_aggregator::memory::Pool;
use cougar_aggregator::scan::ScanMemory;
use cougar_checkpoint::store::{self, Store};
use cougar_checkpoint::tools::Reader;
use cougar_engine::{
    Config, Connect, Error, ErrorKind, Saved, SharedBudget, Tasks, alerts, system_clock,
};
use ring::rand::SystemRandom;

use crate::directory::{Directory, Settings};
use crate::kafka::{Kafka, LogTopic};
use crate::membership::Membership;
use crate::partitions::{Partitions, Resources};
use crate::peers::Peers;
use crate::table_store::TableStore;
use crate::zookeeper::ZooKeeper;
use crate::{Cluster, KafkaConfig};

const DEFAULT_PARTITIONS: u32 = 12;
const MIN_PARTITION_BYTES: u64 = 4 << 20;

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
}

impl Cluster {
    /// Returns once every partition has an owner, or has had its time to find one.
    pub fn join(config: Config, cluster: ClusterConfig, connect: Connect) -> Result<Self, Error> {
        let cluster = Self::connect(config, cluster, connect)?;
        let Self { tasks, directory, partitions, peers, membership, .. } = &cluster;
        let (running, directory) = (tasks.clone(), directory.clone());
        tasks.spawn("directory", move || directory.follow(|| running.is_running()))?;
        tasks.spawn_on("group", membership, Membership::stay_in_group)?;
        tasks.spawn_on("offsets", partitions, Partitions::watch_kafka)?;
        tasks.spawn_on("fencing", membership, Membership::fence_when_alone)?;
        let (running, peers) = (tasks.clone(), peers.clone());
        tasks.spawn("changes", move || peers.watch_changes(&running))?;
        membership.await_owners();
        let handle = cluster.handle();
        tasks.spawn("alerts", move || alerts::run(&handle, &handle.tasks))?;
        Ok(cluster)
    }

    fn connect(
        mut config: Config,
        cluster: ClusterConfig,
        connect: Connect,
    ) -> Result<Self, Error> {
        let url = connect(&cluster.advertise, None).map_err(invalid)?.address().to_owned();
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
        let name = zookeeper.cluster_name();
        let kept_bytes = (config.log_bytes / u64::from(partitions)).max(1 << 20);
        let topic = LogTopic::open(kafka, zookeeper.log_topic(), partitions, kept_bytes);
        let topic = Arc::new(zookeeper.handle.block_on(topic)?);
        partition_config.log_bytes = topic.kept_bytes;

        let clock = system_clock();
        let tables = TableStore::new(stores[0].clone());
        let directory = Arc::new(Directory::new(zookeeper, tables, settings, url, clock()));
        directory.latest_catalog()?;
        directory.read_nodes()?;
        // As on a single node. A table finds its keys by 32-bit offsets.
        let quarter = usize::try_from(config.memory_bytes / 4).unwrap_or(usize::MAX);
        let tasks = Arc::<Tasks>::default();
        let peers = Arc::new(Peers::new(directory.clone(), connect));
        let partitions = Arc::new(Partitions::new(Resources {
            peers: peers.clone(),
            tasks: tasks.clone(),
            directory: directory.clone(),
            topic,
            stores,
            // A rule sees the events of every partition, and few partitions have rules.
            rules_bytes: (config.memory_bytes / 32).max(partition_config.memory_bytes / 8),
            shared: SharedBudget::new(&config, partition_config.memory_bytes),
            config: partition_config,
            requests: Pool::new(cougar_engine::body_bytes(config.memory_bytes)),
        }));
        Ok(Self {
            config,
            clock,
            started: Instant::now(),
            membership: Arc::new(Membership::new(name, partitions.clone(), peers.clone())),
            tasks,
            directory,
            partitions,
            peers,
            queries: Arc::new(ScanMemory::new(quarter.min(2 << 30))),
            coverage_hints: Default::default(),
            stops_on_drop: true,
        })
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
        catalogs.extend(saved);
    }
    let had_fewer = catalogs.len() < partitions as usize;
    let latest = catalogs.into_iter().max_by_key(|saved| saved.catalog().version());
    let catalog = latest.map(|saved| saved.catalog_with_rows()).transpose()?.unwrap_or_default();
    if has_checkpoint(&stores[partitions as usize])? || (had_fewer && catalog.version() > 0) {
        return Err(invalid(format!(
            "{store} holds a cluster that does not have {partitions} partitions; give the \
             --partitions that it was made with, or another table"
        )));
    }
    TableStore::new(stores[0].clone()).put(&catalog, &Catalog::default())?;
    Ok(Arc::new(catalog))
}

fn has_checkpoint(store: &Arc<dyn Store>) -> Result<bool, Error> {
    Ok(store.manifest().map_err(cougar_checkpoint::Error::from)?.is_some())
}

fn invalid(message: impl ToString) -> Error {
    ErrorKind::Invalid.because(message)
}

//! What the cluster keeps in ZooKeeper, and this node's copy of it, which a watch keeps fresh.
//!
//! | Under the chroot | JSON |
//! |---|---|
//! | `settings` | [`Settings`], fixed by the first node |
//! | `catalog` | The definitions, changed by compare-and-set. [`TableStore`] has the rows that it names |
//! | `nodes/ID` | A [`Listing`], for as long as that node's session lives |
//!
//! While ZooKeeper is away the copy stays, so only changes of definitions or owners have to wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cougar_aggregator::catalog::Catalog;
use cougar_engine::{Error, ErrorKind, Notify, StoredFormat};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use zookeeper_client::Error::{BadVersion, NoNode, NodeExists};
use zookeeper_client::{AddWatchMode, CreateMode, EventType, PersistentWatcher};

use crate::table_store::TableStore;
use crate::unavailable;
use crate::zookeeper::{ZooKeeper, unless};

/// A ZooKeeper packet is just under 1 MiB.
const MAX_CATALOG_BYTES: usize = 1_000_000;
const MAX_RACES: usize = 200;
/// A node that has gone may only be restarting, so for this long nothing is written that it cannot read.
const AWAITED_FOR: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub partitions: u32,
    /// The HBase table. Each node may have its own gateways to it.
    pub table: String,
    /// By which nodes know each other.
    pub secret: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub url: String,
    pub version: String,
    pub started: Timestamp,
    pub leaving: bool,
    /// The partitions that the node has open. If two nodes list one, the later epoch owns it.
    pub epochs: BTreeMap<u32, u64>,
    /// The names of the [`StoredFormat`]s that it reads. The first release lists none.
    #[serde(default)]
    pub reads: BTreeSet<String>,
}

pub struct Directory {
    pub zookeeper: ZooKeeper,
    pub changed: Notify,
    /// Where the other nodes reach this one.
    pub url: String,
    id: String,
    tables: TableStore,
    /// Held while rows are fetched, so that the watch and a call do not both fetch them.
    loading: Mutex<()>,
    known: Mutex<Known>,
    own_changed: tokio::sync::Notify,
    /// Spares this node's own changes a race with each other.
    changing: Mutex<()>,
}

struct Known {
    settings: Settings,
    catalog: Arc<Catalog>,
    own: Listing,
    others: Vec<Listing>,
    /// The last listing of each node that has lately gone, and when it went.
    gone: Vec<(Listing, Instant)>,
    owners_changed: Instant,
    problem: Option<String>,
}

impl Settings {
    /// `None` if the cluster has yet to be founded.
    pub fn read(zookeeper: &ZooKeeper) -> Result<Option<Self>, Error> {
        Ok(read(zookeeper, "settings")?.map(|(settings, _)| settings))
    }

    /// Makes whatever is missing, and returns the settings that hold: another node's, if it was first.
    pub fn found(&self, zookeeper: &ZooKeeper, catalog: &Catalog) -> Result<Self, Error> {
        zookeeper.call(async |client, root| {
            let options = zookeeper.options(CreateMode::Persistent);
            client.mkdir(&format!("{root}/nodes"), &options).await?;
            for (name, data) in [("catalog", json(catalog)), ("settings", json(self))] {
                unless(
                    NodeExists,
                    client.create(&format!("{root}/{name}"), &data, &options).await,
                )?;
            }
            Ok(())
        })?;
        Self::read(zookeeper)?.ok_or_else(|| unavailable("the cluster's settings have just gone"))
    }
}

impl Directory {
    pub fn new(
        zookeeper: ZooKeeper,
        tables: TableStore,
        settings: Settings,
        url: String,
        now_micros: i64,
    ) -> Self {
        let version = env!("CARGO_PKG_VERSION").into();
        let started = Timestamp::from_microsecond(now_micros).unwrap_or_default();
        let known = Known {
            settings,
            catalog: Arc::default(),
            own: Listing {
                url: url.clone(),
                version,
                started,
                leaving: false,
                epochs: BTreeMap::new(),
                reads: StoredFormat::ALL.iter().map(|format| format.0.into()).collect(),
            },
            others: Vec::new(),
            gone: Vec::new(),
            owners_changed: Instant::now(),
            problem: None,
        };
        Self {
            zookeeper,
            changed: Notify::default(),
            url,
            id: format!("{:016x}", fastrand::u64(..)),
            tables,
            loading: Mutex::new(()),
            known: Mutex::new(known),
            own_changed: tokio::sync::Notify::new(),
            changing: Mutex::new(()),
        }
    }

    pub fn secret(&self) -> String {
        self.known.lock().settings.secret.clone()
    }

    pub fn problem(&self) -> Option<String> {
        self.known.lock().problem.clone()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.known.lock().catalog.clone()
    }

    /// The catalog with every change that has been made anywhere, without waiting for the watch.
    pub fn latest_catalog(&self) -> Result<Arc<Catalog>, Error> {
        self.read_catalog().map(|_| self.catalog())
    }

    /// Stores what `change` makes of the catalog, calling it again if another change came first.
    pub fn change_catalog<T>(
        &self,
        change: impl Fn(&Arc<Catalog>) -> Result<(Arc<Catalog>, T), Error>,
    ) -> Result<T, Error> {
        let _alone = self.changing.lock();
        for _ in 0..MAX_RACES {
            let (stored_version, znode_version) = self.read_catalog()?;
            let current = self.catalog();
            let (changed, outcome) = change(&current)?;
            if changed.version() <= stored_version {
                return Ok(outcome);
            }
            let data = json(&changed);
            if data.len() > MAX_CATALOG_BYTES {
                return Err(ErrorKind::Sql { position: None }.because(
                    "the definitions would pass 1 MB, which is all that ZooKeeper takes; drop some",
                ));
            }
            // If ZooKeeper has lost a change, the store may not have what this node knows.
            let stored = if current.version() == stored_version { current } else { Arc::default() };
            self.tables.put(&changed, &stored)?;
            let swapped = self.zookeeper.call(async |client, root| {
                let path = format!("{root}/catalog");
                unless(BadVersion, client.set_data(&path, &data, Some(znode_version)).await)
            });
            let undecided = |cause| unavailable(format!("{cause}; the change may yet take effect"));
            if swapped.map_err(undecided)?.is_some() {
                self.learn(changed.clone());
                self.tables.clean_up(&changed, &stored);
                return Ok(outcome);
            }
        }
        Err(unavailable("other changes of the definitions keep coming first; try again"))
    }

    /// Every node, by address.
    pub fn nodes(&self) -> Vec<Listing> {
        let known = self.known.lock();
        let mut nodes: Vec<_> = known.others.iter().chain([&known.own]).cloned().collect();
        nodes.sort_by(|a, b| a.url.cmp(&b.url));
        nodes
    }

    /// Whether every node reads `format`.
    pub fn all_read(&self, format: StoredFormat) -> bool {
        let known = self.known.lock();
        let awaited = known.gone.iter().filter(|(_, went)| went.elapsed() < AWAITED_FOR);
        let mut nodes = known.others.iter().chain(awaited.map(|(node, _)| node));
        nodes.all(|node| node.reads.contains(format.0))
    }

    /// The address and epoch of a partition's owner.
    pub fn owner(&self, partition: u32) -> Option<(String, u64)> {
        let known = self.known.lock();
        let nodes = known.others.iter().chain([&known.own]);
        let claims = nodes.filter_map(|node| Some((&node.url, *node.epochs.get(&partition)?)));
        claims.max_by_key(|(_, epoch)| *epoch).map(|(url, epoch)| (url.clone(), epoch))
    }

    pub fn owners_changed(&self) -> Instant {
        self.known.lock().owners_changed
    }

    pub fn change_own(&self, change: impl FnOnce(&mut Listing)) {
        let mut known = self.known.lock();
        change(&mut known.own);
        known.owners_changed = Instant::now();
        drop(known);
        self.own_changed.notify_one();
        self.changed.notify();
    }

    /// Keeps the copy fresh and this node listed, through any number of sessions.
    pub fn follow(&self, is_running: impl Fn() -> bool) {
        while is_running() {
            if let Err(error) = self.follow_connection(&is_running) {
                if self.known.lock().problem.replace(error.message.clone()).is_none() {
                    tracing::warn!(%error, "going on with the last known definitions and owners");
                }
                std::thread::sleep(Duration::from_millis(250));
            }
        }
        // Otherwise the listing goes with the session.
        let _ = self.zookeeper.call(async |client, root| {
            client.delete(&format!("{root}/nodes/{}", self.id), None).await
        });
    }

    /// Returns when the connection breaks, since a watch misses what happens meanwhile.
    fn follow_connection(&self, is_running: impl Fn() -> bool) -> Result<(), Error> {
        self.zookeeper.connect()?;
        let settings = self.known.lock().settings.clone();
        let secret = settings.found(&self.zookeeper, &self.catalog())?.secret;
        self.known.lock().settings.secret = secret;
        let mut watcher = self.zookeeper.call(async |client, root| {
            client.watch(root, AddWatchMode::PersistentRecursive).await
        })?;
        let (mut published, mut catalog_version) = (None, None);
        while is_running() {
            let own = self.known.lock().own.clone();
            if published.as_ref() != Some(&own) {
                self.publish(&own)?;
                published = Some(own);
            }
            let stat = self
                .zookeeper
                .call(async |client, root| client.check_stat(&format!("{root}/catalog")).await)?;
            if catalog_version != stat.map(|stat| stat.version) {
                catalog_version = Some(self.read_catalog()?.1);
            }
            self.read_nodes()?;
            if !self.zookeeper.handle.block_on(self.next_change(&mut watcher)) {
                break;
            }
        }
        Ok(())
    }

    /// False if it is the connection that has changed.
    async fn next_change(&self, watcher: &mut PersistentWatcher) -> bool {
        let mut event = tokio::select! {
            event = watcher.changed() => event,
            () = self.own_changed.notified() => return true,
        };
        // One reading serves all the events that are waiting.
        while event.event_type != EventType::Session {
            let Ok(next) = timeout(Duration::ZERO, watcher.changed()).await else { return true };
            event = next;
        }
        false
    }

    fn publish(&self, own: &Listing) -> Result<(), Error> {
        self.zookeeper.call(async |client, root| {
            let (path, data) = (format!("{root}/nodes/{}", self.id), json(own));
            match client.check_stat(&path).await? {
                Some(stat) if stat.ephemeral_owner == client.session_id().0 => {
                    return client.set_data(&path, &data, None).await.map(drop);
                }
                // It would vanish with the earlier session that made it.
                Some(_) => drop(unless(NoNode, client.delete(&path, None).await)?),
                None => {}
            }
            let options = self.zookeeper.options(CreateMode::Ephemeral);
            client.create(&path, &data, &options).await.map(drop)
        })
    }

    pub fn read_nodes(&self) -> Result<(), Error> {
        let listed = self.zookeeper.call(async |client, root| {
            let ids = client.list_children(&format!("{root}/nodes")).await?;
            let others = ids.iter().filter(|id| **id != self.id);
            // Each is sent at once, so together they take one round trip.
            let paths = Vec::from_iter(others.map(|id| format!("{root}/nodes/{id}")));
            let mut listed = Vec::new();
            for reply in Vec::from_iter(paths.iter().map(|path| client.get_data(path))) {
                listed.extend(unless(NoNode, reply.await)?.map(|(data, stat)| (stat.czxid, data)));
            }
            Ok(listed)
        })?;
        let mut others = Vec::new();
        for (made, data) in listed {
            others.push((made, parse::<Listing>("a node's listing", &data)?));
        }
        // A node that was killed and started again is listed twice for a few seconds.
        others.sort_by_key(|(made, node)| (node.url.clone(), Reverse(*made)));
        let mut others: Vec<Listing> = others.into_iter().map(|(_, node)| node).collect();
        others.dedup_by(|a, b| a.url == b.url);
        let mut known = self.known.lock();
        let twin = others.extract_if(.., |node| node.url == known.own.url).last();
        let twin = twin.filter(|twin| twin.started > known.own.started);
        let problem = twin.map(|twin| format!("another node also has --advertise {}", twin.url));
        if std::mem::replace(&mut known.problem, problem).is_some() && known.problem.is_none() {
            tracing::info!("ZooKeeper is back");
        }
        if known.others != others {
            let Known { others: listed, gone, owners_changed, .. } = &mut *known;
            gone.extend(listed.drain(..).map(|node| (node, Instant::now())));
            gone.retain(|(node, went)| {
                went.elapsed() < AWAITED_FOR && others.iter().all(|other| other.url != node.url)
            });
            (*listed, *owners_changed) = (others, Instant::now());
            self.changed.notify();
        }
        Ok(())
    }

    /// Returns the versions of the stored catalog and of its znode.
    fn read_catalog(&self) -> Result<(u64, i32), Error> {
        let mut failed_version = None;
        loop {
            let found = read::<Catalog>(&self.zookeeper, "catalog")?;
            let (mut catalog, znode_version) =
                found.ok_or_else(|| unavailable("the catalog is missing from ZooKeeper"))?;
            let (version, _alone, known) = (catalog.version(), self.loading.lock(), self.catalog());
            if version > known.version() {
                match self.tables.load(&mut catalog, &known) {
                    Ok(()) => self.learn(Arc::new(catalog)),
                    // A later change may just have deleted the rows that this one names.
                    Err(error)
                        if error.kind == ErrorKind::Damaged
                            && failed_version.replace(version) != Some(version) =>
                    {
                        continue;
                    }
                    Err(error) => return Err(error),
                }
            }
            return Ok((version, znode_version));
        }
    }

    fn learn(&self, catalog: Arc<Catalog>) {
        let mut known = self.known.lock();
        if catalog.version() > known.catalog.version() {
            known.catalog = catalog;
            self.changed.notify();
        }
    }
}

/// A znode's value and version, as the ensemble's leader has them.
fn read<T: DeserializeOwned>(zookeeper: &ZooKeeper, name: &str) -> Result<Option<(T, i32)>, Error> {
    let found = zookeeper.call(async |client, root| {
        client.sync("/").await?;
        unless(NoNode, client.get_data(&format!("{root}/{name}")).await)
    })?;
    found.map(|(data, stat)| Ok((parse(name, &data)?, stat.version))).transpose()
}

fn parse<T: DeserializeOwned>(what: &str, data: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(data).map_err(|cause| {
        ErrorKind::Damaged.because(format!("cannot read {what} in ZooKeeper: {cause}"))
    })
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

//! Rules in a cluster: the leases on them, and the calls to the nodes that run them.
//!
//! A rule lives in one partition, whose checkpoint has its state and whose log has its rows, so it
//! moves when that partition does. The partition's owner runs it only while it holds the rule's lease,
//! an ephemeral node under `rules/`. The lease keeps two nodes from calling one webhook; that no row
//! counts twice rests on the log alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use cougar_checkpoint::store::Store;
use cougar_engine::{Error, Home, Peers, RowsFrom, RuleReport, RuleRows};
use cougar_ingest::log::Log;
use parking_lot::Mutex;
use rdkafka::Offset;
use zookeeper_client::{self as zk, Client, CreateMode, SessionId};

use crate::answer::Question;
use crate::kafka::KafkaLog;
use crate::shared::Shared;
use crate::unavailable;
use crate::zookeeper::unless;

/// The cluster, as one open partition's rules see it.
pub struct RulePeers {
    shared: Weak<Shared>,
    home: Home,
    stores: Vec<Arc<dyn Store>>,
    /// What its leases say: the node, and a number that tells this opening from any other.
    holder: String,
    /// For reading only, and opened when first needed.
    logs: Mutex<Vec<Arc<KafkaLog>>>,
    leases: Mutex<Leases>,
}

#[derive(Default)]
struct Leases {
    session: Option<SessionId>,
    rules: BTreeSet<u64>,
    /// The partition has been given up, so none is to be taken again.
    is_closed: bool,
}

impl RulePeers {
    pub fn new(shared: &Arc<Shared>, partition: u32) -> Self {
        Self {
            shared: Arc::downgrade(shared),
            home: Home { partition, partitions: shared.partitions().end },
            stores: shared.stores.clone(),
            holder: format!("{} {:016x}", shared.url, fastrand::u64(..)),
            logs: Mutex::default(),
            leases: Mutex::default(),
        }
    }

    /// Lets the partition's next owner take the leases at once.
    pub fn close(&self) {
        self.leases.lock().is_closed = true;
        // Without ZooKeeper, they end with the session, or when this node next has the partition.
        self.hold_leases(&[]).ok();
    }

    fn shared(&self) -> Result<Arc<Shared>, Error> {
        self.shared.upgrade().ok_or_else(|| unavailable("the node is stopping"))
    }

    /// Gives the lease's holder, if that is another.
    async fn take(
        &self,
        shared: &Shared,
        client: &Client,
        path: &str,
    ) -> Result<Option<String>, zk::Error> {
        let (zookeeper, holder) = (&shared.directory.zookeeper, self.holder.as_bytes());
        let ephemeral = zookeeper.options(CreateMode::Ephemeral);
        match client.create(path, holder, &ephemeral).await {
            Err(zk::Error::NoNode) => {
                let parent = path.rsplit_once('/').map_or(path, |(parent, _)| parent);
                client.mkdir(parent, &zookeeper.options(CreateMode::Persistent)).await?;
                client.create(path, holder, &ephemeral).await.map(|_| None)
            }
            Err(zk::Error::NodeExists) => {
                let (found, stat) = client.get_data(path).await?;
                // It is left from a call that timed out, or from this node's last time as the owner.
                if stat.ephemeral_owner == client.session_id().0 {
                    return client.set_data(path, holder, None).await.map(|_| None);
                }
                Ok(String::from_utf8_lossy(&found).split(' ').next().map(str::to_owned))
            }
            created => created.map(|_| None),
        }
    }

    async fn release(&self, client: &Client, path: &str) -> Result<(), zk::Error> {
        match unless(zk::Error::NoNode, client.get_data(path).await)? {
            Some((found, stat)) if found == self.holder.as_bytes() => {
                client.delete(path, Some(stat.version)).await
            }
            _ => Ok(()),
        }
    }
}

impl Peers for RulePeers {
    fn home(&self) -> Home {
        self.home
    }

    fn logs(&self) -> Result<Vec<Arc<dyn Log>>, Error> {
        let (shared, mut logs) = (self.shared()?, self.logs.lock());
        for partition in logs.len() as u32..self.home.partitions {
            logs.push(shared.open_log(partition)?);
        }
        shared.topic.refresh(&Vec::from_iter(logs.iter().map(|log| &**log)), Offset::End)?;
        Ok(logs.iter().map(|log| log.clone() as _).collect())
    }

    fn store(&self, partition: u32) -> Arc<dyn Store> {
        self.stores[partition as usize].clone()
    }

    fn hold_leases(&self, rules: &[u64]) -> Result<(), Error> {
        let mut leases = self.leases.lock();
        if leases.is_closed && !rules.is_empty() {
            return Err(unavailable("the rule is moving to another node"));
        }
        if rules.is_empty() && leases.rules.is_empty() {
            return Ok(());
        }
        let (shared, wanted) = (self.shared()?, BTreeSet::from_iter(rules.iter().copied()));
        let other = shared.directory.zookeeper.call(async |client, root| {
            if leases.session.replace(client.session_id()) != Some(client.session_id()) {
                leases.rules.clear();
            }
            for rule in &leases.rules - &wanted {
                self.release(client, &format!("{root}/rules/{rule}")).await?;
                leases.rules.remove(&rule);
            }
            for rule in &wanted - &leases.rules {
                match self.take(&shared, client, &format!("{root}/rules/{rule}")).await? {
                    None => leases.rules.insert(rule),
                    other => return Ok(other),
                };
            }
            Ok(None)
        })?;
        other.map_or(Ok(()), |url| {
            Err(unavailable(format!("the rule's lease is still held by {url}")))
        })
    }
}

impl Shared {
    /// A rule whose node is out of reach is listed all the same, with the reason.
    pub fn rules(&self) -> Result<Vec<RuleReport>, Error> {
        let (catalog, partitions) = (self.directory.catalog(), self.partitions().end);
        let homes = BTreeSet::from_iter(catalog.rules().map(|rule| Home::of(rule, partitions)));
        let gathered = self.gather::<Vec<Vec<RuleReport>>>(homes, &Question::Rules, &[])?;
        let heard = gathered.replies.into_iter().flat_map(|(reply, _)| reply.answer).flatten();
        let mut heard: BTreeMap<String, RuleReport> =
            heard.map(|it| (it.name.clone(), it)).collect();
        let reports = catalog.rules().map(|rule| {
            heard.remove(&rule.name).unwrap_or_else(|| {
                let home = Home::of(rule, partitions);
                let cause = gathered
                    .missing
                    .get(&home)
                    .map_or("it has yet to start the rule", String::as_str);
                RuleReport {
                    error: Some(format!("no word from partition {home}: {cause}")),
                    ..RuleReport::of(&catalog, rule)
                }
            })
        });
        Ok(reports.collect())
    }

    pub fn rule_rows(&self, name: &str, from: &RowsFrom) -> Result<RuleRows, Error> {
        let mut catalog = self.directory.catalog();
        if catalog.rule(name).is_none() {
            catalog = self.directory.latest_catalog()?;
        }
        let known = catalog.rules().map(|rule| rule.name.as_str());
        let rule = catalog.rule(name).ok_or_else(|| Error::not_found("rule", name, known))?;
        let question = Question::RuleRows { rule: name.into(), from: from.clone() };
        self.ask_owner(Home::of(rule, self.partitions().end), &question, &[])
    }
}

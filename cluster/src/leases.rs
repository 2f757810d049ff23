//! The leases on one partition's rules.
//!
//! A rule lives in one partition, whose checkpoint has its state and whose log has its rows, so it
//! moves when that partition does. The partition's owner runs it only while it holds the rule's lease,
//! an ephemeral node under `rules/`. The lease keeps two nodes from calling one webhook; that no row
//! counts twice rests on the log alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_engine::Error;
use parking_lot::Mutex;
use zookeeper_client::{self as zk, Client, CreateMode, SessionId};

use crate::directory::Directory;
use crate::unavailable;
use crate::zookeeper::unless;

pub struct Leases {
    directory: Arc<Directory>,
    /// What a lease says: the node, and a number that tells this opening of the partition from any other.
    holder: String,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    session: Option<SessionId>,
    rules: BTreeSet<u64>,
    /// The partition has been given up, so none is to be taken again.
    is_closed: bool,
}

impl Leases {
    pub fn new(directory: Arc<Directory>) -> Self {
        let holder = format!("{} {:016x}", directory.url, fastrand::u64(..));
        Self { directory, holder, held: Mutex::default() }
    }

    /// Takes or keeps the lease on each of these rules, and gives up any other.
    pub fn hold(&self, rules: &[u64]) -> Result<(), Error> {
        let mut leases = self.held.lock();
        if leases.is_closed && !rules.is_empty() {
            return Err(unavailable("the rule is moving to another node"));
        }
        if rules.is_empty() && leases.rules.is_empty() {
            return Ok(());
        }
        let wanted = BTreeSet::from_iter(rules.iter().copied());
        let other = self.directory.zookeeper.call(async |client, root| {
            if leases.session.replace(client.session_id()) != Some(client.session_id()) {
                leases.rules.clear();
            }
            for rule in &leases.rules - &wanted {
                self.release(client, &format!("{root}/rules/{rule}")).await?;
                leases.rules.remove(&rule);
            }
            for rule in &wanted - &leases.rules {
                match self.take(client, &format!("{root}/rules/{rule}")).await? {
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

    /// Lets the partition's next owner take the leases at once.
    pub fn close(&self) {
        self.held.lock().is_closed = true;
        // Without ZooKeeper, they end with the session, or when this node next has the partition.
        self.hold(&[]).ok();
    }

    /// Gives the lease's holder, if that is another.
    async fn take(&self, client: &Client, path: &str) -> Result<Option<String>, zk::Error> {
        let (zookeeper, holder) = (&self.directory.zookeeper, self.holder.as_bytes());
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

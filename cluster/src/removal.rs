//! Deletes what a temporary cluster has left in Kafka and ZooKeeper.

use cougar_engine::Error;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::RDKafkaErrorCode::UnknownTopicOrPartition;
use zookeeper_client as zk;

use crate::unavailable;
use crate::zookeeper::{ZooKeeper, unless};

/// Deletes the chroot and the log's topic of a cluster whose nodes have all ended. The consumer group
/// has no offsets, so the brokers forget it by themselves.
#[doc(hidden)]
pub fn remove_cluster(brokers: &str, zookeeper: &str) -> Result<(), Error> {
    let zookeeper = ZooKeeper::new(zookeeper, None)?;
    zookeeper.connect()?;
    zookeeper.call(async |client, root| {
        let (mut found, mut unlisted) = (Vec::new(), vec![root.to_owned()]);
        while let Some(path) = unlisted.pop() {
            let children = unless(zk::Error::NoNode, client.list_children(&path).await)?;
            unlisted.extend(children.iter().flatten().map(|child| format!("{path}/{child}")));
            found.push(path);
        }
        for path in found.iter().rev() {
            unless(zk::Error::NoNode, client.delete(path, None).await)?;
        }
        Ok(())
    })?;

    let admin: AdminClient<_> =
        ClientConfig::new().set("bootstrap.servers", brokers).create().map_err(unavailable)?;
    let options = AdminOptions::new().request_timeout(Some(std::time::Duration::from_secs(10)));
    let deletion = admin.delete_topics(&[&zookeeper.log_topic()], &options);
    match zookeeper.handle.block_on(deletion).map_err(unavailable)?.pop() {
        Some(Err((topic, cause))) if cause != UnknownTopicOrPartition => {
            Err(unavailable(format!("cannot delete the topic \"{topic}\": {cause}")))
        }
        _ => Ok(()),
    }
}

//! Cougar on several machines. Empty without the `cluster` feature.
//!
//! A partition is an ordinary [`Node`](cougar_engine::Node) whose log is a Kafka partition and whose
//! store is a range of rows in HBase. A [`Cluster`] runs those that Kafka's consumer group gives it, and
//! calls the other nodes for the rest.
//!
//! | File | Job |
//! |---|---|
//! | `kafka` | The log, and the consumer group |
//! | `zookeeper`, `directory` | The session; the settings, catalog and nodes that are kept in it |
//! | `topics` | Reads topics that others write, in a cluster or on a single node |
//! | `leases`, `shuffle` | Which node runs a rule, and how every partition's events reach it |
//! | `partitions` | Opens, serves and gives up this node's partitions |
//! | `peers` | Calls to other nodes |
//! | `membership` | Being in the consumer group, and leaving it while this node alone lacks a service |
//! | `report`, `totals` | The status of this node, and of the cluster |
//! | `cluster`, `join` | All that as a host for the engine's coordinator, and its start |
//! | `removal` | Deletes a temporary cluster |
#![cfg(feature = "cluster")]

mod cluster;
mod directory;
mod join;
mod kafka;
mod leases;
mod membership;
mod partitions;
mod peers;
mod removal;
mod report;
mod shuffle;
mod table_store;
mod topics;
mod totals;
mod zookeeper;

use cougar_engine::{Error, no_thread};

pub use self::cluster::Cluster;
pub use self::join::ClusterConfig;
pub use self::kafka::KafkaConfig;
pub use self::removal::remove_cluster;
pub use self::topics::TopicReaders;

fn unavailable(message: impl ToString) -> Error {
    Error::unavailable(message)
}

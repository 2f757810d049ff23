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
//! | `join`, `shared` | Starting and leaving; what the threads share |
//! | `partition` | Opens, tends and gives up one partition |
//! | `fitness` | Gives them all up while this node alone lacks ZooKeeper or HBase |
//! | `gather`, `answer` | The two ends of a call to partitions' owners |
//! | `service`, `ingest`, `query`, `report` | The routes, built on such calls |
//! | `rules` | The leases on rules, and the calls to the nodes that run them |
//! | `topics` | Reads topics that others write, in a cluster or on a single node |
#![cfg(feature = "cluster")]

mod answer;
mod bell;
mod directory;
mod fitness;
mod gather;
mod ingest;
mod join;
mod kafka;
mod partition;
mod query;
mod report;
mod rules;
mod service;
mod shared;
mod spool;
mod topics;
mod zookeeper;

use cougar_engine::{Error, ErrorKind};

pub use self::join::ClusterConfig;
pub use self::kafka::KafkaConfig;
pub use self::service::Cluster;
pub use self::topics::TopicReaders;

fn unavailable(message: impl ToString) -> Error {
    ErrorKind::Unavailable.because(message)
}

/// As much stack as the HTTP threads have, for nested SQL.
fn thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(8 << 20)
}

fn no_thread(cause: std::io::Error) -> Error {
    unavailable(format!("cannot start a thread: {cause}"))
}

fn now_micros() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

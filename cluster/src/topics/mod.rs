//! Streams with a `topic`. Each of the topic's partitions is a source, whose position is a Kafka offset.
//!
//! The position moves in the same record as the events, so the ledger's usual rule makes it exactly once.

mod partition;
mod reader;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use cougar_engine::{Error, Node, Tasks, parse_topic_source};
use xxhash_rust::xxh3::xxh3_64;

use self::reader::TopicReader;
use crate::kafka::Kafka;
use crate::{KafkaConfig, no_thread};

const MAX_SINGLE_NODE_READERS: usize = 8;

/// One of several equal parts of every topic's partitions.
#[derive(Clone, Copy)]
pub struct Share {
    pub index: u32,
    pub of: u32,
}

/// A topic's partitions are dealt out in turn, which is more even than hashing each.
fn share_of(topic: &str, partition: u32, shares: u32) -> u32 {
    (xxh3_64(topic.as_bytes()).wrapping_add(partition.into()) % u64::from(shares)) as u32
}

/// `None` unless the source is a topic's partition.
pub fn share_of_source(source: &str, shares: u32) -> Option<u32> {
    let (topic, partition) = parse_topic_source(source)?;
    Some(share_of(topic, partition, shares))
}

/// Keeps a reader running for each of a node's streams that has a topic.
pub struct Topics {
    kafka: Arc<Kafka>,
    node: Arc<Node>,
    share: Share,
    /// By stream id, each with the flag that stops it.
    readers: BTreeMap<u64, (Arc<AtomicBool>, std::thread::JoinHandle<()>)>,
}

impl Topics {
    pub fn new(kafka: Arc<Kafka>, node: Arc<Node>, share: Share) -> Self {
        Self { kafka, node, share, readers: BTreeMap::new() }
    }

    /// Follows the catalog. A reader ends by itself once its stream has gone.
    pub fn tend(&mut self) {
        self.readers.retain(|_, (_, thread)| !thread.is_finished());
        for stream in self.node.catalog().streams() {
            let Some(topic) = stream.options.get("topic") else { continue };
            if self.readers.contains_key(&stream.id) {
                continue;
            }
            let is_stopped = Arc::new(AtomicBool::new(false));
            let reader = TopicReader {
                kafka: self.kafka.clone(),
                node: self.node.clone(),
                stream: stream.clone(),
                topic: topic.clone(),
                share: self.share,
                is_stopped: is_stopped.clone(),
            };
            match Tasks::builder("topic").spawn(move || reader.run()) {
                Ok(thread) => drop(self.readers.insert(stream.id, (is_stopped, thread))),
                Err(cause) => tracing::warn!(topic, %cause, "cannot start a topic's reader"),
            }
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.node.catalog().streams().find_map(|stream| {
            Some(format!("stream {}: {}", stream.name, self.node.topic_problems.of(stream.id)?))
        })
    }

    /// Does not wait, since a body that is still sent counts only if it is new.
    pub fn stop(&mut self) {
        for (is_stopped, _) in std::mem::take(&mut self.readers).into_values() {
            is_stopped.store(true, Relaxed);
        }
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Reads topics on a node that is in no cluster.
pub struct TopicReaders(Arc<Kafka>);

impl TopicReaders {
    pub fn connect(config: KafkaConfig) -> Result<Self, Error> {
        Kafka::connect(config).map(Arc::new).map(Self)
    }

    /// Feeds `node` from now until it has stopped.
    pub fn feed(self, node: Arc<Node>) -> Result<(), Error> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let of = cores.min(MAX_SINGLE_NODE_READERS) as u32;
        let topics = |index| Topics::new(self.0.clone(), node.clone(), Share { index, of });
        let mut shares: Vec<Topics> = (0..of).map(topics).collect();
        let tend = move || {
            while node.is_running() {
                shares.iter_mut().for_each(Topics::tend);
                std::thread::sleep(Duration::from_millis(200));
            }
        };
        Tasks::builder("topics").spawn(tend).map(drop).map_err(no_thread)
    }
}

#[cfg(test)]
mod tests {
    use cougar_engine::topic_source;

    use super::*;

    #[test]
    fn a_topics_partitions_are_dealt_out_evenly() {
        let share = |partition| share_of_source(&topic_source("web.logs", partition), 12).unwrap();
        let mut shares = Vec::from_iter((0..12).map(share));
        shares.sort_unstable();
        assert_eq!(shares, Vec::from_iter(0..12));
        assert_eq!(share_of_source("host:/var/log/1", 12), None);
    }
}

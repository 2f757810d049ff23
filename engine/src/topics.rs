//! What a node knows of Kafka's topics, which something outside it reads.

use std::collections::BTreeMap;

use parking_lot::Mutex;

const SOURCE_PREFIX: &str = "kafka:";

/// The id of the source that is this partition of a topic.
pub fn topic_source(topic: &str, partition: u32) -> String {
    format!("{SOURCE_PREFIX}{topic}/{partition}")
}

/// The topic and partition that a source's id names, if it names any.
pub fn parse_topic_source(source: &str) -> Option<(&str, u32)> {
    let (topic, partition) = source.strip_prefix(SOURCE_PREFIX)?.rsplit_once('/')?;
    Some((topic, partition.parse().ok()?))
}

/// The readers' present problems, by stream id and reader.
#[derive(Default)]
pub struct TopicProblems(Mutex<BTreeMap<(u64, u32), String>>);

impl TopicProblems {
    /// Returns the problem that the reader had before.
    pub fn set(&self, stream: u64, reader: u32, problem: Option<String>) -> Option<String> {
        match problem {
            Some(problem) => self.0.lock().insert((stream, reader), problem),
            None => self.0.lock().remove(&(stream, reader)),
        }
    }

    pub fn of(&self, stream: u64) -> Option<String> {
        self.0.lock().range((stream, 0)..=(stream, u32::MAX)).next().map(|(_, it)| it.clone())
    }
}

//! What a node knows of Kafka's topics, which something outside it reads.

use std::collections::BTreeMap;

pub use cougar_ingest::ledger::{parse_topic_source, topic_source};
use parking_lot::Mutex;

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

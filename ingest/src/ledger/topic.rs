//! The ids of the sources that are partitions of Kafka's topics.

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

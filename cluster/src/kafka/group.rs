//! The consumer group, which assigns partitions to nodes. Its consumer neither reads nor commits.

use std::time::Duration;

use cougar_engine::Error;
use rdkafka::ClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::RDKafkaErrorCode::GroupAuthorizationFailed;

use super::{LogTopic, client};
use crate::unavailable;

pub enum Assignment {
    Gained(Vec<u32>),
    Lost(Vec<u32>),
}

struct Listener<F>(F);

impl<F: Send + Sync> ClientContext for Listener<F> {}

impl<F: Fn(Assignment) + Send + Sync> ConsumerContext for Listener<F> {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let numbers = |list: &rdkafka::TopicPartitionList| {
            list.elements().iter().map(|entry| entry.partition() as u32).collect()
        };
        match rebalance {
            Rebalance::Assign(list) => {
                // If this fails, records are fetched and thrown away.
                let _ = consumer.pause(list);
                self.0(Assignment::Gained(numbers(list)));
            }
            Rebalance::Revoke(list) => self.0(Assignment::Lost(numbers(list))),
            Rebalance::Error(cause) => tracing::warn!(%cause, "a rebalance failed"),
        }
    }
}

/// Stays in the group while `stays` says so, and then leaves it.
pub fn follow_group(
    topic: &LogTopic,
    group: &str,
    stays: impl Fn() -> bool,
    assigned: impl Fn(Assignment) + Send + Sync,
) -> Result<(), Error> {
    let fixed = [
        ("group.id", group),
        ("enable.auto.commit", "false"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        // The shortest that brokers allow by default. It is most of the time that a failover takes.
        ("session.timeout.ms", "6000"),
        ("heartbeat.interval.ms", "500"),
        // Also how long a rebalance waits for a member that has paused in the middle of it.
        ("max.poll.interval.ms", "10000"),
    ];
    let consumer: BaseConsumer<_> = client(&topic.kafka.config, &fixed, Listener(assigned))?;
    consumer.subscribe(&[&topic.name]).map_err(unavailable)?;
    while stays() {
        if let Some(Err(cause)) = consumer.poll(Duration::from_millis(200)) {
            tracing::debug!(%cause, "the consumer group reports an error");
            if cause.rdkafka_error_code() == Some(GroupAuthorizationFailed) {
                return Err(unavailable(format!(
                    "Kafka keeps this node out of the consumer group \"{group}\"; allow Read on it"
                )));
            } else if let Some((_, cause)) = consumer.client().fatal_error() {
                return Err(unavailable(format!("cannot stay in the consumer group: {cause}")));
            }
        }
    }
    Ok(())
}

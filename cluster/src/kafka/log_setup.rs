//! Makes the log's topic, and checks one that is there.

use std::time::Duration;

use cougar_engine::{Error, ErrorKind};
use rdkafka::Offset;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::error::RDKafkaErrorCode;

use super::{Kafka, LastError, MAX_REQUEST_BYTES, QUICK_TIMEOUT, SLOW_TIMEOUT, client, list};
use crate::unavailable;

/// The least that Confluent Cloud takes.
const MIN_SEGMENT_BYTES: u64 = 50 << 20;

pub struct LogSettings {
    /// How much of each partition Kafka keeps.
    pub kept_bytes: u64,
    /// The ways in which the topic could lose records, each with its remedy.
    pub warnings: Vec<String>,
}

pub struct LogSetup<'a> {
    kafka: &'a Kafka,
    topic: &'a str,
    partitions: u32,
    admin: AdminClient<LastError>,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(SLOW_TIMEOUT))
}

impl<'a> LogSetup<'a> {
    /// Deletes a partition's records before this offset.
    pub async fn delete_before(&self, partition: u32, offset: u64) -> Result<(), KafkaError> {
        let before = list(self.topic, [(partition, Offset::Offset(offset as i64))]);
        let deleted = self.admin.delete_records(&before, &options()).await?;
        deleted.elements().iter().try_for_each(|it| it.error())
    }

    pub fn new(kafka: &'a Kafka, topic: &'a str, partitions: u32) -> Result<Self, Error> {
        let admin = client(&kafka.config, &[], LastError::default())?;
        Ok(Self { kafka, topic, partitions, admin })
    }

    /// Makes the topic unless it exists.
    pub async fn ensure(&self, kept_bytes: u64) -> Result<LogSettings, Error> {
        let Self { kafka, topic, partitions, .. } = *self;
        if kafka.partitions(topic).is_err() {
            self.make(kept_bytes).await?;
        }
        // A new topic takes a moment to reach every broker.
        let all = Vec::from_iter(0..partitions);
        for _ in 0..50 {
            let is_known =
                |found| found < partitions || kafka.offsets(topic, &all, Offset::End).is_ok();
            if kafka.partitions(topic).is_ok_and(is_known) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        self.check(kept_bytes).await
    }

    async fn make(&self, kept_bytes: u64) -> Result<(), Error> {
        let settings = [
            ("cleanup.policy", "delete".to_owned()),
            ("retention.ms", "-1".to_owned()),
            ("retention.bytes", kept_bytes.to_string()),
            ("segment.bytes", (kept_bytes / 8).clamp(MIN_SEGMENT_BYTES, 1 << 30).to_string()),
        ];
        let Some(cause) = self.refusal(&settings, options()).await? else { return Ok(()) };
        // The client drops the broker's own sentence, so dry runs find out what it objects to.
        let dry_run = |settings| self.refusal(settings, options().validate_only(true));
        let mut refused = "it even with no settings".to_owned();
        if dry_run(&[]).await?.is_none() {
            refused = "these settings together".into();
            for setting in &settings {
                if dry_run(std::slice::from_ref(setting)).await?.is_some() {
                    refused = format!("{}={}", setting.0, setting.1);
                }
            }
        }
        let Self { topic, partitions, .. } = self;
        Err(unavailable(format!(
            "cannot make the topic \"{topic}\": the broker refuses {refused}: {cause}; make it \
             yourself, with {partitions} partitions, cleanup.policy=delete and retention.ms=-1"
        )))
    }

    /// Asks for the topic. That another node has just made it is no refusal.
    async fn refusal(
        &self,
        settings: &[(&str, String)],
        options: AdminOptions,
    ) -> Result<Option<RDKafkaErrorCode>, Error> {
        let new = NewTopic::new(self.topic, self.partitions as i32, TopicReplication::Fixed(-1));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        let made = self.admin.create_topics([&new], &options).await;
        let cause = made.map_err(|cause| self.kafka.explain(cause))?.pop().and_then(Result::err);
        Ok(cause.map(|(_, it)| it).filter(|it| *it != RDKafkaErrorCode::TopicAlreadyExists))
    }

    async fn check(&self, kept_bytes: u64) -> Result<LogSettings, Error> {
        let Self { kafka, topic, partitions, .. } = *self;
        let unfit = |fault: String| {
            ErrorKind::Invalid.because(format!("the topic \"{topic}\" cannot be the log: {fault}"))
        };
        if kafka.partitions(topic)? < partitions {
            return Err(unfit(format!("it needs {partitions} partitions")));
        }
        let resource = ResourceSpecifier::Topic(topic);
        let described = self.admin.describe_configs([&resource], &options()).await;
        let described = described.map_err(|cause| kafka.explain(cause))?.pop().and_then(Result::ok);
        let setting = |name: &str| described.as_ref()?.get(name)?.value.as_deref();
        if setting("cleanup.policy").is_some_and(|policy| policy != "delete") {
            return Err(unfit("set its cleanup.policy to delete".into()));
        }
        let metadata = kafka.metadata_client.fetch_metadata(Some(topic), QUICK_TIMEOUT);
        let metadata = metadata.map_err(|cause| kafka.explain(cause))?;
        let listed = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let replicas = listed.map(|partition| partition.replicas().len()).min().unwrap_or(0);
        let risks = risks(replicas, setting).into_iter();
        Ok(LogSettings {
            kept_bytes: setting("retention.bytes")
                .and_then(|it| it.parse().ok())
                .unwrap_or(kept_bytes),
            warnings: risks.map(|risk| format!("the topic \"{topic}\" {risk}")).collect(),
        })
    }
}

fn risks<'a>(replicas: usize, setting: impl Fn(&str) -> Option<&'a str>) -> Vec<String> {
    let number = |name| setting(name)?.parse::<u64>().ok();
    let risks = [
        (replicas == 1).then(|| {
            "has one replica, so a broker that fails can lose acknowledged lines; give it three"
                .into()
        }),
        (replicas > 1 && number("min.insync.replicas") == Some(1)).then(|| {
            "has min.insync.replicas=1, so one broker alone may acknowledge a line; set it to 2"
                .into()
        }),
        (setting("unclean.leader.election.enable") == Some("true")).then(|| {
            "has unclean.leader.election.enable=true, so a new leader may lack acknowledged lines; \
             set it to false"
                .into()
        }),
        number("retention.ms").map(|millis| {
            format!(
                "has retention.ms={millis}, so lines that wait longer for a checkpoint are lost; \
                 set it to -1"
            )
        }),
        number("max.message.bytes").filter(|bytes| *bytes < MAX_REQUEST_BYTES).map(|bytes| {
            format!(
                "has max.message.bytes={bytes}, so large requests fail; set it to at least \
                 {MAX_REQUEST_BYTES}"
            )
        }),
        setting("cleanup.policy").is_none().then(|| {
            "does not show its settings, so its retention is unchecked; allow DescribeConfigs on it"
                .into()
        }),
    ];
    risks.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::risks;

    #[test]
    fn three_replicas_are_safe_if_two_must_acknowledge() {
        let with = |in_sync| {
            risks(3, |name| match name {
                "cleanup.policy" => Some("delete"),
                "retention.ms" => Some("-1"),
                "min.insync.replicas" => Some(in_sync),
                _ => None,
            })
        };
        assert_eq!(with("2"), [""; 0]);
        assert!(with("1").concat().starts_with("has min.insync.replicas=1"));
    }
}

//! Kafka's clients, and their settings.

mod direct;
mod group;
mod log;
mod log_setup;
mod pieces;
mod producer;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use cougar_engine::{Error, ErrorKind};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

pub use self::direct::{DirectFetcher, Fallback, Message};
pub use self::group::{Assignment, follow_group};
pub use self::log::{KafkaLog, LogTopic};
use crate::unavailable;

const CLIENT_ID: &str = "cougar";
/// The largest request that a client sends, which a piece of a record fits in.
const MAX_REQUEST_BYTES: u64 = 1_000_000;
/// The time-out of a request that a broker answers from memory.
const QUICK_TIMEOUT: Duration = Duration::from_secs(3);
const SLOW_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
#[non_exhaustive]
pub struct KafkaConfig {
    /// `HOST:PORT[,HOST:PORT]`
    pub brokers: String,
    /// librdkafka's properties, such as those for TLS and SASL.
    pub properties: BTreeMap<String, String>,
}

impl KafkaConfig {
    /// `properties` is lines of `NAME=VALUE`, and comments that start with `#`.
    pub fn new(brokers: &str, properties: &str) -> Result<Self, String> {
        let lines = (1..).zip(properties.lines().map(str::trim));
        let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let properties = lines.map(|(number, line)| match line.split_once('=') {
            Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
            // The line is not shown, since it may be a password.
            None => Err(format!("line {number} is not NAME=VALUE")),
        });
        Ok(Self { brokers: brokers.into(), properties: properties.collect::<Result<_, _>>()? })
    }
}

/// Keeps a client's latest error message, which is where a wrong password or certificate shows.
#[derive(Default)]
pub struct LastError {
    latest: Mutex<String>,
    log_lines: AtomicU64,
}

impl ClientContext for LastError {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(facility, line, "a Kafka client logs");
        self.log_lines.fetch_add(1, Relaxed);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, PartitionEOF};
        if !matches!(error.rdkafka_error_code(), Some(AllBrokersDown | PartitionEOF)) {
            tracing::debug!(%error, reason, "a Kafka client complains");
            reason.clone_into(&mut self.latest.lock());
        }
    }
}

impl ConsumerContext for LastError {}

pub type Fetcher = BaseConsumer<LastError>;

pub struct Kafka {
    config: KafkaConfig,
    /// Only asks for metadata and offsets, so those never wait behind records.
    metadata_client: Fetcher,
}

impl Kafka {
    /// Fails unless a broker answers, and the properties suit a fetcher, which may first be needed in a
    /// failover.
    pub fn connect(config: KafkaConfig) -> Result<Self, Error> {
        let kafka = Self { metadata_client: client(&config, &[], LastError::default())?, config };
        kafka.cluster_id()?;
        kafka.fetcher(Duration::ZERO)?;
        Ok(kafka)
    }

    fn cluster_id(&self) -> Result<String, Error> {
        self.metadata_client
            .client()
            .fetch_cluster_id(SLOW_TIMEOUT)
            .ok_or_else(|| self.explain("no answer"))
    }

    /// A consumer that is told its partitions and offsets, and commits nothing.
    pub fn fetcher(&self, wait: Duration) -> Result<Fetcher, Error> {
        self.fetcher_ahead(wait, 2 << 20)
    }

    /// As [`fetcher`](Self::fetcher). It fetches more once it has under `ahead_bytes` unread.
    fn fetcher_ahead(&self, wait: Duration, ahead_bytes: usize) -> Result<Fetcher, Error> {
        let group = self.config.properties.get("group.id").map_or("cougar", String::as_str);
        let fixed = [
            // librdkafka wants a group's name even from a consumer that never joins it.
            ("group.id", group),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.max.bytes", "2097152"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", &wait.as_millis().to_string()),
            ("queued.max.messages.kbytes", &(ahead_bytes >> 10).to_string()),
            ("queued.min.messages", "10000"),
        ];
        client(&self.config, &fixed, LastError::default())
    }

    /// How many partitions a topic has. It is not made if it is missing.
    pub fn partitions(&self, topic: &str) -> Result<u32, Error> {
        let metadata = self.metadata_client.fetch_metadata(Some(topic), QUICK_TIMEOUT);
        let metadata = metadata.map_err(|cause| self.explain(cause))?;
        let found = metadata.topics().first().ok_or_else(|| self.explain("no topic is listed"))?;
        match found.error().map(RDKafkaErrorCode::from) {
            None => Ok(found.partitions().len() as u32),
            Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                Err(ErrorKind::NotFound.because(format!("Kafka has no topic \"{topic}\"")))
            }
            Some(cause) => Err(unavailable(format!("cannot use the topic \"{topic}\": {cause}"))),
        }
    }

    /// The first or last offset of each of these partitions, in one request to each broker.
    pub fn offsets(&self, topic: &str, partitions: &[u32], at: Offset) -> Result<Vec<u64>, Error> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let asked = list(topic, partitions.iter().map(|partition| (*partition, at)));
        let found = self.metadata_client.offsets_for_times(asked, QUICK_TIMEOUT);
        let found = found.map_err(|cause| self.explain(cause))?;
        // Discards errors about other brokers, which would otherwise be blamed for a later failure.
        self.take_last_error();
        let offset = |partition: &u32| {
            let entry = found.find_partition(topic, *partition as i32);
            match entry.map(|entry| entry.error().map(|()| entry.offset())) {
                Some(Ok(Offset::Offset(offset @ 0..))) => Ok(offset as u64),
                Some(Err(cause)) => Err(self.explain(cause)),
                _ => Err(self.explain(format!("partition {partition} of {topic} has no leader"))),
            }
        };
        partitions.iter().map(offset).collect()
    }

    /// Drains the client's events, and takes its latest error. A poll that meets a log line returns
    /// nothing although more may follow, so log lines are counted too.
    fn take_last_error(&self) -> String {
        let LastError { latest, log_lines } = &**self.metadata_client.context();
        let has_event = |_: &u32| {
            let before = log_lines.load(Relaxed);
            self.metadata_client.poll(Duration::ZERO).is_some() || log_lines.load(Relaxed) > before
        };
        (0..1_000).take_while(has_event).for_each(drop);
        std::mem::take(&mut *latest.lock())
    }

    fn explain(&self, cause: impl std::fmt::Display) -> Error {
        let last_error = self.take_last_error();
        let cause = if last_error.is_empty() { cause.to_string() } else { last_error };
        unavailable(format!("Kafka at {} is not available: {cause}", self.config.brokers))
    }
}

/// The operator's properties may change the defaults, but not what is `fixed`.
fn client<Context: ClientContext, Client: FromClientConfigAndContext<Context>>(
    config: &KafkaConfig,
    fixed: &[(&str, &str)],
    context: Context,
) -> Result<Client, Error> {
    let defaults = [
        ("client.id", CLIENT_ID),
        ("enable.metrics.push", "false"),
        ("reconnect.backoff.max.ms", "1000"),
        ("socket.keepalive.enable", "true"),
        ("socket.nagle.disable", "true"),
    ];
    let given = config.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let max_request_bytes = MAX_REQUEST_BYTES.to_string();
    let always = [
        ("bootstrap.servers", &*config.brokers),
        ("allow.auto.create.topics", "false"),
        // It limits only what is sent, yet librdkafka refuses a consumer that fetches less at a time.
        ("message.max.bytes", &max_request_bytes),
    ];
    let mut settings = ClientConfig::new();
    for (name, value) in defaults.into_iter().chain(given).chain(always).chain(fixed.to_vec()) {
        settings.set(name, value);
    }
    settings.create_with_context(context).map_err(|cause| {
        let cause = match cause {
            // Its own message would show the value, which may be a password.
            KafkaError::ClientConfig(_, description, name, _) => format!("{name}: {description}"),
            other => other.to_string(),
        };
        ErrorKind::Invalid.because(format!("cannot use --kafka-config: {cause}"))
    })
}

pub fn list(topic: &str, places: impl IntoIterator<Item = (u32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in places {
        // This fails only for an offset past 2^63, where the partition is left with none.
        let _ = list.add_partition(topic, partition as i32).set_offset(offset);
    }
    list
}

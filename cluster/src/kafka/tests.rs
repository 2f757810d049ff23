//! The log on a real broker.

use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_engine::{Config, Delivery, Node, Parts, Service};
use cougar_ingest::log::{Log, LogError};
use rdkafka::Message as _;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use tempfile::TempDir;

use super::pieces::PIECE_BYTES;
use super::*;

fn connect(properties: &str) -> Result<Arc<Kafka>, Error> {
    let brokers = std::env::var("COUGAR_TEST_KAFKA").expect("eval \"$(ops/services env)\" first");
    Kafka::connect(KafkaConfig::new(&brokers, properties).unwrap()).map(Arc::new)
}

fn new_name() -> String {
    format!("test_{:x}", fastrand::u64(..))
}

fn topic(kept_bytes: u64) -> Arc<LogTopic> {
    wait(LogTopic::open(connect("").unwrap(), new_name(), 1, kept_bytes)).unwrap().into()
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

/// Its store is in `folder`.
fn start(log: KafkaLog, folder: &TempDir) -> Node {
    let config = Config::new(folder.path());
    let store = cougar_checkpoint::store::open(&config.store, &config.data).unwrap();
    Node::assemble(config, Parts::new(Arc::new(log), store)).unwrap()
}

#[test]
fn a_wrong_property_is_named_without_its_value() {
    let config = KafkaConfig::new("", "# SCRAM\n\nsasl.pasword = a=b \n").unwrap();
    assert_eq!(config.properties["sasl.pasword"], "a=b");
    let message = Kafka::connect(config).err().unwrap().message;
    assert!(message.contains("sasl.pasword") && !message.contains("a=b"), "{message}");
    assert_eq!(KafkaConfig::new("", "a=1\nsecret").err().unwrap(), "line 2 is not NAME=VALUE");
}

#[test]
#[ignore = "needs the cluster's services"]
fn two_writers_large_records_read_whole_from_any_position() {
    let topic = topic(1 << 30);
    let write = |writer: u8| {
        let log = KafkaLog::open(&topic, 0).unwrap();
        let lengths = [1, PIECE_BYTES, PIECE_BYTES + 1, 3 * PIECE_BYTES, 7, 2 * PIECE_BYTES + 5];
        let records = lengths.map(|length| vec![writer; length]);
        let spans = log.append(&records.each_ref().map(Vec::as_slice)).unwrap();
        Vec::from_iter(spans.into_iter().zip(records))
    };
    let mut written = std::thread::scope(|scope| {
        [1, 2]
            .map(|writer| scope.spawn(move || write(writer)))
            .map(|it| it.join().unwrap())
            .concat()
    });
    written.sort_by_key(|(span, _)| span.end);
    assert!(written.windows(2).all(|pair| pair[0].0.end <= pair[1].0.after));

    let log = KafkaLog::open(&topic, 0).unwrap();
    for from in 0..=log.end() {
        let mut expected = written.iter().filter(|(span, _)| span.end > from);
        let mut visit = |end, record: &[u8]| {
            assert!(expected.next().is_some_and(|it| it.0.end == end && it.1 == record), "{from}");
            ControlFlow::Continue(())
        };
        log.read(from, log.end(), &mut visit).unwrap();
        assert!(expected.next().is_none(), "{from}");
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn appends_stop_before_retention_could_take_what_is_needed() {
    let (log, record) = (KafkaLog::open(&topic(1 << 20), 0).unwrap(), vec![0; 600_000]);
    assert!(matches!(log.append(&[&record, &record]), Err(LogError::TooLarge(_))));
    log.append(&[&record]).unwrap();
    assert!(matches!(log.append(&[&record]), Err(LogError::Full(_))));
    log.trim(log.end()).unwrap();
    assert_eq!(log.append(&[&record]).unwrap()[0].end, 2);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_successor_takes_over_a_checkpoint_that_was_made_while_it_opened() {
    let (topic, folder) = (topic(1 << 30), tempfile::tempdir().unwrap());
    let [first_log, second_log] = [(); 2].map(|()| KafkaLog::open(&topic, 0).unwrap());
    let former = start(first_log, &folder);
    former.sql("CREATE STREAM s (v BIGINT) WITH (format = 'json')", false).unwrap();
    former.ingest("s", b"{}", Delivery::AtLeastOnce).unwrap();
    former.checkpoint().unwrap();
    let successor = start(second_log, &folder);
    // The former owner can still append, and both judge a repeat alike.
    let send = |node: &Node| node.ingest("s", b"{}", Delivery::IdempotencyKey("once".into()));
    assert!(!send(&former).unwrap().duplicate && send(&successor).unwrap().duplicate);
    assert_eq!(successor.streams().unwrap()[0].accepted, 2);
    assert_eq!(former.checkpoint().unwrap_err().kind, ErrorKind::Fatal);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_view_is_filled_from_a_log_that_retention_has_cut_within_a_record() {
    let (topic, folder) = (topic(1 << 30), tempfile::tempdir().unwrap());
    let (node, mut rng) =
        (start(KafkaLog::open(&topic, 0).unwrap(), &folder), fastrand::Rng::with_seed(1));
    let stream = "CREATE STREAM s (ts TIMESTAMP, k TEXT) WITH (format = 'logfmt', time = 'ts')";
    node.sql(stream, false).unwrap();
    let mut key = || String::from_iter((0..1_000).map(|_| rng.alphanumeric()));
    let large = String::from_iter((0..1_000).map(|_| format!("ts=1700000000 k={}\n", key())));
    for body in [&large, "ts=1750000000 k=a"] {
        node.ingest("s", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
    }
    node.checkpoint().unwrap();
    assert_eq!(node.progress().saved, 4, "the large record takes offsets 1 and 2");
    let admin: AdminClient<_> = client(&topic.kafka.config, &[], LastError::default()).unwrap();
    let before = list(&topic.name, [(0, Offset::Offset(2))]);
    wait(admin.delete_records(&before, &AdminOptions::new())).unwrap();

    node.sql("CREATE VIEW v WITH (bucket = '1d') AS SELECT count(*) FROM s", false).unwrap();
    let view = node.views().unwrap().remove(0);
    assert_eq!(view.complete_from.as_deref(), Some("2023-11-15T00:00:00Z"));
    assert_eq!(view.data_from.as_deref(), Some("2025-06-15T00:00:00Z"));
}

#[test]
#[ignore = "needs the cluster's services"]
fn the_fast_path_reads_what_librdkafka_does_in_every_codec() {
    let (topic, mut rng) = (topic(1 << 30), fastrand::Rng::with_seed(1));
    let LogTopic { kafka, name, .. } = &*topic;
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let settings = [("compression.codec", codec)];
        let producer: BaseProducer =
            client(&kafka.config, &settings, DefaultProducerContext).unwrap();
        for _ in 0..1_000 {
            let value = rng.u64(..).to_string().repeat(rng.usize(..60));
            let mut record = BaseRecord::<str, str>::to(name);
            record.key = rng.bool().then_some("key");
            record.payload = rng.bool().then_some(&value);
            producer.send(record).unwrap();
        }
        producer.flush(SLOW_TIMEOUT).unwrap();
    }
    let wait = Duration::from_millis(10);
    for from in [0, 1_234, 4_999] {
        let fetcher = kafka.fetcher(wait).unwrap();
        fetcher.assign(&list(name, [(0, Offset::Offset(from as i64))])).unwrap();
        let expected = fetcher.iter().map_while(Result::ok);
        let expected = expected.map(|it| {
            let millis = it.timestamp().to_millis().unwrap();
            (it.offset() as u64, millis, it.payload().unwrap_or_default().to_vec())
        });
        let (expected, mut found) = (Vec::from_iter(expected), Vec::new());
        let mut direct = DirectFetcher::connect(kafka, name, &[(0, from)], wait).unwrap();
        for _ in 0..10 {
            direct.fetch(|_, it| found.push((it.offset, it.millis, it.value.to_vec()))).unwrap();
        }
        assert!(found.len() as u64 == 5_000 - from && found == expected, "from {from}");
    }
    let mut past_the_end = DirectFetcher::connect(kafka, name, &[(0, 6_000)], wait).unwrap();
    assert_eq!(past_the_end.fetch(|_, _| {}).ok(), None);
}

#[test]
#[ignore = "needs the cluster's services"]
fn properties_that_start_a_node_also_let_it_recover() {
    for bytes in [1_000, 10_000_000] {
        let kafka = connect(&format!("message.max.bytes={bytes}")).unwrap();
        let topic = wait(LogTopic::open(kafka, new_name(), 1, 1 << 30)).unwrap();
        let (log, record) = (KafkaLog::open(&topic.into(), 0).unwrap(), vec![7; 3 << 20]);
        log.append(&[&record]).unwrap();
        let mut read = Vec::new();
        let mut visit = |_, record: &[u8]| {
            read.push(record.to_vec());
            ControlFlow::Continue(())
        };
        log.read(0, log.end(), &mut visit).unwrap();
        assert!(read == [record]);
    }
    let too_small_for_a_fetcher = "fetch.max.bytes=1000000\nreceive.message.max.bytes=1500000";
    let message = connect(too_small_for_a_fetcher).err().unwrap().message;
    assert!(message.contains("receive.message.max.bytes"), "{message}");
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_small_log_has_segments_that_confluent_takes_and_a_refused_setting_is_named() {
    let topic = topic(1 << 20);
    let admin: AdminClient<_> = client(&topic.kafka.config, &[], LastError::default()).unwrap();
    let resource = ResourceSpecifier::Topic(&topic.name);
    let described = wait(admin.describe_configs([&resource], &AdminOptions::new()));
    let described = described.unwrap().remove(0).unwrap();
    assert_eq!(described.get("segment.bytes").unwrap().value.as_deref(), Some("52428800"));

    let refused = wait(LogTopic::open(topic.kafka.clone(), new_name(), 1, u64::MAX));
    let message = refused.err().unwrap().message;
    let cause = format!("refuses retention.bytes={}: InvalidConfig", u64::MAX);
    assert!(message.contains(&cause), "{message}");
}

#[test]
#[ignore = "needs the cluster's services"]
fn settings_that_could_lose_the_log_bring_warnings() {
    let own = topic(1 << 30);
    assert!(matches!(&own.warnings[..], [only] if only.contains("has one replica")));

    let settings = [
        ("unclean.leader.election.enable", "true"),
        ("retention.ms", "60000"),
        ("max.message.bytes", "65536"),
    ];
    let name = new_name();
    let new = NewTopic::new(&name, 1, TopicReplication::Fixed(1));
    let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
    let admin: AdminClient<_> = client(&own.kafka.config, &[], LastError::default()).unwrap();
    wait(admin.create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
    let warnings = wait(LogTopic::open(own.kafka.clone(), name, 1, 1 << 30)).unwrap().warnings;
    assert_eq!(warnings.len(), 4, "{warnings:?}");
    for (warning, (name, value)) in warnings[1..].iter().zip(settings) {
        assert!(warning.contains(&format!("has {name}={value}")), "{warning}");
    }
}

//! The log on a real broker.

use std::ops::ControlFlow;

use cougar_ingest::log::{Log, LogError};
use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

use super::pieces::PIECE_BYTES;
use super::*;

fn topic(kept_bytes: u64) -> Arc<LogTopic> {
    let brokers = std::env::var("COUGAR_TEST_KAFKA").expect("eval \"$(ops/services env)\" first");
    let kafka = Kafka::connect(KafkaConfig::new(&brokers, "").unwrap()).unwrap();
    let topic =
        LogTopic::open(kafka.into(), format!("test_{:x}", fastrand::u64(..)), 1, kept_bytes);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(topic).unwrap().into()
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
        let expected =
            expected.map(|it| (it.offset() as u64, it.payload().unwrap_or_default().to_vec()));
        let (expected, mut found) = (Vec::from_iter(expected), Vec::new());
        let mut direct = DirectFetcher::connect(kafka, name, &[(0, from)], wait).unwrap();
        for _ in 0..10 {
            direct.fetch(|_, offset, value| found.push((offset, value.to_vec()))).unwrap();
        }
        assert!(found.len() as u64 == 5_000 - from && found == expected, "from {from}");
    }
    let mut past_the_end = DirectFetcher::connect(kafka, name, &[(0, 6_000)], wait).unwrap();
    assert_eq!(past_the_end.fetch(|_, _, _| {}), None);
}

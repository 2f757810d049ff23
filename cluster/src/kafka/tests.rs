//! The log on a real broker.

use std::ops::ControlFlow;

use cougar_ingest::log::{Log, LogError};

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

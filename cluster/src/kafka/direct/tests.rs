//! Several brokers, as librdkafka's mock plays them, and replies that no broker should give.

use std::net::TcpListener;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

use super::*;
use crate::KafkaConfig;
use crate::kafka::client;

/// Longer than any time-out, so a round that waits for it fails.
const FOR_EVER: Duration = Duration::from_secs(600);

/// Broker 1 leads partition 0, which has three batches of a message each. Broker 2 leads an empty one.
fn two_brokers() -> (Kafka, MockCluster<'static, DefaultProducerContext>) {
    let brokers = MockCluster::new(2).unwrap();
    brokers.create_topic("t", 2, 2).unwrap();
    (0..2).for_each(|it| brokers.partition_leader("t", it, Some(it + 1)).unwrap());
    let config = KafkaConfig::new(&brokers.bootstrap_servers(), "").unwrap();
    let producer: BaseProducer = client(&config, &[], DefaultProducerContext).unwrap();
    for _ in 0..3 {
        producer
            .send(BaseRecord::<(), _>::to("t").partition(0).payload(&[0; 900_000][..]))
            .unwrap();
        producer.flush(SLOW_TIMEOUT).unwrap();
    }
    (Kafka::connect(config).unwrap(), brokers)
}

#[test]
fn a_quiet_broker_does_not_hold_up_a_backlog_at_another() {
    let ((kafka, _brokers), mut offsets) = (two_brokers(), Vec::new());
    let mut direct = DirectFetcher::connect(&kafka, "t", &[(0, 0), (1, 0)], FOR_EVER).unwrap();
    while offsets.len() < 3 {
        direct.fetch(|partition, it| offsets.push((partition, it.offset))).unwrap();
    }
    assert_eq!(offsets, [(0, 0), (0, 1), (0, 2)]);
    assert!(!direct.is_behind);
    assert_eq!(BTreeMap::from_iter(direct.places()), [(0, 3), (1, 0)].into());
}

#[test]
fn a_change_of_leader_is_noticed() {
    let (kafka, brokers) = two_brokers();
    let connect = || DirectFetcher::connect(&kafka, "t", &[(0, 2)], FOR_EVER).unwrap();
    let mut direct = connect();
    assert!(!direct.has_former_leader(&kafka));
    brokers.partition_leader("t", 0, Some(2)).unwrap();
    assert!(direct.has_former_leader(&kafka));
    assert_eq!(direct.fetch(|_, _| panic!("the former leader has answered")).ok(), None);
    let mut offsets = Vec::new();
    connect().fetch(|_, it| offsets.push(it.offset)).unwrap();
    assert_eq!(offsets, [2]);
}

/// For partition 0, which ends at offset 9.
fn reply(error: u8, aborted: u8, batches: &[u8]) -> Vec<u8> {
    let topic = [&[0; 14][..], &[0, 0, 0, 1], b"\0\x01t", &[0, 0, 0, 1]].concat();
    let ends = [9_u64, 9, 0].map(u64::to_be_bytes).concat();
    let length = (batches.len() as u32).to_be_bytes();
    [&topic[..], &[0, 0, 0, 0, 0, error], &ends, &[0, 0, 0, aborted], &length, batches].concat()
}

fn fetch_with(reply: &[u8]) -> Option<()> {
    try_fetch_with(reply).ok()
}

fn try_fetch_with(reply: &[u8]) -> Result<(), Fallback> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut broker = listener.accept().unwrap().0;
    broker.write_all(&[&(reply.len() as u32).to_be_bytes(), reply].concat()).unwrap();
    let mut direct = DirectFetcher {
        topic: "t".into(),
        client_id: CLIENT_ID.into(),
        wait: FOR_EVER,
        is_behind: false,
        leaders: vec![Leader { id: 1, socket, places: vec![(0, 5)] }],
        reply: Vec::new(),
        unpacked: Vec::new(),
    };
    direct.fetch(|_, _| panic!("there is no message"))
}

#[test]
fn it_gives_up_on_errors_aborts_and_replies_that_lead_nowhere() {
    let empty = reply(0, 0, &[]);
    assert_eq!(fetch_with(&empty), Some(()));
    assert!((0..empty.len()).all(|cut| fetch_with(&empty[..cut]).is_none()));
    let negative_length = [0xff; 80];
    for reply in [reply(1, 0, &[]), reply(0, 1, &[]), reply(0, 0, &negative_length)] {
        assert_eq!(fetch_with(&reply), None);
    }
}

#[test]
fn a_throttled_fetch_is_an_empty_one() {
    assert_eq!(fetch_with(&[0; 18]), Some(()));
}

#[test]
fn it_says_why_it_gives_up() {
    let reason = |reply: &[u8]| try_fetch_with(reply).unwrap_err();
    assert!(matches!(reason(&reply(6, 0, &[])), Fallback::Partition { partition: 0, code: 6 }));
    assert!(matches!(reason(&reply(0, 1, &[])), Fallback::Transaction));
    assert!(matches!(reason(&reply(0, 0, &[0xff; 80])), Fallback::NoProgress));
    assert!(matches!(reason(&[0; 9]), Fallback::Damaged(_)));
}

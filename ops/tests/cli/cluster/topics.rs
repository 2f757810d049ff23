//! Streams that read a topic that others write.

use std::process::Command;

use rdkafka::producer::{BaseProducer, Producer};
use serde_json::json;

use super::kafka::{TIMEOUT, Topic, client};
use super::rig::{Cluster, service, take_turn};
use crate::support::{Node, SCHEMA, eventually, finish, line, repository};

fn schema(topic: &Topic) -> String {
    SCHEMA.replace("time = 'ts'", &format!("time = 'ts', topic = '{}'", topic.name))
}

/// Messages with no line break.
fn messages(key: &str, count: usize) -> Vec<String> {
    vec![line(key, 1).trim_end().to_owned(); count]
}

/// Waits until the stream's positions add up to `offsets`, and returns its ledger.
#[track_caller]
fn ledger_at(node: &Node, offsets: u64) -> [u64; 3] {
    eventually("the topic has been read", || {
        std::thread::sleep(std::time::Duration::from_millis(50));
        let sources = node.client.sources("s").ok()?;
        (sources.iter().map(|source| source.offset).sum::<u64>() == offsets).then_some(())
    });
    let stream = node.client.stream("s").unwrap();
    [stream.accepted, stream.rejected, stream.skipped]
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_single_node_reads_each_codec_and_only_what_was_committed() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, mut node) = (Topic::new(2), Node::start(&flags));
    node.client.sql(&schema(&topic)).unwrap();
    let codecs = ["gzip", "lz4", "none", "snappy", "zstd"];
    for (codec, partition) in codecs.into_iter().zip((0..2).cycle()) {
        topic.send(&client(&[("compression.codec", codec)]), partition, &messages(codec, 200));
    }
    assert_eq!(ledger_at(&node, 1_000), [1_000, 0, 0]);
    let rows = codecs.map(|codec| json!({"k": codec, "n": 200, "v": 200}));
    assert_eq!(node.rows("totals", &[("by", "k")]), json!(rows));

    node.restart(&flags);
    let producer: BaseProducer = client(&[("transactional.id", &topic.name)]);
    producer.init_transactions(TIMEOUT).unwrap();
    for end in [BaseProducer::commit_transaction, BaseProducer::abort_transaction] {
        producer.begin_transaction().unwrap();
        topic.send(&producer, 0, &messages("either", 10));
        end(&producer, TIMEOUT).unwrap();
    }
    // Each transaction's marker takes an offset too.
    assert_eq!(ledger_at(&node, 1_022), [1_010, 0, 0]);
    assert_eq!(node.client.stream("s").unwrap().lag, 0);

    topic.grow(3);
    let (msgpack, two_lines) = (b"\x81\xa1k\xa1a", line("a", 1).repeat(2));
    topic.send(
        &client(&[]),
        2,
        &[msgpack, two_lines.as_bytes(), b"", b"{\"ts\":", two_lines.as_bytes()],
    );
    assert_eq!(ledger_at(&node, 1_027), [1_014, 2, 1]);
}

#[test]
#[ignore = "needs the cluster's services"]
fn what_a_topic_has_lost_is_reported() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, mut node) = (Topic::new(1), Node::start(&flags));
    let send = |count| topic.send(&client(&[]), 0, &messages("a", count));
    send(15);
    topic.drop_before(5);
    node.client.sql(&schema(&topic)).unwrap();
    assert_eq!(ledger_at(&node, 15), [10, 0, 0]);

    node.process.kill();
    send(15);
    topic.drop_before(22);
    node.restart(&flags);
    assert_eq!(ledger_at(&node, 30), [18, 1, 0]);
    let latest_reject = |node: &Node| node.client.rejects("s").unwrap().remove(0).reason;
    assert!(latest_reject(&node).contains("lost offsets 15 to 21"));
    assert!(node.log().contains("lost offsets 15 to 21"));

    topic.delete();
    topic.create(1);
    send(4);
    eventually("it is noticed", || {
        latest_reject(&node).contains("ends before offset 30").then_some(())
    });
    node.client.forget_source("s", &format!("kafka:{}/0", topic.name)).unwrap();
    assert_eq!(ledger_at(&node, 4), [22, 2, 0]);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_loss_is_reported_even_if_nothing_had_been_read() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, mut node) = (Topic::new(1), Node::start(&flags));
    node.client.sql(&schema(&topic)).unwrap();
    eventually("the empty partition is seen", || node.client.sources("s").unwrap().pop());
    node.process.kill();
    topic.send(&client(&[]), 0, &messages("a", 10));
    topic.drop_before(7);
    node.restart(&flags);
    assert_eq!(ledger_at(&node, 10), [3, 1, 0]);
    assert!(node.client.rejects("s").unwrap()[0].reason.contains("lost offsets 0 to 6"));
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_cluster_reads_a_topic_exactly_once_while_its_partitions_move() {
    let mut cluster = Cluster::start(1, &["--partitions", "4"]);
    let (topic, producer) = (Topic::new(6), client(&[]));
    cluster.nodes[0].client.sql(&schema(&topic)).unwrap();
    let sent = std::thread::scope(|scope| {
        let (running, stopped) = std::sync::mpsc::channel::<()>();
        let (topic, producer) = (&topic, &producer);
        let sender = scope.spawn(move || {
            let pause = || stopped.recv_timeout(std::time::Duration::from_millis(20));
            let rounds =
                (0..).take_while(|_| pause() == Err(std::sync::mpsc::RecvTimeoutError::Timeout));
            rounds.map(|round| topic.send(producer, round % 6, &messages("a", 10))).count() as u64
                * 10
        });
        cluster.add();
        cluster.settle(2);
        cluster.nodes.remove(0);
        cluster.settle(1);
        drop(running);
        sender.join().unwrap()
    });
    assert_eq!(ledger_at(&cluster.nodes[0], sent), [sent, 0, 0]);
    assert_eq!(cluster.nodes[0].rows("totals", &[]), json!([{"n": sent, "v": sent}]));
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_folder_of_the_first_release_reads_on_from_its_positions() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, mut node) = (Topic::named("released.clicks", 2), Node::start(&flags));
    // The folder has counted five messages of one partition and seven of the other, worth 10 and 21.
    for (partition, key) in [(0, "a"), (1, "b")] {
        topic.send(&client(&[]), partition, &vec![line(key, 100); 10]);
    }
    node.process.kill();
    std::fs::remove_dir_all(node.data()).unwrap();
    let fixture = repository().join("engine/tests/fixtures/topic-1");
    finish(Command::new("cp").arg("-R").arg(fixture).arg(node.data())).ok();
    node.restart(&flags);
    assert_eq!(ledger_at(&node, 20), [20, 0, 0]);
    let rows = json!([{"k": "a", "n": 10, "v": 510}, {"k": "b", "n": 10, "v": 321}]);
    assert_eq!(node.rows("totals", &[("by", "k")]), rows);
}

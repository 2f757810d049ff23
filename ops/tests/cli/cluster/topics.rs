//! Streams that read a topic that others write.

use std::process::Command;

use cougar_engine::{Delivery, SourceRange, topic_source};
use rdkafka::producer::{BaseProducer, Producer};
use serde_json::json;

use super::kafka::{TIMEOUT, Topic, client, deny_group};
use super::rig::{Cluster, new_name, service, services, take_turn, take_turn_alone};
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

/// Waits until `cougar status` and the metrics both show a problem of the topic.
#[track_caller]
fn assert_problem(node: &Node, cause: &str) {
    eventually(cause, || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let status = node.run(&["status"]).ok();
        let is_shown = status.lines().any(|it| it.starts_with("TOPIC") && it.contains(cause));
        let metrics = node.client.metrics().unwrap();
        (is_shown && metrics.contains("cougar_topic_problem{stream=\"s\"} 1\n")).then_some(())
    });
}

/// A `--kafka-config` that leaves the reading to librdkafka, as TLS does.
fn without_fast_path(more: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("client.rack=a\n{more}")).unwrap();
    file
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
fn one_partitions_backlog_makes_no_others_late() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, node) = (Topic::new(5), Node::start(&flags));
    let hour = Vec::from_iter((0..3_600).map(|it| json!({"ts": 1_772_000_000 + it}).to_string()));
    (0..4).for_each(|partition| topic.send(&client(&[]), partition, &hour));
    let rule = "CREATE RULE r WITH (lateness = '1s', idle = '1s') AS SELECT ts FROM s";
    node.client.sql(&format!("{}; {rule}", schema(&topic))).unwrap();
    // The empty partition holds nothing up.
    let rule = eventually("the rule has dealt with every event", || {
        node.client.rule("r").ok().filter(|rule| rule.emitted + rule.late == 14_400)
    });
    assert_eq!(rule.late, 0);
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

    assert_problem(&node, "lost offsets 15 to 21");

    topic.replace(1);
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

#[test]
#[ignore = "needs the cluster's services"]
fn a_partition_that_was_cut_short_resumes_while_its_reader_has_others() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    // Twice as many partitions as a node has readers at most.
    let (topic, mut node) = (Topic::new(16), Node::start(&flags));
    node.client.sql(&schema(&topic)).unwrap();
    topic.send(&client(&[]), 0, &messages("old", 100));
    assert_eq!(ledger_at(&node, 100), [100, 0, 0]);

    topic.replace(16);
    assert_problem(&node, "/0 now ends before offset 100");
    // That is entered in the ledger once, however often the node starts.
    node.restart(&flags);
    assert_problem(&node, "/0 now ends before offset 100");
    topic.send(&client(&[]), 0, &messages("new", 500));
    assert_eq!(ledger_at(&node, 500), [500, 2, 0]);
    assert_problem(&node, "/0 has other messages before offset 100");
}

#[test]
#[ignore = "needs the cluster's services"]
fn offsets_that_were_used_again_unseen_are_reported_by_either_client() {
    let (_turn, config) = (take_turn(), without_fast_path(""));
    let flags = ["--kafka", &service("KAFKA"), "--kafka-config", config.path().to_str().unwrap()];
    let (fast, library) = (&flags[..2], &flags[..]);
    let (topic, mut node) = (Topic::new(1), Node::start(fast));
    let send = |count| topic.send(&client(&[]), 0, &messages("a", count));
    node.client.sql(&schema(&topic)).unwrap();
    // Each client knows the message that the other has read.
    for (flags, count) in [(fast, 10), (library, 20), (fast, 30)] {
        node.restart(flags);
        send(10);
        assert_eq!(ledger_at(&node, count), [count, 0, 0]);
    }
    assert!(node.client.metrics().unwrap().contains("cougar_topic_problem{stream=\"s\"} 0\n"));

    for (flags, count, losses) in [(library, 40, 1), (fast, 50, 2)] {
        node.process.kill();
        topic.replace(1);
        send(count as usize);
        node.restart(flags);
        assert_eq!(ledger_at(&node, count), [count, losses, 0]);
        assert_problem(&node, &format!("has other messages before offset {}", count - 10));
    }
}

/// Brokers 2 and 3, which are stopped when it is dropped so that no other test's topic lands on them.
struct MoreBrokers;

impl MoreBrokers {
    fn start() -> Self {
        let brokers = Self;
        services("start", "kafka-2");
        services("start", "kafka-3");
        brokers
    }
}

impl Drop for MoreBrokers {
    fn drop(&mut self) {
        services("stop", "kafka-2");
        services("stop", "kafka-3");
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_new_leader_is_followed_and_one_that_lacks_messages_is_reported() {
    let (_turn, flags) = (take_turn_alone(), ["--kafka", &service("KAFKA")]);
    let _brokers = MoreBrokers::start();
    let (topic, node) = (Topic::on_brokers(&[2, 3]), Node::start(&flags));
    let send = |count| topic.send(&client(&[]), 0, &messages("a", count));
    node.client.sql(&schema(&topic)).unwrap();
    send(10);
    assert_eq!(ledger_at(&node, 10), [10, 0, 0]);
    services("stop", "kafka-2");
    send(10);
    assert_eq!(ledger_at(&node, 20), [20, 0, 0]);

    // Broker 2 has only the first ten, and gives the next ten offsets to other messages.
    services("stop", "kafka-3");
    services("start", "kafka-2");
    assert_problem(&node, "now ends before offset 20");
    send(30);
    assert_eq!(ledger_at(&node, 40), [40, 2, 0]);
    assert_problem(&node, "has other messages before offset 20");
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_byte_order_mark_speaks_for_its_own_message() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, node, plain) = (Topic::new(2), Node::start(&flags), line("é", 1));
    let marked = format!("\u{feff}{plain}");
    let little = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    let big = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_be_bytes));
    let (plain, marked) = (plain.as_bytes(), marked.as_bytes());
    topic.send(&client(&[]), 0, &[b"\xFF\xFEjunk", plain, &little, &big, marked, plain]);
    topic.send(&client(&[]), 1, &[&little, plain]);
    node.client.sql(&schema(&topic)).unwrap();
    assert_eq!(ledger_at(&node, 8), [7, 1, 0]);
    assert_eq!(node.rows("totals", &[("by", "k")]), json!([{"k": "é", "n": 7, "v": 7}]));
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_partition_that_was_taken_for_utf16_reads_on_and_lags_in_messages() {
    let (_turn, flags) = (take_turn(), ["--kafka", &service("KAFKA")]);
    let (topic, node) = (Topic::new(1), Node::start(&flags));
    topic.delete();
    node.client.sql(&schema(&topic)).unwrap();
    assert_problem(&node, "Kafka has no topic");
    // This is what release 0.1.0's reader sent for such a first message.
    let (id, end, size) = (topic_source(&topic.name, 0), Some(1), Some(4));
    let range = SourceRange { id, end, size, ..SourceRange::default() };
    node.client.ingest("s", b"\xFF\xFEjunk\n", &Delivery::Source(range)).unwrap();
    assert_eq!(node.run(&["status"]).ok().matches(" 3 messages").count(), 2);
    let metrics = node.client.metrics().unwrap();
    assert!(metrics.contains("cougar_topic_lag_messages{stream=\"s\"} 3\n"), "{metrics}");
    assert!(metrics.contains("cougar_source_lag_bytes{stream=\"s\"} 0\n"), "{metrics}");

    topic.create(1);
    topic.send(&client(&[]), 0, &messages("a", 4));
    assert_eq!(ledger_at(&node, 4)[0], 3);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_reader_needs_no_right_to_its_group() {
    let (_turn, group) = (take_turn(), new_name());
    deny_group(&group);
    let config = without_fast_path(&format!("group.id={group}"));
    let flags = ["--kafka", &service("KAFKA"), "--kafka-config", config.path().to_str().unwrap()];
    let (topic, node) = (Topic::new(1), Node::start(&flags));
    node.client.sql(&schema(&topic)).unwrap();
    for count in [10, 20] {
        topic.send(&client(&[]), 0, &messages("a", 10));
        assert_eq!(ledger_at(&node, count), [count, 0, 0]);
    }
    assert!(!node.log().contains("in trouble"));
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_cluster_says_that_it_is_kept_out_of_its_group_and_that_its_log_has_one_replica() {
    let mut cluster = Cluster::start(0, &["--partitions", "1"]);
    deny_group(&cluster.name);
    cluster.add();
    let status = cluster.nodes[0].run(&["status"]).ok();
    let shows = |label, text| status.lines().any(|it| it.starts_with(label) && it.contains(text));
    assert!(shows("PROBLEM", "allow Read on it") && shows("WARNING", "one replica"), "{status}");
    assert!(cluster.nodes[0].client.metrics().unwrap().contains("cougar_cluster_warnings 1\n"));
}

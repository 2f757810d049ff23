//! Nodes and services that come and go under load.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use super::cable::Cable;
use super::load::Load;
use super::rig::{Cluster, service, services};
use crate::support::{Node, SCHEMA, eventually};

const FLAGS: &[&str] = &["--partitions", "6", "--checkpoint-every", "1s"];

fn with_schema(cluster: Cluster) -> Cluster {
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    cluster
}

fn total(node: &Node) -> (u64, String) {
    let answer: Value = node.client.query("totals", &[]).unwrap();
    (answer["rows"][0]["n"].as_u64().unwrap(), answer["warnings"].to_string())
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_killed_node_is_answered_for_and_then_replaced() {
    let mut cluster = with_schema(Cluster::start(3, FLAGS));
    let load = Load::start(&cluster.nodes);
    load.advance();
    let saved = load.acknowledged();
    cluster.nodes[0].client.checkpoint().unwrap();
    cluster.nodes.pop();
    let (counted, warnings) = total(&cluster.nodes[0]);
    assert!(counted >= saved && warnings.contains("from the last checkpoint"), "{warnings}");
    cluster.settle(2);
    load.advance();
    cluster.add();
    cluster.settle(3);
    load.check(&cluster.nodes);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_paused_node_is_replaced_and_does_no_harm_when_it_wakes() {
    let cluster = with_schema(Cluster::start(3, FLAGS));
    // Some senders are caught in the paused node, which appends their bodies once it wakes.
    let load = Load::start(&cluster.nodes);
    load.advance();
    cluster.nodes[2].process.signal("STOP");
    cluster.settle(2);
    let acknowledged = load.acknowledged();
    cluster.nodes[2].process.signal("CONT");
    if let Ok(answer) = cluster.nodes[2].client.query::<Value>("totals", &[]) {
        let is_whole = answer["rows"][0]["n"].as_u64().unwrap() >= acknowledged;
        assert!(is_whole || answer["warnings"] != json!([]), "{answer}");
    }
    // It needs a new ZooKeeper session to be listed again.
    cluster.settle(3);
    cluster.nodes[0].client.sql("CREATE VIEW later AS SELECT count(*) AS n FROM s").unwrap();
    load.check(&cluster.nodes);
    assert_eq!(cluster.nodes[2].rows("later", &[])[0]["n"], total(&cluster.nodes[0]).0);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_node_that_alone_loses_zookeeper_or_hbase_is_replaced_until_it_has_them_again() {
    let mut cluster = with_schema(Cluster::start(1, FLAGS));
    let [zookeeper, hbase] = ["ZOOKEEPER", "HBASE"].map(|name| Cable::to(service(name)));
    cluster.add_with(|arg| {
        arg.replace(&service("ZOOKEEPER"), &zookeeper.address)
            .replace(&service("HBASE"), &hbase.address)
    });
    cluster.settle(2);
    let load = Load::start(&cluster.nodes[..1]);
    for (cable, name) in [(zookeeper, "ZooKeeper"), (hbase, "HBase")] {
        load.advance();
        cable.cut();
        eventually("the other node has every partition", || {
            std::thread::sleep(Duration::from_millis(100));
            let report = cluster.nodes[0].client.cluster().unwrap();
            report
                .nodes
                .iter()
                .find(|it| it.url == report.node && it.partitions.len() == 6)
                .map(drop)
        });
        let problems = cluster.nodes[1].client.cluster().unwrap().problems.concat();
        assert!(problems.contains("to the others") && problems.contains(name), "{problems}");
        load.advance();
        cable.mend();
        cluster.settle(2);
    }
    load.check(&cluster.nodes);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_rolling_restart_fails_no_query() {
    let mut cluster = with_schema(Cluster::start(3, FLAGS));
    let load = Load::start(&cluster.nodes);
    for restarted in 0..3 {
        let (client, is_done) =
            (cluster.nodes[(restarted + 1) % 3].client.clone(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the restart is over", || {
                    let acknowledged = load.acknowledged();
                    let answer: Value = client.query("totals", &[]).unwrap();
                    assert_eq!(answer["warnings"], json!([]));
                    assert!(answer["rows"][0]["n"].as_u64().unwrap() >= acknowledged);
                    std::thread::sleep(Duration::from_millis(30));
                    is_done.load(Relaxed).then_some(())
                })
            });
            assert!(cluster.nodes[restarted].terminate().success());
            cluster.restart(restarted);
            cluster.settle(3);
            is_done.store(true, Relaxed);
        });
    }
    load.check(&cluster.nodes);
}

/// Starts the service again when dropped, so that one failing test does not fail the rest.
struct Outage(&'static str);

impl Outage {
    fn of(service: &'static str) -> Self {
        services("status", service);
        services("kill", service);
        Self(service)
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        services("start", self.0);
    }
}

fn await_problem(node: &Node, naming: &str) {
    eventually("the node names the problem", || {
        std::thread::sleep(Duration::from_millis(100));
        let report = node.client.cluster().unwrap();
        let of_partitions = report.partitions.into_iter().filter_map(|it| it.problem);
        report.problems.into_iter().chain(of_partitions).find(|it| it.contains(naming))
    });
}

#[test]
#[ignore = "needs the cluster's services"]
fn without_kafka_queries_go_on_and_say_so() {
    let cluster = with_schema(Cluster::start_alone(2, FLAGS));
    let load = Load::start(&cluster.nodes);
    load.advance();
    let (acknowledged, outage) = (load.acknowledged(), Outage::of("kafka"));
    await_problem(&cluster.nodes[0], "Kafka");
    let (counted, warnings) = total(&cluster.nodes[0]);
    assert!(counted >= acknowledged && warnings.contains("Kafka"), "{warnings}");
    drop(outage);
    load.advance();
    cluster.settle(2);
    load.check(&cluster.nodes);
}

#[test]
#[ignore = "needs the cluster's services"]
fn without_zookeeper_only_definitions_have_to_wait() {
    let cluster = with_schema(Cluster::start_alone(2, FLAGS));
    let load = Load::start(&cluster.nodes);
    let (change, outage) = ("CREATE VIEW later AS SELECT count(*) FROM s", Outage::of("zookeeper"));
    await_problem(&cluster.nodes[0], "ZooKeeper");
    assert!(cluster.nodes[0].client.sql(change).unwrap_err().is_passing());
    load.advance();
    assert_eq!(total(&cluster.nodes[0]).1, "[]");
    drop(outage);
    eventually("the change is taken", || cluster.nodes[0].client.sql(change).ok());
    eventually("the other node has it", || cluster.nodes[1].client.view("later").ok());
    cluster.settle(2);
    load.check(&cluster.nodes);
}

#[test]
#[ignore = "needs the cluster's services"]
fn without_hbase_only_checkpoints_have_to_wait() {
    let mut cluster = with_schema(Cluster::start_alone(2, FLAGS));
    let load = Load::start(&cluster.nodes);
    load.advance();
    let outage = Outage::of("hbase-master");
    load.advance();
    assert_eq!(total(&cluster.nodes[0]).1, "[]");
    drop(outage);
    eventually("a checkpoint is made", || cluster.nodes[0].client.checkpoint().ok());
    // What was saved across the outage is now read back.
    assert!(cluster.nodes[1].terminate().success());
    load.check(&cluster.nodes[..1]);
}

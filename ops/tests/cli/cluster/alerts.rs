//! Alerts while nodes die.

use cougar_engine::Delivery;

use super::rig::Cluster;
use crate::alerts::{HIGH, await_delivered, await_error, gist, instances, schema_with};
use crate::endpoint::Endpoint;
use crate::support::{Node, eventually, line};

/// The place of the node that has partition 0, and so runs the alerts.
fn evaluator(cluster: &Cluster) -> usize {
    let report = cluster.nodes[0].client.cluster().unwrap();
    cluster.place_of(report.partitions[0].owner.as_ref().unwrap())
}

/// `id` picks the partition.
fn send(node: &Node, id: &str, body: &str) {
    let key = Delivery::IdempotencyKey(id.into());
    eventually("it is taken", || node.client.ingest("s", body.as_bytes(), &key).ok());
}

#[test]
#[ignore = "needs the cluster's services"]
fn an_alert_fires_once_and_resolves_once_while_partitions_go_missing_and_its_node_dies() {
    let mut cluster = Cluster::start(3, &["--partitions", "6", "--checkpoint-every", "1h"]);
    let endpoint = Endpoint::start(&[]);
    // It fires only with all 60 events, so any partition that went missing would resolve it.
    let sql =
        format!("{}; {}", schema_with("webhook", &endpoint.url), HIGH.replace("> 0", ">= 60"));
    cluster.nodes[0].client.sql(&sql).unwrap();
    (0..60).for_each(|id| send(&cluster.nodes[id % 3], &id.to_string(), &line("a", 1)));
    assert_eq!(gist(&endpoint.next()), "firing a");
    for node in &cluster.nodes {
        await_delivered(node, 1);
        assert_eq!(instances(&node.client.alerts().unwrap().alerts[0]), ["firing a"]);
    }

    cluster.nodes.remove((evaluator(&cluster) + 1) % 3);
    assert_eq!(instances(&await_error(&cluster.nodes[0], "partition")), ["firing a"]);
    cluster.add();
    cluster.settle(3);
    // Another key's notice shows that the alert has run since, with nothing to say of the first.
    send(&cluster.nodes[0], "b", &line("b", 60));
    assert_eq!(gist(&endpoint.next()), "firing b");
    await_delivered(&cluster.nodes[0], 2);

    cluster.nodes.remove(evaluator(&cluster));
    cluster.settle(2);
    send(&cluster.nodes[0], "c", &line("c", 60));
    assert_eq!(gist(&endpoint.next()), "firing c");
    send(&cluster.nodes[1], "end", &line("a", -1));
    assert_eq!(gist(&endpoint.next()), "resolved a");
    for node in &cluster.nodes {
        assert_eq!(await_delivered(node, 4).pending, 0);
        assert_eq!(instances(&node.client.alerts().unwrap().alerts[0]), ["firing b", "firing c"]);
    }
    assert!(endpoint.rest().is_empty());
}

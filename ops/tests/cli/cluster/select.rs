//! SELECT and lookup tables, on every node.

use serde_json::{Value, json};

use super::rig::{Cluster, new_name};
use crate::support::{Node, SCHEMA, line};

fn rows(node: &Node, sql: &str) -> Value {
    let mut reply: Value = node.client.select(sql, &[]).unwrap();
    assert_eq!(reply["warnings"], json!([]));
    reply["rows"].take()
}

#[test]
#[ignore = "needs the cluster's services"]
fn every_node_joins_a_table_as_it_was_and_selects_it_as_it_is() {
    let mut cluster = Cluster::start(2, &["--partitions", "6"]);
    let schema = "CREATE TABLE names (k TEXT PRIMARY KEY, name TEXT);
        CREATE VIEW named AS SELECT name, count(*) AS n FROM s LEFT JOIN names USING (k) GROUP BY name";
    cluster.nodes[0].client.sql(&format!("{SCHEMA}; {schema}")).unwrap();
    let send =
        |nodes: &[Node]| nodes.iter().for_each(|node| drop(node.ingest("s", &line("k7", 1))));
    // More than ZooKeeper would take.
    let file = String::from_iter((0..100_000).map(|key| format!("k{key},name {key}\n")));
    cluster.nodes[1].client.load_table("names", format!("k,name\n{file}").as_bytes()).unwrap();
    send(&cluster.nodes);
    cluster.nodes[0].client.checkpoint().unwrap();
    cluster.nodes[0].client.sql("INSERT INTO names VALUES ('k7', 'renamed')").unwrap();
    send(&cluster.nodes);

    cluster.restart(1);
    cluster.add();
    cluster.settle(3);
    send(&cluster.nodes);
    for node in &cluster.nodes {
        let then = rows(node, "SELECT name, sum(n) AS n FROM named GROUP BY 1 ORDER BY 1");
        assert_eq!(then, json!([{"name": "name 7", "n": 2}, {"name": "renamed", "n": 5}]));
        for from in ["totals", "(SELECT k, 1 AS n FROM s) events"] {
            let now = rows(
                node,
                &format!("SELECT name, sum(n) AS n FROM {from} JOIN names USING (k) GROUP BY 1"),
            );
            assert_eq!(now, json!([{"name": "renamed", "n": 7}]));
        }
    }

    // A new cluster on the same store has only the checkpoints.
    cluster.nodes[2].client.checkpoint().unwrap();
    cluster.nodes.clear();
    cluster.name = new_name();
    (0..2).for_each(|_| cluster.add());
    cluster.settle(2);
    let restored = rows(&cluster.nodes[1], "SELECT count(*) AS n, max(name) AS name FROM names");
    assert_eq!(restored, json!([{"n": 100_000, "name": "renamed"}]));
}

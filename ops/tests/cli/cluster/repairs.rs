//! Backfills, DELETE and `--log-age`, on Kafka and HBase.

use serde_json::{Value, json};

use super::rig::Cluster;
use crate::backfill::BACKFILL;
use crate::support::{Node, SCHEMA, eventually, finish, line};

#[test]
#[ignore = "needs the cluster's services"]
fn repairs_reach_every_partition_and_outlive_a_node() {
    let mut cluster = Cluster::start(2, &["--partitions", "2"]);
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    let by_key = |node: &Node| node.rows("totals", &[("by", "k"), ("select", "v")]);
    let send = |key| cluster.nodes.iter().for_each(|it| drop(it.ingest("s", &line(key, 1))));
    send("wrong");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, line("a", 10) + &line("gone", 10)).unwrap();
    finish(cluster.nodes[1].command(&BACKFILL).arg(file.path())).ok();
    ["a", "gone"].into_iter().for_each(send);
    let changes = "DELETE FROM s WHERE k = 'gone'; ALTER STREAM s ALTER v TYPE DOUBLE;
        CREATE VIEW later AS SELECT k, count(*) AS n FROM s GROUP BY k";
    cluster.nodes[0].client.sql(changes).unwrap();

    let expected = json!([{"k": "a", "v": 12.0}]);
    for node in &cluster.nodes {
        assert_eq!(by_key(node), expected);
        let keys = node.rows("later", &[("by", "k")]);
        assert!(keys.as_array().unwrap().iter().all(|row| row["k"] != "gone"), "{keys}");
    }
    cluster.nodes.pop();
    cluster.settle(1);
    assert_eq!(by_key(&cluster.nodes[0]), expected);
}

#[test]
#[ignore = "needs the cluster's services"]
fn kafka_gives_up_saved_events_at_their_age() {
    let flags = ["--partitions", "1", "--log-age", "2s", "--checkpoint-every", "200ms"];
    let cluster = Cluster::start(1, &flags);
    let node = &cluster.nodes[0];
    node.client.sql(SCHEMA).unwrap();
    node.ingest("s", &line("a", 1));
    let reply = eventually("a new view cannot have the event", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let fresh = "DROP VIEW IF EXISTS fresh; CREATE VIEW fresh AS SELECT count(*) AS n FROM s";
        node.client.sql(fresh).ok()?;
        node.client.query::<Value>("fresh", &[]).ok().filter(|it| it["rows"][0]["n"] == 0)
    });
    assert_ne!(reply["warnings"], json!([]));
    assert_eq!(node.rows("totals", &[("select", "n")]), json!([{"n": 1}]));
}

//! The catalog and the settings in ZooKeeper.

use serde_json::json;

use super::rig::{Cluster, as_strs, new_name};
use crate::support::{SCHEMA, cougar, finish, line};

#[test]
#[ignore = "needs the cluster's services"]
fn racing_changes_are_ordered() {
    let cluster = Cluster::start(3, &["--partitions", "3"]);
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    for node in &cluster.nodes {
        node.ingest("s", &line("a", 1));
    }
    let winners: Vec<usize> = std::thread::scope(|scope| {
        let racers = Vec::from_iter((0..9).map(|racer| {
            let client = &cluster.nodes[racer % 3].client;
            scope.spawn(move || {
                let view =
                    |name| format!("CREATE VIEW {name} AS SELECT sum(v * {racer}) AS v FROM s");
                client.sql(&view(format!("own{racer}"))).unwrap();
                client.sql(&view("contested".into())).ok().map(|_| racer)
            })
        }));
        racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(winners.len(), 1);
    for node in &cluster.nodes {
        assert_eq!(node.rows("contested", &[]), json!([{"v": 3 * winners[0]}]));
        for racer in 0..9 {
            assert_eq!(node.rows(&format!("own{racer}"), &[]), json!([{"v": 3 * racer}]));
        }
        assert_eq!(node.client.cluster().unwrap().catalog_version, 11);
    }
    let planned = cluster.nodes[2].client.dry_run("DROP VIEW contested").unwrap().unwrap();
    assert_eq!(planned.losses, ["dropping view contested deletes all of its history"]);
    assert_eq!(cluster.nodes[0].client.execute("DROP VIEW contested").unwrap(), planned);
    assert!(cluster.nodes.iter().all(|node| node.client.view("contested").is_err()));
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_node_with_the_wrong_table_or_partitions_is_turned_away() {
    let mut cluster = Cluster::start(1, &["--partitions", "2"]);
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    cluster.nodes[0].client.checkpoint().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let refused = |args: &[String], cause| {
        let mut command = cougar(&as_strs(args));
        command.args(["--listen", "127.0.0.1:0", "--data"]).arg(folder.path());
        finish(&mut command).failed_with(1, cause);
    };
    let mut args = cluster.args("127.0.0.1:1");
    args[3] += "_other";
    refused(&args, "this cluster's table is");
    args[3] = "--store=embedded".into();
    refused(&args, "is not a cluster's store");
    cluster.name = new_name();
    for partitions in ["1", "3"] {
        let mut args = cluster.args("127.0.0.1:1");
        args[6] = partitions.into();
        refused(&args, "give the --partitions that it was made with");
    }
}

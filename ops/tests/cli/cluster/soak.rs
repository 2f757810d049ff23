//! `cougar bench soak` on three nodes.

use tempfile::TempDir;

use super::rig::{service, take_turn};
use crate::bench::{assert_soaked, short_soak};

#[test]
#[ignore = "needs Kafka, ZooKeeper and HBase"]
fn a_soak_of_three_nodes_ends_with_exact_totals_and_cleans_up() {
    let (_turn, folder) = (take_turn(), TempDir::new().unwrap());
    let [kafka, zookeeper, hbase] = ["KAFKA", "ZOOKEEPER", "HBASE"].map(service);
    let flags =
        format!(" --kafka {kafka} --zookeeper {zookeeper} --hbase {hbase} -- --partitions 3");
    // It may take longer than `finish` waits, and bounds its own time.
    let output = short_soak(folder.path(), &flags).output().unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !complaints.contains("left behind"), "{complaints}");
    assert_soaked(&String::from_utf8_lossy(&output.stdout), 3);
}

//! With little memory, work is not multiplied: pages are not fetched over and over, nor segments made tiny.

use std::path::Path;
use std::sync::Arc;

use cougar_checkpoint::store;
use cougar_engine::{Config, Delivery, Node, Parts, Service, SharedBudget, StoreStatus};
use cougar_ingest::log::{FolderDisk, LocalLog};

use crate::rig::{Rig, ask, lines};

const STREAM: &str = "CREATE STREAM s (k BIGINT, v BIGINT) WITH (format = 'csv', header = false)";

/// Its store is the embedded one, whatever `config` names.
fn assemble(config: Config, shared: Option<SharedBudget>) -> Node {
    let disk = Arc::new(FolderDisk::open(&config.data.join("log")).unwrap());
    let log = Arc::new(LocalLog::open(disk, config.log_bytes, 1).unwrap());
    let mut parts = Parts::new(log, store::open("embedded", &config.data).unwrap());
    (parts.upkeep_threads, parts.clock, parts.shared) = (false, Arc::new(|| 0), shared);
    Node::assemble(config, parts).unwrap()
}

/// One of twelve partitions of a node with 128 MiB.
fn partition(folder: &Path, shares: bool) -> Node {
    let mut config = Config::new(folder);
    (config.shards, config.memory_bytes) = (1, 128 << 20);
    let partition_bytes = config.memory_bytes / 12;
    let shared = shares.then(|| SharedBudget::new(&config, partition_bytes).for_partition(3));
    config.memory_bytes = partition_bytes;
    assemble(config, shared)
}

/// Sends so many thousands of events, with keys under `keys` and values that do not compress.
fn send(node: &Node, thousands: u64, keys: u64) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..thousands {
        let line = |_| format!("{},{}\n", random.u64(..keys), random.u64(..1 << 40));
        let body = String::from_iter((0..1_000).map(line));
        node.ingest("s", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
    }
    node.checkpoint().unwrap();
}

#[test]
fn a_partition_fills_and_scans_a_view_in_its_nodes_memory() {
    let [alone, sharing] = [false, true].map(|shares| {
        let folder = tempfile::tempdir().unwrap();
        let node = partition(folder.path(), shares);
        node.sql(STREAM, false).unwrap();
        send(&node, 150, 1 << 40);
        node.sql("CREATE VIEW v AS SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k", false)
            .unwrap();
        drop(node);
        let node = partition(folder.path(), shares);
        assert_eq!(lines(&ask(&node, "v?select=n").unwrap()), ["150000"]);
        let before = node.status().store.pages_read;
        assert_eq!(lines(&ask(&node, "v?select=n").unwrap()), ["150000"]);
        let store = node.status().store;
        (store.segments, store.pages_read - before)
    });
    assert!(sharing.0 * 3 < alone.0, "{sharing:?} against {alone:?}");
    assert!(sharing.1 == 0 && alone.1 > 0, "{sharing:?} against {alone:?}");
}

#[test]
fn a_busy_partition_borrows_room_for_its_tables() {
    let [alone, sharing] = [false, true].map(|shares| {
        let folder = tempfile::tempdir().unwrap();
        let node = partition(folder.path(), shares);
        node.sql(STREAM, false).unwrap();
        node.sql("CREATE VIEW v AS SELECT k, count(*) AS n FROM s GROUP BY k", false).unwrap();
        let most = (0..100).map(|thousand| {
            let body = String::from_iter((0..1_000).map(|k| format!("{thousand}{k:03},0\n")));
            node.ingest("s", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
            // It waits for the shard, so the status is up to date.
            node.views().unwrap();
            node.status().memory.tables_bytes
        });
        most.max().unwrap()
    });
    assert!(sharing > alone * 3 / 2, "{sharing} against {alone}");
}

#[test]
fn counts_stay_in_a_cache_that_has_no_room_for_the_sets_beside_them() {
    let mut rig = Rig::new(|config| config.memory_bytes = 16 << 20);
    rig.sql(STREAM);
    rig.sql("CREATE VIEW v AS SELECT k, count(*) AS n, count(DISTINCT v) AS vs FROM s GROUP BY k");
    send(rig.node(), 200, 500);
    rig.restart();
    let pages_read = || rig.node().status().store.pages_read;
    let rounds = [(); 4].map(|()| {
        let before = pages_read();
        let count = |k| rig.rows(&format!("v?select=n&where=k = {k}"))[0].parse::<u64>().unwrap();
        assert_eq!((0..500).map(count).sum::<u64>(), 200_000);
        pages_read() - before
    });
    let status = rig.node().status();
    assert!(status.store.segments_bytes > status.memory.cache_bytes * 3 / 2, "{status:?}");
    assert!(rounds[0] > 0 && rounds[3] == 0, "{rounds:?}");
}

#[test]
fn with_a_disk_cache_a_scan_of_many_segments_fetches_each_page_once() {
    let folder = tempfile::tempdir().unwrap();
    let start = |disk_cache_bytes| {
        let mut config = Config::new(folder.path());
        (config.memory_bytes, config.disk_cache_bytes) = (16 << 20, disk_cache_bytes);
        config.store = "hbase://127.0.0.1:1/unused".into();
        assemble(config, None)
    };
    let pages_read = |node: &Node| {
        let before = node.status().store.pages_read;
        let last = ask(node, "v?by=k&order=-k&limit=1").unwrap();
        assert!(lines(&last)[0].starts_with("19999 | 8 | "));
        node.status().store.pages_read - before
    };
    let node = start(1 << 30);
    node.sql(STREAM, false).unwrap();
    node.sql("CREATE VIEW v AS SELECT k, count(*) AS n, sum(v) AS v FROM s GROUP BY k", false)
        .unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        let body =
            String::from_iter((0..20_000).map(|k| format!("{k},{}\n", random.u64(..1 << 60))));
        node.ingest("s", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
        node.checkpoint().unwrap();
    }
    // What it wrote, it has.
    assert_eq!(pages_read(&node), 0);
    let StoreStatus { segments, segments_bytes, disk_cache_bytes, .. } = node.status().store;
    assert!((segments_bytes..2 * segments_bytes).contains(&disk_cache_bytes), "{disk_cache_bytes}");
    drop(node);
    let [without, with] = [0, 1 << 30].map(|bytes| {
        let node = start(bytes);
        [(); 2].map(|()| pages_read(&node))
    });
    assert_eq!(with, [segments, 0]);
    assert!(without[1] > 5 * segments, "{without:?} for {segments} segments");
}

//! Backup, restore and damage, with the store in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::load::{assert_counted, filled, under_load};
use crate::support::{Finished, Node, cougar, eventually, finish, line};

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn store(args: &[&str]) -> Finished {
    finish(cougar(&["store"]).args(args))
}

#[test]
fn a_backup_of_a_live_node_is_whole_and_its_log_brings_it_up_to_date() {
    let (mut node, _) = filled(&["--checkpoint-every", "20ms"], 2);
    let (backups, data) = (TempDir::new().unwrap(), node.data());
    let backup = backups.path().join("monday");
    let bodies = under_load(&node.client, || {
        eventually("segments are merged", || {
            (node.client.status().unwrap().node.checkpoint.compactions > 0).then_some(())
        });
        assert!(store(&["verify", text(&data)]).ok().contains("is sound"));
        assert!(store(&["copy", text(&data), text(&backup)]).ok().starts_with("copied"));
    });
    assert!(store(&["verify", "--data", text(&backup)]).ok().contains("is sound"));

    node.process.kill();
    store(&["copy", text(&backup), text(&data)]).failed_with(1, "already holds a checkpoint");
    fs::remove_dir_all(data.join("store")).unwrap();
    store(&["copy", text(&backup), text(&data)]).ok();
    node.restart(&[]);
    assert_counted(&node, 2 + bodies);

    // Alone, the backup is one moment: its tables agree with its positions.
    let alone = Node::start(&["--store", text(&backup)]);
    assert_counted(&alone, alone.client.sources("s").unwrap().iter().map(|it| it.offset).sum());
}

#[test]
fn a_backup_restores_to_a_data_folder_that_does_not_exist() {
    let (mut node, _) = filled(&[], 3);
    let (backup, data) = (TempDir::new().unwrap(), node.data());
    store(&["copy", text(&data.join("store")), text(backup.path())]).ok();
    let epoch = node.client.stream("s").unwrap().epoch;
    node.process.kill();
    fs::remove_dir_all(&data).unwrap();
    store(&["copy", text(backup.path()), text(&data)]).ok();
    node.restart(&[]);
    assert_counted(&node, 3);
    assert_ne!(node.client.stream("s").unwrap().epoch, epoch);
}

#[test]
fn damage_is_named_and_neither_copied_nor_answered_over() {
    let (mut node, _) = filled(&[], 3);
    node.process.kill();
    let (elsewhere, data) = (TempDir::new().unwrap(), node.data());
    let pages = fs::read_dir(data.join("store/pages")).unwrap().map(|page| page.unwrap().path());
    let largest: PathBuf = pages.max_by_key(|page| page.metadata().unwrap().len()).unwrap();
    let name = largest.file_name().unwrap().to_str().unwrap();
    let mut bytes = fs::read(&largest).unwrap();
    bytes[100] ^= 1;
    fs::write(&largest, bytes).unwrap();

    let verify = || store(&["verify", text(&data)]);
    verify().failed_with(1, &format!("{name} in the store cannot be read: it fails its checksum"));
    store(&["copy", text(&data), text(elsewhere.path())]).failed_with(1, name);
    assert_eq!(store(&["verify", text(elsewhere.path())]).code, Some(1));
    node.restart(&[]);
    assert!(node.client.query_bytes("totals", &[]).err().unwrap().to_string().contains(name));
    node.process.kill();

    fs::remove_file(&largest).unwrap();
    verify().failed_with(1, &format!("{name} in the store cannot be read: it is missing"));
    fs::remove_file(data.join("store/manifest")).unwrap();
    verify().failed_with(1, "the manifest in the store cannot be read: it is missing");
}

#[test]
fn a_wrong_address_is_refused_and_nothing_is_made() {
    let folder = TempDir::new().unwrap();
    let [missing, copy] = ["missing", "copy"].map(|name| folder.path().join(name));
    store(&["verify", text(&missing)]).failed_with(1, "no checkpoint");
    store(&["copy", text(&missing), text(&copy)]).failed_with(1, "no checkpoint");
    store(&["copy", text(&missing), "s3://bucket"]).failed_with(1, "hbase://HOST:PORT/TABLE");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_restarted_node_loads_recent_segments_and_then_reads_no_page() {
    let (mut node, mut source) = filled(&[], 4);
    node.restart(&[]);
    let status = || node.client.status().unwrap().node;
    let loaded = eventually("the segments are loaded", || {
        Some(status()).filter(|status| status.memory.cache_bytes >= status.store.segments_bytes)
    });
    source.send_until(&node.client, 6);
    node.client.checkpoint().unwrap();
    assert_counted(&node, 6);
    let reads = format!("cougar_store_reads_total {}\n", loaded.store.pages_read);
    assert!(loaded.store.pages_read > 0 && node.client.metrics().unwrap().contains(&reads));
}

#[test]
fn the_log_stays_within_its_size() {
    let (node, mut source) = filled(&["--log-size", "128KiB"], 0);
    for bodies in 1..=20 {
        source.send_until(&node.client, bodies);
        let files = fs::read_dir(node.data().join("log")).unwrap();
        let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!(bytes <= 128 << 10, "the log has {bytes} bytes");
    }
    assert_counted(&node, 20);
    node.client.checkpoint().unwrap();
    node.client.sql("CREATE VIEW late AS SELECT count(*) AS n FROM s").unwrap();
    assert!(node.client.view("late").unwrap().complete_from.is_some());
}

#[test]
fn the_stores_size_counts_the_state_of_rules() {
    let (node, mut rng) = (Node::start(&[]), fastrand::Rng::with_seed(1));
    let statements = "
        CREATE STREAM s (ts TIMESTAMP, k TEXT) WITH (format = 'json', time = 'ts');
        CREATE RULE r WITH (lateness = '1d', idle = '1d') AS SELECT k FROM s";
    node.client.sql(statements).unwrap();
    let mut key = || String::from_iter((0..200).map(|_| rng.alphanumeric()));
    node.ingest("s", &String::from_iter((0..1_000).map(|_| line(&key(), 1))));
    eventually("the rule has the events", || {
        (node.metrics()["cougar_rule_events_total{rule=\"r\"}"] == 1_000.0).then_some(())
    });
    node.client.checkpoint().unwrap();
    // The keys are random, so they cannot be packed into less than 148,000 bytes.
    let page = node.metrics();
    let (bytes, written) = (page["cougar_store_bytes"], page["cougar_store_written_bytes_total"]);
    assert!(page["cougar_store_segments"] == 0.0 && (148e3..=written).contains(&bytes), "{page:?}");
}

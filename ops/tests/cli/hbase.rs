//! A node on a real HBase, which these tests kill, pause and start again through `ops/services`.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cougar_api::ClientError;
use cougar_engine::Status;
use tempfile::TempDir;

use crate::load::{assert_counted, filled, totals, under_load};
use crate::store::{store, text};
use crate::support::{Node, cougar, eventually, finish};

const MASTER: &str = "hbase-master";
const GATEWAY: &str = "hbase-gateway";

/// Has HBase to itself, and leaves it running.
struct HBase {
    gateway: String,
    _alone: MutexGuard<'static, ()>,
}

fn services(args: &[&str]) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/services");
    String::from_utf8(Command::new(script).args(args).output().unwrap().stdout).unwrap()
}

impl HBase {
    fn take() -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        let gateway = std::env::var("COUGAR_TEST_HBASE")
            .expect("run `ops/services start hbase`, then `eval \"$(ops/services env)\"`");
        let status = services(&["status", GATEWAY]);
        assert!(status.contains(&gateway), "is COUGAR_SERVICES_DIR that of {gateway}?\n{status}");
        let hbase = Self { gateway, _alone };
        hbase.await_table(&hbase.new_table());
        hbase
    }

    fn new_table(&self) -> String {
        format!("hbase://{}/test_{:x}", self.gateway, fastrand::u64(..))
    }

    fn signal(&self, service: &str, name: &str) {
        if let Some(pid) = services(&["status", service]).split_whitespace().nth(3) {
            Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]).status().unwrap();
        }
    }

    /// After a kill HBase replays its own log, which on a busy machine takes minutes.
    fn await_table(&self, table: &str) {
        let answers = |_| !store(&["verify", table]).stderr.contains("not available");
        assert!((0..30).any(answers), "HBase does not answer");
    }
}

impl Drop for HBase {
    fn drop(&mut self) {
        self.signal(GATEWAY, "CONT");
        services(&["start", MASTER, GATEWAY]);
    }
}

#[track_caller]
fn await_status(node: &Node, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
    eventually(what, || Some(node.client.status().unwrap().node).filter(&holds))
}

#[track_caller]
fn await_checkpoints(node: &Node) {
    let made = node.client.status().unwrap().node.checkpoint.made;
    await_status(node, "checkpoints are made", |status| status.checkpoint.made > made + 2);
}

#[test]
#[ignore = "needs HBase"]
fn killing_the_gateway_and_then_hbase_in_checkpoints_loses_nothing() {
    let hbase = HBase::take();
    let table = hbase.new_table();
    // One checkpoint follows another with no pause, so the node is always in a call to HBase.
    let (mut node, _) = filled(&["--store", &table, "--checkpoint-every", "10ms"], 1);
    let bodies = under_load(&node.client, || {
        for service in [GATEWAY, MASTER] {
            await_checkpoints(&node);
            services(&["kill", service]);
            await_status(&node, "checkpoints fail", |status| status.store.error.is_some());
            services(&["start", service]);
            hbase.await_table(&table);
        }
        await_checkpoints(&node);
    });
    assert_counted(&node, 1 + bodies);
    eventually("a checkpoint is made", || node.client.checkpoint().ok());
    node.process.kill();
    store(&["verify", &table]).ok();
    assert_counted(&Node::start(&["--store", &table]), 1 + bodies);
}

/// Sends until the node refuses, checks all that it then says, and lets it catch up.
fn ride_out(hbase: &HBase, limit: [&str; 2], cause: &str, fail: impl Fn(), mend: impl Fn()) {
    let table = hbase.new_table();
    let flags = ["--store", &table, "--checkpoint-every", "200ms", limit[0], limit[1]];
    let (node, mut source) = filled(&flags, 2);
    fail();
    source.send_until(&node.client, 4);
    await_status(&node, "checkpoints fail", |status| status.store.error.is_some());
    let refusal = (0..1_000).find_map(|_| source.send(&node.client).err()).expect("it fills up");
    let ClientError::Unavailable { message, .. } = refusal else { panic!("{refusal:?}") };
    assert!([limit[0], cause].iter().all(|text| message.contains(text)), "{message}");
    assert!(source.position > 4, "it refused as soon as the store failed");
    assert_counted(&node, source.position);
    assert_eq!(node.rows("totals", &[("read", "committed")]), totals(2));

    let (status, metrics) = (node.run(&["status"]).ok(), node.client.metrics().unwrap());
    assert!(["STORE ERROR", "REFUSING", cause].iter().all(|it| status.contains(it)), "{status}");
    for metric in ["cougar_store_failing 1", "cougar_ingest_refusing 1"] {
        assert!(metrics.contains(metric), "{metrics}");
    }
    assert!(
        ["cannot checkpoint", "refusing ingest", cause].iter().all(|it| node.log().contains(it))
    );

    mend();
    await_status(&node, "it catches up", |status| {
        (status.log.bytes_since_checkpoint, &status.store.error, &status.refusing)
            == (0, &None, &None)
    });
    assert_eq!(node.rows("totals", &[("read", "committed")]), totals(source.position));
    assert!(node.log().contains("the store is back"));
    source.send_until(&node.client, source.position + 1);
    assert_counted(&node, source.position);
}

#[test]
#[ignore = "needs HBase"]
fn with_hbase_down_a_node_goes_on_until_its_memory_is_full() {
    let [kill, start] = ["kill", "start"].map(|action| move || drop(services(&[action, GATEWAY])));
    ride_out(&HBase::take(), ["--memory", "16MiB"], "cannot connect", kill, start);
}

#[test]
#[ignore = "needs HBase"]
fn with_hbase_slow_a_node_goes_on_until_its_log_is_full() {
    let hbase = &HBase::take();
    let [pause, resume] = ["STOP", "CONT"].map(|name| move || hbase.signal(GATEWAY, name));
    ride_out(hbase, ["--log-size", "256KiB"], "no answer in", pause, resume);
}

#[test]
#[ignore = "needs HBase"]
fn a_lost_disk_is_rebuilt_and_refused_when_it_turns_up() {
    let hbase = HBase::take();
    let table = hbase.new_table();
    let flags = ["--store", &table, "--checkpoint-every", "1h"];
    let (mut old, mut source) = filled(&flags, 3);
    source.send_until(&old.client, 5);
    old.process.kill();

    let mut new = Node::start(&flags);
    assert_counted(&new, 3);
    source.send_until(&new.client, 6);
    assert_counted(&new, 6);

    let log = old.data().join("log");
    let mut again = cougar(&["serve", "--listen", "127.0.0.1:0", "--data", text(&old.data())]);
    finish(again.args(flags)).failed_with(1, &format!("move {} away", log.display()));
    new.client.checkpoint().expect("the stale node has fenced nobody");

    new.process.kill();
    std::fs::rename(&log, old.data().join("stale")).unwrap();
    old.restart(&flags);
    assert_counted(&old, 6);
}

#[test]
#[ignore = "needs HBase"]
fn an_idle_node_exits_once_it_is_replaced() {
    let hbase = HBase::take();
    let table = hbase.new_table();
    let (mut old, _) = filled(&["--store", &table, "--checkpoint-every", "200ms"], 1);
    let new = Node::start(&["--store", &table]);
    assert_eq!(old.process.wait().code(), Some(1));
    assert!(old.log().contains("another node has taken over"));
    assert_counted(&new, 1);
}

#[test]
#[ignore = "needs HBase"]
fn a_store_moves_from_a_folder_to_hbase_and_back() {
    let hbase = HBase::take();
    let (table, back) = (hbase.new_table(), TempDir::new().unwrap());
    let (mut node, mut source) = filled(&[], 20);
    store(&["copy", text(&node.data()), &table]).ok();
    // The node keeps its log, which has what came after the copy.
    source.send_until(&node.client, 22);
    node.restart(&["--store", &table]);
    assert_counted(&node, 22);

    node.client.checkpoint().unwrap();
    store(&["verify", "--store", &table]).ok();
    store(&["copy", &table, text(back.path())]).ok();
    assert_counted(&Node::start(&["--store", text(back.path())]), 22);
}

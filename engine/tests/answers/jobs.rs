//! A backfill holds up nothing, says that it is under way, and survives a restart. A compaction shows its progress.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, OnceLock, RwLock, Weak};

use bytes::Bytes;
use cougar_checkpoint::store::{self, Store, StoreError};
use cougar_engine::{Config, Delivery, Node, Parts, Service};
use cougar_ingest::log::{FolderDisk, LocalLog, Log, LogError, Span};

use crate::rig::{ask, lines, select};

/// Reading it waits while the gate is held.
struct GatedLog(LocalLog, Arc<RwLock<()>>);

impl Log for GatedLog {
    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        drop(self.1.read());
        self.0.read(from, to, visit)
    }

    fn id(&self) -> String {
        self.0.id()
    }

    fn start(&self) -> u64 {
        self.0.start()
    }

    fn end(&self) -> u64 {
        self.0.end()
    }

    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError> {
        self.0.append(records)
    }

    fn trim(&self, needed_from: u64) -> Result<(), LogError> {
        self.0.trim(needed_from)
    }

    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn bytes_after(&self, position: u64) -> u64 {
        self.0.bytes_after(position)
    }
}

fn open(folder: &std::path::Path, gate: &Arc<RwLock<()>>) -> Node {
    let mut config = Config::new(folder);
    config.log_bytes = 64 << 10;
    let disk = Arc::new(FolderDisk::open(&folder.join("log")).unwrap());
    let log = GatedLog(LocalLog::open(disk, config.log_bytes, 1).unwrap(), gate.clone());
    let mut parts = Parts::new(Arc::new(log), store::open("embedded", folder).unwrap());
    parts.upkeep_threads = false;
    Node::assemble(config, parts).unwrap()
}

/// A hundred events in that hour, in about 4 KiB of log.
fn send(node: &Node, hour: u64) {
    let line = |n| format!("{{\"ts\":{},\"k\":\"{n:032}\"}}\n", 1_700_002_800 + hour * 3_600);
    node.ingest("s", String::from_iter((0..100).map(line)).as_bytes(), Delivery::AtLeastOnce)
        .unwrap();
    node.checkpoint().unwrap();
}

/// Runs `meanwhile` on a node with three hours of events, while the backfill of a new view is held up.
fn during_a_backfill(folder: &std::path::Path, meanwhile: impl FnOnce(&Node)) -> Node {
    let gate = Arc::default();
    let node = open(folder, &gate);
    node.sql("CREATE STREAM s (ts TIMESTAMP, k TEXT) WITH (time = 'ts')", false).unwrap();
    (0..3).for_each(|hour| send(&node, hour));
    std::thread::scope(|scope| {
        let _closed = gate.write().unwrap();
        scope.spawn(|| {
            node.sql("CREATE VIEW v WITH (bucket = '1h') AS SELECT count(*) AS n FROM s", false)
                .unwrap()
        });
        while node.status().jobs.is_empty() {
            std::thread::yield_now();
        }
        meanwhile(&node);
    });
    assert_eq!(node.status().jobs, []);
    node
}

fn total(node: &Node, parameters: &str) -> (String, usize) {
    let answer = ask(node, &format!("v?{parameters}")).unwrap();
    (lines(&answer).remove(0), answer.warnings.len())
}

#[test]
fn a_new_view_is_live_at_once_and_warns_until_it_has_its_history() {
    let (folder, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let node = during_a_backfill(folder.path(), |node| {
        let job = node.status().jobs.remove(0);
        assert_eq!((&*job.kind, &*job.subject), ("backfill", "v"));
        node.sql(
            "CREATE STREAM other (k TEXT); CREATE VIEW of_other AS SELECT count(*) AS n FROM other",
            false,
        )
        .unwrap();
        send(node, 3);
        assert_eq!(total(node, ""), ("100".into(), 1));
        // An alert takes no action on such an answer.
        assert!(select(node, "SELECT n FROM v").unwrap().is_filling);
        let copied =
            std::process::Command::new("cp").arg("-rT").args([folder.path(), copy.path()]).status();
        assert!(copied.unwrap().success());
    });
    assert_eq!(total(&node, ""), ("400".into(), 0));
    assert!(!select(&node, "SELECT n FROM v").unwrap().is_filling);
    // As after a crash, with a checkpoint that was made during the backfill.
    assert_eq!(total(&open(copy.path(), &Arc::default()), ""), ("400".into(), 0));
}

#[test]
fn ingest_overtakes_a_slow_backfill_and_the_view_says_what_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let node = during_a_backfill(folder.path(), |node| (3..63).for_each(|hour| send(node, hour)));
    assert_eq!(total(&node, ""), ("6000".into(), 1));
    assert_eq!(total(&node, &format!("from={}", 1_700_002_800 + 3 * 3_600)), ("6000".into(), 0));
}

#[test]
fn dropping_a_view_ends_its_backfill() {
    let folder = tempfile::tempdir().unwrap();
    let node =
        during_a_backfill(folder.path(), |node| drop(node.sql("DROP VIEW v", true).unwrap()));
    assert_eq!((node.views().unwrap().len(), node.status().memory.tables_bytes), (0, 0));
}

/// Notes the progress of its node's compaction each time that it is read or written.
struct WatchingStore {
    inner: Arc<dyn Store>,
    node: OnceLock<Weak<Node>>,
    seen: Mutex<Vec<f64>>,
}

impl WatchingStore {
    fn look(&self) {
        let jobs = self.node.get().and_then(Weak::upgrade).map(|node| node.status().jobs);
        let compactions = jobs.into_iter().flatten().filter(|job| job.kind == "compaction");
        self.seen.lock().unwrap().extend(compactions.filter_map(|job| job.progress));
    }
}

impl Store for WatchingStore {
    fn put(&self, pages: &[(String, Bytes)]) -> Result<(), StoreError> {
        self.look();
        self.inner.put(pages)
    }

    fn get(&self, names: &[String]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.look();
        self.inner.get(names)
    }

    fn list(&self, after: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.inner.list(after, limit)
    }

    fn delete(&self, names: &[String]) -> Result<(), StoreError> {
        self.inner.delete(names)
    }

    fn manifest(&self) -> Result<Option<Bytes>, StoreError> {
        self.inner.manifest()
    }

    fn swap(&self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, StoreError> {
        self.inner.swap(expected, new)
    }
}

#[test]
fn a_compaction_shows_how_far_it_has_come() {
    let folder = tempfile::tempdir().unwrap();
    let inner = store::open("embedded", folder.path()).unwrap();
    let store = Arc::new(WatchingStore { inner, node: OnceLock::new(), seen: Mutex::default() });
    let open = || {
        let config = Config::new(folder.path());
        let disk = Arc::new(FolderDisk::open(&folder.path().join("log")).unwrap());
        let log = Arc::new(LocalLog::open(disk, config.log_bytes, 1).unwrap());
        let mut parts = Parts::new(log, store.clone());
        parts.upkeep_threads = false;
        Arc::new(Node::assemble(config, parts).unwrap())
    };
    let (node, mut random) = (open(), fastrand::Rng::with_seed(1));
    let view = "CREATE VIEW v AS SELECT k, count(*) AS n FROM s GROUP BY k";
    node.sql(&format!("CREATE STREAM s (k TEXT); {view}"), false).unwrap();
    for _ in 0..4 {
        let line = |_| format!("{{\"k\":\"{:x}{:x}\"}}\n", random.u128(..), random.u128(..));
        let body = String::from_iter((0..10_000).map(line));
        node.ingest("s", body.as_bytes(), Delivery::AtLeastOnce).unwrap();
        node.checkpoint().unwrap();
    }
    // With an empty cache, the merge calls the store as it goes.
    drop(node);
    let node = open();
    store.node.set(Arc::downgrade(&node)).unwrap();
    node.upkeep().unwrap();
    let seen = store.seen.lock().unwrap().clone();
    assert!(seen.is_sorted() && seen.iter().any(|it| (0.1..0.5).contains(it)), "{seen:?}");
    assert!(seen.last().is_some_and(|it| (0.59..=1.0).contains(it)), "{seen:?}");
    assert_eq!((node.status().store.segments, node.status().jobs), (1, vec![]));
}

//! What release 0.1.0 stored for its rules, a topic and a cluster's partition must always open.
//!
//! The expected rows and reports in `tests/fixtures/rules-1` are that release's own. They come from
//! the process that wrote the folder, which went on without loading anything.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cougar_checkpoint::store;
use cougar_checkpoint::tools::Reader;
use cougar_engine::{Config, Delivery, Node, Parts, RowsFrom, Service, SourceRange};
use cougar_ingest::log::{FolderDisk, LocalLog, Log, LogError, Span};
use cougar_ingest::record;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::fixture::{copy, fixtures};
use crate::rig::Rig;
use crate::rules::follow;

fn open(folder: &str) -> Rig {
    Rig::new(|config| {
        config.reads_topics = true;
        copy(&fixtures().join(folder), &config.data);
    })
}

fn text(name: &str) -> String {
    std::fs::read_to_string(fixtures().join("rules-1").join(name)).unwrap()
}

/// The source of `s` counts bodies. Only its first had the header, which is not in the stream's order.
fn send(rig: &Rig, part: &str, offset: u64) {
    rig.send("o", &text(&format!("{part}-o.csv")));
    let range =
        SourceRange { id: "web".into(), offset, end: Some(offset + 1), ..SourceRange::default() };
    let body = text(&format!("{part}-s.csv"));
    let receipt = rig.node().ingest("s", body.as_bytes(), Delivery::Source(range)).unwrap();
    assert_eq!(receipt.accepted, body.lines().count() as u64);
}

fn rows(rig: &Rig, rule: &str) -> Vec<String> {
    follow(rig, rule, RowsFrom::Start).0.into_iter().map(|row| row.json).collect()
}

fn expected_rows(rule: &str) -> Vec<String> {
    let (all, prefix) = (text("rows.txt"), format!("{rule} "));
    all.lines().filter_map(|line| line.strip_prefix(&prefix)).map(String::from).collect()
}

/// The checkpoint's place in the log, and its books.
fn stored(data: &Path) -> (String, u64, Value) {
    let reader = Reader::new(store::open("embedded", data).unwrap(), 0);
    let found = reader.with_newest(|checkpoint| {
        let books = reader.read_json(&checkpoint.contents.state["books"])?;
        Ok((checkpoint.log().id.clone(), checkpoint.log().position, books))
    });
    found.unwrap()
}

#[test]
fn stored_rules_go_on_as_if_they_had_never_stopped() {
    let rig = open("rules-1/data");
    rig.node().upkeep().unwrap();
    let rules = rig.node().rules().unwrap();
    let reports = rules.iter().map(|rule| {
        let hook = rule.webhook.as_ref();
        let hook = hook.map(|it| format!(" delivered={} pending={}", it.delivered, it.pending));
        format!(
            "{} {} clock={} events={} late={} emitted={}{}",
            rule.name,
            json!(rule.state).as_str().unwrap(),
            rule.clock.as_ref().unwrap(),
            rule.events,
            rule.late,
            rule.emitted,
            hook.unwrap_or_default()
        )
    });
    let reports = BTreeSet::from_iter(reports);
    assert_eq!(Vec::from_iter(reports), Vec::from_iter(text("reports.txt").lines()));
    let stopped = rules.iter().find(|rule| rule.name == "stopped").unwrap();
    assert!(stopped.error.as_ref().unwrap().starts_with("it gave more rows at once"));

    let repeat = Delivery::IdempotencyKey("saved-key".into());
    assert!(rig.node().ingest("s", b"ts\n1767225660\n", repeat).unwrap().duplicate);
    // These are late only for a clock that the stored silence has moved on.
    for stream in ["early_beats", "late_beats"] {
        rig.send(stream, "ts\n1767225599\n");
    }
    send(&rig, "further", 4);
    for rule in &rules {
        assert_eq!(rows(&rig, &rule.name), expected_rows(&rule.name), "{}", rule.name);
    }
    assert_eq!(rig.rows("lonely?by=id"), ["a | 6", "b | 12"]);

    // The log has one request several times, and only the books say which copies were refused.
    rig.sql("CREATE VIEW filled AS SELECT count(*) AS n FROM s");
    assert_eq!(rig.rows("filled"), ["43"]);
}

#[test]
fn without_the_log_stored_rules_write_the_rows_that_they_still_held() {
    let rig = Rig::new(|config| {
        copy(&fixtures().join("rules-1/data/store"), &config.data.join("store"));
    });
    assert!(!rows(&rig, "folds").is_empty(), "the checkpoint has rows that were not yet logged");
    send(&rig, "logged", 3);
    send(&rig, "further", 4);
    rig.node().upkeep().unwrap();
    // The others had input or a new definition that went with the log.
    let is_whole = |name: &str| !name.starts_with("late_");
    for rule in rig.node().rules().unwrap().into_iter().filter(|rule| is_whole(&rule.name)) {
        let (name, streams) = (rule.name, rig.node().streams().unwrap());
        let (found, expected) = (rows(&rig, &name), expected_rows(&name));
        assert!(expected.ends_with(&found), "{name}: {found:#?}");
        let counted = streams.iter().find(|stream| stream.name == name).unwrap().accepted;
        assert_eq!(counted, expected.len() as u64, "{name}");
    }
}

/// Answers one request, and returns its body.
fn receive(listener: &TcpListener) -> String {
    let mut connection = BufReader::new(listener.accept().unwrap().0);
    let head = (&mut connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length =
        |line: String| line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok();
    let mut body = vec![0; head.filter_map(length).sum()];
    connection.read_exact(&mut body).unwrap();
    connection.get_mut().write_all(b"HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n").unwrap();
    String::from_utf8(body).unwrap()
}

#[test]
fn a_stored_webhook_queue_is_delivered_under_its_ids() {
    let (rig, listener) = (open("rules-1/data"), TcpListener::bind("127.0.0.1:0").unwrap());
    // The rig calls no webhook, so the stored address is replaced before anything is sent.
    rig.sql(&format!(
        "CREATE OR REPLACE RULE hooked WITH (lateness = '0s', idle = '1h', webhook = 'http://{}/')
         AS SELECT ts, id, w FROM o",
        listener.local_addr().unwrap()
    ));
    rig.node().upkeep().unwrap();
    rig.node().close().unwrap();
    let folder = tempfile::tempdir().unwrap();
    copy(&rig.config.data, folder.path());
    let _node = Node::open(Config::new(folder.path())).unwrap();

    let (sender, bodies) = std::sync::mpsc::channel();
    std::thread::spawn(move || while sender.send(receive(&listener)).is_ok() {});
    for expected in text("deliveries.jsonl").lines() {
        assert_eq!(bodies.recv_timeout(Duration::from_secs(60)).unwrap(), expected);
    }
}

#[test]
fn a_topic_keeps_its_positions() {
    let rig = open("topic-1");
    let stream = rig.node().catalog().stream("s").unwrap().id;
    let position = |id| rig.node().position(stream, id);
    let sources = ["kafka:released.clicks/0", "kafka:released.clicks/1"];
    assert_eq!(sources.map(position), [Some(5), Some(7)]);
    assert_eq!(rig.rows("totals?by=k"), ["a | 5 | 10", "b | 7 | 21"]);
    assert_eq!(rig.rows("totals?by=k&read=committed"), ["a | 5 | 10", "b | 3 | 3"]);
}

/// Fails unless `new` has every field of `old`, with the same value.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, path: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (name, old) in old {
                let path = format!("{path}/{name}");
                assert_keeps(new.get(name).unwrap_or_else(|| panic!("no {path}")), old, &path);
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_keeps(new, old, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

/// Gives the record's entry as it is stored, having checked that it would be written the same today.
fn rewritten_entry(record: &[u8]) -> Value {
    let (rest, length) = record.split_last_chunk().unwrap();
    let old = &rest[rest.len() - u32::from_le_bytes(*length) as usize..];
    let old = serde_json::from_slice(old).unwrap();
    assert_keeps(&json!(record::entry(record).unwrap()), &old, "");
    old
}

/// In a cluster that is half upgraded, the earlier release reads what this one writes.
#[test]
fn records_are_written_under_the_names_that_they_had() {
    let folder = tempfile::tempdir().unwrap();
    copy(&fixtures().join("rules-1/data"), folder.path());
    let disk = Arc::new(FolderDisk::open(&folder.path().join("log")).unwrap());
    let (log, mut entries) = (LocalLog::open(disk, 1 << 30, 1).unwrap(), Vec::new());
    let (_, position, books) = stored(folder.path());
    log.read(position, log.end(), &mut |_, record| {
        entries.push(rewritten_entry(record));
        ControlFlow::Continue(())
    })
    .unwrap();
    for kind in ["/events/claim/source", "/rules/silence", "/rules/delivered", "/catalog/warm_from"]
    {
        assert!(entries.iter().any(|entry| entry.pointer(kind).is_some()), "no {kind}");
    }
    assert_ne!(books["refused"], json!([]));
}

/// A partition's log from its checkpoint on. As in Kafka, positions count records.
struct Continuation {
    id: String,
    start: u64,
    records: Mutex<Vec<Vec<u8>>>,
}

impl Log for Continuation {
    fn id(&self) -> String {
        self.id.clone()
    }

    fn start(&self) -> u64 {
        self.start
    }

    fn end(&self) -> u64 {
        self.start + self.records.lock().len() as u64
    }

    fn append(&self, records: &[&[u8]]) -> Result<Vec<Span>, LogError> {
        let append = |record: &&[u8]| {
            self.records.lock().push(record.to_vec());
            Span { after: self.end() - 1, end: self.end() }
        };
        Ok(records.iter().map(append).collect())
    }

    fn read(
        &self,
        from: u64,
        to: u64,
        visit: &mut dyn FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        let records = (self.start + 1..=to).zip(self.records.lock().clone());
        let _ = records.filter(|(end, _)| *end > from).try_for_each(|(end, it)| visit(end, &it));
        Ok(())
    }

    fn trim(&self, _: u64) -> Result<(), LogError> {
        Ok(())
    }

    fn bytes(&self) -> u64 {
        0
    }

    fn bytes_after(&self, _: u64) -> u64 {
        0
    }
}

#[test]
fn a_partition_relays_on_from_its_stored_position_and_keeps_the_names_in_its_books() {
    let folder = tempfile::tempdir().unwrap();
    copy(&fixtures().join("partition-1"), folder.path());
    let (id, start, mut books) = stored(folder.path());
    assert_eq!((start, &books["rules"]["relayed"]), (12, &json!({"0": 9})));
    // Only the last of these begins where the stored relay ended.
    let entries = [
        r#"{"rules":{"relayed":{"partition":0,"from":null,"to":1,"events":null}}}"#,
        r#"{"rules":{"relayed":{"partition":0,"from":5,"to":9,"events":{"stream":1,"arrival_micros":1798525566804773,"latest_micros":1700000000000000}}}}"#,
        r#"{"rules":{"relayed":{"partition":0,"from":9,"to":12,"events":null}}}"#,
    ];
    let records = entries.map(|it| [it.as_bytes(), &(it.len() as u32).to_le_bytes()].concat());
    records.iter().for_each(|record| drop(rewritten_entry(record)));
    let log = Arc::new(Continuation { id, start, records: Vec::from(records).into() });
    let mut parts = Parts::new(log, store::open("embedded", folder.path()).unwrap());
    (parts.upkeep_threads, parts.formats) = (false, cougar_engine::StoredFormats::new(|_| false));
    let node = Node::assemble(Config::new(folder.path()), parts).unwrap();
    node.close().unwrap();
    drop(node);

    books["refused"] = json!([13, 14]);
    books["rules"]["relayed"]["0"] = json!(12);
    books["rules"]["saved"]["place"]["position"] = json!(15);
    // These say what the log no longer has, and this one begins at the checkpoint.
    for stream in books["streams"].as_object_mut().unwrap().values_mut() {
        stream["reach"] = json!({"lost_micros": 1_700_000_000_000_000_i64, "stretches": []});
    }
    assert_keeps(&stored(folder.path()).2, &books, "");
}

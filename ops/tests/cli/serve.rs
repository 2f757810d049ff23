//! A node's life: its start, its definitions, signals, and `kill -9`.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cougar_api::Client;
use cougar_engine::{Delivery, SourceRange};
use serde_json::{Value, json};

use crate::support::{Finished, Node, SCHEMA, cougar, eventually, finish, line};

/// `cougar serve` on `node`'s data, expected to end by itself.
fn serve_again(node: &Node, flags: &[&str]) -> Finished {
    finish(cougar(&["serve", "--listen", "127.0.0.1:0", "--data"]).arg(node.data()).args(flags))
}

#[test]
fn a_signal_ends_the_node_with_a_checkpoint() {
    let flags = ["--checkpoint-every", "1h"];
    let mut node = Node::start(&flags);
    node.client.sql(SCHEMA).unwrap();
    for (signal, total) in [("TERM", 1), ("INT", 2)] {
        node.ingest("s", &line("a", 1));
        node.process.signal(signal);
        assert!(node.process.wait().success());
        assert!(node.log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
        node.restart(&flags);
        assert_eq!(node.rows("totals", &[("read", "committed")])[0]["n"], total);
    }
}

#[test]
fn a_budget_under_the_floor_is_accepted_with_a_warning() {
    for (memory, warns) in [("16MiB", true), ("64MiB", false)] {
        let node = Node::start(&["--memory", memory]);
        assert_eq!(node.log().contains("allow the process 96 MiB"), warns);
    }
}

#[test]
fn a_second_process_on_the_same_data_or_port_is_refused() {
    let node = Node::start(&[]);
    node.client.sql(SCHEMA).unwrap();
    serve_again(&node, &[]).failed_with(1, node.data().to_str().unwrap());
    let mut on_same_port = cougar(&["serve", "--listen", &node.address, "--data"]);
    finish(on_same_port.arg(node.data().with_file_name("other"))).failed_with(1, "--listen");
    node.ingest("s", &line("a", 1));
    node.client.checkpoint().unwrap();
}

#[test]
fn a_node_does_not_listen_openly_by_accident() {
    let folder = tempfile::TempDir::new().unwrap();
    // The port is taken, so nothing would be opened even if the check were lost.
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("0.0.0.0:{}", taken.local_addr().unwrap().port());
    let mut open = cougar(&["serve", "--listen", &address, "--data"]);
    finish(open.arg(folder.path()).env("COUGAR_NO_AUTH", "0")).failed_with(1, "--no-auth");
}

#[test]
fn a_node_whose_store_is_taken_over_exits_with_the_cause() {
    let store = tempfile::TempDir::new().unwrap();
    let flags = ["--store", store.path().to_str().unwrap(), "--checkpoint-every", "100ms"];
    let mut old = Node::start(&flags);
    let _new = Node::start(&flags);
    assert_eq!(old.process.wait().code(), Some(1));
    let last: Value = serde_json::from_str(old.log().lines().last().unwrap()).unwrap();
    assert!(last["message"].as_str().unwrap().contains("another node"), "{last}");
}

#[test]
fn the_sql_file_applies_when_it_changes_and_drops_nothing_unasked() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("site.sql");
    let flags = ["--sql", file.to_str().unwrap()];
    let views = |node: &Node| {
        node.client.views().unwrap().into_iter().map(|it| it.name).collect::<Vec<_>>()
    };
    fs::write(&file, format!("{SCHEMA}; CREATE VIEW c AS SELECT count(*) AS n FROM s")).unwrap();
    let mut node = Node::start(&flags);
    node.ingest("s", &line("a", 1));
    node.client.sql("DROP VIEW c").unwrap();
    node.restart(&flags);
    assert_eq!(views(&node), ["totals"]);

    node.process.kill();
    fs::write(&file, "DROP VIEW totals; CREATE VIEW d AS SELECT count(*) AS n FROM s").unwrap();
    serve_again(&node, &flags).failed_with(1, "--allow-data-loss");
    node.restart(&[flags[0], flags[1], "--allow-data-loss"]);
    assert!(node.log().contains("dropping view totals deletes all of its history"));
    assert_eq!((views(&node), node.rows("d", &[])), (vec!["d".to_owned()], json!([{"n": 1}])));
}

#[test]
fn kill_9_under_load_leaves_exact_totals() {
    const SENDERS: u64 = 4;
    const LINES_PER_BODY: u64 = 50;
    let mut node = Node::start(&["--checkpoint-every", "100ms"]);
    node.client.sql(SCHEMA).unwrap();
    let (client, acknowledged, done) =
        (node.client.clone(), AtomicU64::new(0), AtomicBool::new(false));
    let body: String = (0..LINES_PER_BODY).map(|key| line(&key.to_string(), key as i64)).collect();
    let send = |sender: u64| {
        for sent in (0..).take_while(|_| !done.load(SeqCst)) {
            let (id, offset) = (format!("sender-{sender}"), sent * body.len() as u64);
            let delivery = match sender % 2 {
                0 => Delivery::IdempotencyKey(format!("{id}-{sent}")),
                _ => Delivery::Source(SourceRange { id, offset, ..SourceRange::default() }),
            };
            send_until_acknowledged(&client, &body, &delivery);
            acknowledged.fetch_add(1, SeqCst);
        }
    };
    std::thread::scope(|scope| {
        let _stop = SetOnDrop(&done);
        (0..SENDERS).for_each(|sender| drop(scope.spawn(move || send(sender))));
        for round in 1..=6 {
            let target = acknowledged.load(SeqCst) + 10;
            eventually("more is acknowledged", || {
                (acknowledged.load(SeqCst) >= target).then_some(())
            });
            // Each kill falls at another point between checkpoints.
            std::thread::sleep(Duration::from_millis(round * 37));
            node.restart(&[
                "--checkpoint-every",
                "100ms",
                "--shards",
                &(round % 3 + 1).to_string(),
            ]);
        }
    });
    node.restart(&[]);
    let bodies = acknowledged.into_inner();
    let row = |key: u64| json!({"k": key.to_string(), "n": bodies, "v": bodies * key});
    let expected: Value = (0..LINES_PER_BODY).map(row).collect();
    assert_eq!(node.rows("totals", &[("by", "k"), ("order", "v")]), expected);
    assert_eq!(node.client.stream("s").unwrap().accepted, bodies * LINES_PER_BODY);
}

fn send_until_acknowledged(client: &Client, body: &str, delivery: &Delivery) {
    eventually("the body is acknowledged", || {
        match client.ingest("s", body.as_bytes(), delivery) {
            Err(error) if error.is_passing() => None,
            outcome => Some(outcome.unwrap()),
        }
    });
}

/// Stops the senders even if the test fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_node_that_is_in_no_cluster_says_what_it_would_need() {
    let node = Node::start(&[]);
    assert!(node.client.cluster().unwrap_err().to_string().contains("--zookeeper"));
    let refusal = node.client.sql("CREATE STREAM s (k TEXT) WITH (format = 'json', topic = 'web')");
    assert!(refusal.unwrap_err().to_string().contains("start it with --kafka"));
    if !cfg!(feature = "cluster") {
        let mut serve = cougar(&["serve", "--listen", "127.0.0.1:0", "--kafka", "127.0.0.1:1"]);
        finish(&mut serve).failed_with(1, "--features cluster");
    }
}

//! The figures in docs/cluster.md. With the services running:
//!
//! `cargo bench --features cluster --bench cluster [-- view | failover | cpu]`

#![allow(dead_code, reason = "the tests use the rest of these modules")]

#[path = "../tests/cli/cluster/kafka.rs"]
mod kafka;
#[path = "../tests/cli/cluster/load.rs"]
mod load;
#[path = "../tests/cli/cluster/rig.rs"]
mod rig;
#[path = "../tests/cli/support.rs"]
mod support;

use std::time::{Duration, Instant};

use cougar_engine::Delivery;
use serde_json::{Value, json};

use self::kafka::{Topic, client};
use self::load::Load;
use self::rig::{Cluster, service};
use self::support::{Node, SCHEMA, eventually};

const LINES_PER_BODY: usize = 4_000;
const BODIES: usize = 500;
const EVENTS: usize = LINES_PER_BODY * BODIES;

fn main() {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with('-')));
    for (name, run) in [("view", new_view as fn()), ("failover", failover), ("cpu", cpu)] {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            run();
        }
    }
}

fn report(what: &str, mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    let (runs, median) = (figures.len(), figures[figures.len() / 2]);
    println!(
        "{what}: median {median:.2} of {runs}, from {:.2} to {:.2}",
        figures[0],
        figures[runs - 1]
    );
    median
}

fn answers_whole(node: &Node, view: &str) -> bool {
    node.client.query::<Value>(view, &[]).is_ok_and(|answer| answer["warnings"] == json!([]))
}

fn new_view() {
    let cluster = Cluster::start(3, &[]);
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    let load = Load::start(&cluster.nodes);
    let seconds = (0..21).map(|run| {
        load.advance();
        let (view, began) = (format!("v{run}"), Instant::now());
        let statement = format!("CREATE VIEW {view} AS SELECT k, count(*) AS n FROM s GROUP BY k");
        cluster.nodes[run % 3].client.sql(&statement).unwrap();
        assert!(cluster.nodes.iter().all(|node| answers_whole(node, &view)));
        began.elapsed().as_secs_f64()
    });
    report("seconds from CREATE VIEW until three nodes have answered it", seconds.collect());
    load.check(&cluster.nodes);
}

fn failover() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.nodes[0].client.sql(SCHEMA).unwrap();
    let load = Load::start(&cluster.nodes);
    let seconds = (0..5).map(|_| {
        load.advance();
        let began = Instant::now();
        cluster.nodes[2].process.kill();
        let is_back = || cluster.nodes[..2].iter().all(|node| answers_whole(node, "totals"));
        eventually("the partitions are back", || is_back().then_some(()));
        let seconds = began.elapsed().as_secs_f64();
        cluster.restart(2);
        cluster.settle(3);
        seconds
    });
    report("seconds from kill -9 until answers have no warning", seconds.collect());
    load.check(&cluster.nodes);
}

/// The same lines over HTTP and through topics. Runs alternate, so that they meet the same noise.
fn cpu() {
    let lines = page_events();
    let body = lines.concat();
    println!("{} bytes a line", body.len() / lines.len());
    let topics = [1, 10].map(|lines_per_message| {
        let (topic, producer) = (Topic::new(2), client(&[]));
        let messages = Vec::from_iter(lines.chunks(lines_per_message).map(<[String]>::concat));
        (0..BODIES as i32).for_each(|body| topic.send(&producer, body % 2, &messages));
        (lines_per_message, topic)
    });
    let single = || Node::start(&["--kafka", &service("KAFKA")]);
    // Any isolation level but the usual one turns the fast path off, as TLS would.
    let properties = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&properties, "isolation.level=read_uncommitted").unwrap();
    let (path, mut library) = (properties.path().to_str().unwrap(), Vec::new());
    let (mut http, mut read) = (Vec::new(), topics.each_ref().map(|_| Vec::new()));
    for _ in 0..5 {
        http.push(nanoseconds_per_event(&[single()], &body, None, false));
        let node = Node::start(&["--kafka", &service("KAFKA"), "--kafka-config", path]);
        library.push(nanoseconds_per_event(&[node], &body, Some(&topics[0].1), false));
        for (figures, (_, topic)) in read.iter_mut().zip(&topics) {
            figures.push(nanoseconds_per_event(&[single()], &body, Some(topic), false));
        }
    }
    let http = report("one node, HTTP: ns of CPU an event", http);
    let library = report("one node, a topic with 1 to a message, through librdkafka", library);
    println!("  {:.2} times HTTP", library / http);
    for (figures, (lines, _)) in read.into_iter().zip(&topics) {
        let read = report(&format!("one node, a topic with {lines} to a message"), figures);
        println!("  {:.2} times HTTP", read / http);
    }
    for (what, topic, keyed) in [
        ("HTTP", None, false),
        ("HTTP with idempotency keys", None, true),
        ("a topic with 1 to a message", Some(&topics[0].1), false),
    ] {
        let run = |_| nanoseconds_per_event(&Cluster::start(3, &[]).nodes, &body, topic, keyed);
        report(&format!("three nodes, {what}"), (0..3).map(run).collect());
    }
    topics.iter().for_each(|(_, topic)| topic.delete());
}

fn nanoseconds_per_event(nodes: &[Node], body: &str, topic: Option<&Topic>, keyed: bool) -> f64 {
    let (first, before) = (&nodes[0].client, cpu_seconds(nodes));
    let option = topic.map(|topic| format!(", topic = '{}'", topic.name)).unwrap_or_default();
    let schema = format!(
        "CREATE STREAM events (ts TIMESTAMP, domain TEXT, url TEXT, user_id TEXT, action TEXT,
           gender TEXT, age BIGINT, country TEXT, bytes BIGINT, latency_ms DOUBLE)
         WITH (format = 'json', time = 'ts'{option});
         CREATE VIEW counters AS SELECT action, gender, country, count(*) AS n, sum(bytes) AS bytes,
           avg(latency_ms) AS latency FROM events GROUP BY action, gender, country"
    );
    first.sql(&schema).unwrap();
    for (number, node) in (0..BODIES).zip(nodes.iter().cycle()).filter(|_| topic.is_none()) {
        let key = Delivery::IdempotencyKey(number.to_string());
        let delivery = if keyed { key } else { Delivery::AtLeastOnce };
        node.client.ingest("events", body.as_bytes(), &delivery).unwrap();
    }
    eventually("every event is counted once", || {
        // Asking costs the node CPU too.
        std::thread::sleep(Duration::from_millis(200));
        (first.stream("events").unwrap().accepted == EVENTS as u64).then_some(())
    });
    first.checkpoint().unwrap();
    let status = first.status().unwrap().node;
    if nodes.len() == 1 && topic.is_none() {
        println!("{} bytes of log an event", status.log.bytes / EVENTS as u64);
    }
    (cpu_seconds(nodes) - before) * 1e9 / EVENTS as f64
}

/// User and system time, which Linux counts in hundredths of a second.
fn cpu_seconds(nodes: &[Node]) -> f64 {
    let ticks = nodes.iter().map(|node| {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", node.process.0.id())).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
    });
    ticks.sum::<f64>() / 100.0
}

fn page_events() -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let event = |number| {
        let (site, page, user) = (rng.u32(..1_000), rng.u32(..5_000), rng.u64(..1 << 40));
        let action = ["impression", "click", "like", "share"][rng.usize(..4)];
        let (gender, country) = (["f", "m", "x"][rng.usize(..3)], rng.u8(10..30));
        let (age, bytes, latency) = (rng.u8(13..80), rng.u32(200..90_000), rng.f64() * 200.0);
        let (second, millis) = (number / 1_000, number % 1_000);
        format!(
            "{{\"ts\":\"2026-03-01T00:00:{second:02}.{millis:03}Z\",\"domain\":\"site{site}.example\",\
             \"url\":\"/articles/{site}/{page}\",\"user_id\":\"u{user:010x}\",\"action\":\"{action}\",\
             \"gender\":\"{gender}\",\"age\":{age},\"country\":\"{country}\",\"bytes\":{bytes},\
             \"latency_ms\":{latency:.2},\
             \"agent\":\"Mozilla/5.0 (X11; Linux x86_64; rv:125.0) Gecko/20100101 Firefox/125.0\"}}\n"
        )
    };
    (0..LINES_PER_BODY).map(event).collect()
}

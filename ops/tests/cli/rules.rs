//! Rules as their users meet them: `cougar subscribe`, webhooks, and a clock that runs on by itself.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use cougar_api::ClientError;
use cougar_engine::RowsFrom;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::support::{Node, Process, eventually};

pub const STREAM: &str =
    "CREATE STREAM s (ts TIMESTAMP, id TEXT, v BIGINT) WITH (format = 'json', time = 'ts')";

pub fn event(second: i64, id: &str, v: i64) -> String {
    format!("{}\n", json!({"ts": 1_772_000_000 + second, "id": id, "v": v}))
}

#[test]
fn subscribe_follows_a_rule_through_a_crash() {
    let mut node = Node::start(&[]);
    node.client
        .sql(&format!("{STREAM}; CREATE RULE r WITH (lateness = '0s') AS SELECT id, v FROM s"))
        .unwrap();
    let mut command = node.command(&["subscribe", "r", "--after", "0", "--limit", "3", "--ids"]);
    let mut subscriber =
        Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut printed = BufReader::new(subscriber.0.stdout.take().unwrap()).lines();
    let mut next = || serde_json::from_str::<Value>(&printed.next().unwrap().unwrap()).unwrap();
    node.ingest("s", &event(0, "two\nlines", 1));
    let first = next();
    assert_eq!(first["row"], json!({"id": "two\nlines", "v": 1}));
    node.restart(&[]);
    node.ingest("s", &[event(2, "a", 2), event(1, "late", 0), event(3, "a", 3)].concat());
    assert_eq!([next()["row"]["v"].clone(), next()["row"]["v"].clone()], [2, 3]);
    assert!(subscriber.wait().success());

    let mut socket = TcpStream::connect(&node.address).unwrap();
    let (host, id) = (&node.address, first["id"].as_str().unwrap());
    write!(
        socket,
        "GET /v1/subscribe/r?recent=1 HTTP/1.1\r\nHost: {host}\r\nLast-Event-ID: {id}\r\n\r\n"
    )
    .unwrap();
    let resumed =
        BufReader::new(socket).lines().map(Result::unwrap).find(|line| line.starts_with("data: "));
    assert_eq!(resumed.unwrap(), r#"data: {"id":"a","v":2}"#);

    let report = node.client.rule("r").unwrap();
    assert_eq!((report.events, report.late, report.emitted), (4, 1, 3));
    assert!(node.client.metrics().unwrap().contains("cougar_rule_late_total{rule=\"r\"} 1\n"));
    assert!(
        node.run(&["status"])
            .ok()
            .lines()
            .any(|line| line.starts_with("r ") && line.contains("running"))
    );
    node.run(&["subscribe", "rr"]).failed_with(3, "no rule \"rr\"");
    let mut subscription = node.client.subscribe("r", &RowsFrom::Recent(0)).unwrap();
    node.client.sql("DROP RULE r").unwrap();
    assert!(
        matches!(subscription.next(), Some(Err(ClientError::Failed(cause))) if cause.contains("no rule"))
    );
}

#[test]
fn a_webhook_is_retried_in_order_and_keeps_its_place() {
    let (mut node, endpoint) = (Node::start(&[]), Endpoint::start(&[500, 307]));
    let url = &endpoint.url;
    node.client
        .sql(&format!(
            "{STREAM}; CREATE RULE r WITH (lateness = '0s', webhook = '{url}') AS SELECT v FROM s"
        ))
        .unwrap();
    node.ingest("s", &[event(0, "a", 1), event(1, "a", 2)].concat());
    let calls = [(); 4].map(|()| endpoint.next());
    assert_eq!(calls[0], json!({"id": calls[2]["id"], "rule": "r", "row": {"v": 1}}));
    assert_eq!(calls.each_ref().map(|call| call["row"]["v"].clone()), [1, 1, 1, 2]);
    let report = eventually("both rows are delivered", || {
        node.client.rule("r").unwrap().webhook.filter(|it| it.delivered == 2)
    });
    assert_eq!((report.pending, report.failures, report.error), (0, 2, None));

    node.terminate();
    node.restart(&[]);
    node.ingest("s", &event(2, "a", 3));
    assert_eq!(endpoint.next()["row"]["v"], 3);
}

#[test]
fn rows_wait_in_the_checkpoint_for_an_endpoint_that_hangs() {
    let (mut node, deaf) = (Node::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let rule = |url: &str| {
        format!(
            "CREATE OR REPLACE RULE r WITH (lateness = '0s', webhook = '{url}') AS SELECT v FROM s"
        )
    };
    node.client
        .sql(&format!("{STREAM}; {}", rule(&format!("http://{}/hook", deaf.local_addr().unwrap()))))
        .unwrap();
    for v in 1..=3 {
        node.ingest("s", &event(v, "a", v));
    }
    eventually("the rows are queued", || {
        node.client.rule("r").unwrap().webhook.filter(|it| it.pending == 3)
    });
    node.client.checkpoint().unwrap();
    node.process.kill();
    std::fs::remove_dir_all(node.data().join("log")).unwrap();
    node.restart(&[]);
    let endpoint = Endpoint::start(&[]);
    node.client.sql(&rule(&endpoint.url)).unwrap();
    assert_eq!([(); 3].map(|()| endpoint.next()["row"]["v"].clone()), [1, 2, 3]);
}

#[test]
fn silence_fires_an_absence_by_uptime_alone() {
    let mut node = Node::start(&[]);
    let absence = |name, span| {
        format!(
            "CREATE RULE {name} WITH (lateness = '100ms', idle = '100ms') AS SELECT ts, id FROM s a WHERE NOT EXISTS
             (SELECT 1 FROM s b WHERE b.id = a.id AND b.ts > a.ts AND b.ts <= a.ts + INTERVAL '{span}');"
        )
    };
    let view = "CREATE VIEW silences AS SELECT id, count(*) AS n FROM soon GROUP BY id";
    node.client
        .sql(&format!(
            "{STREAM}; {} {} {view}",
            absence("soon", "500 milliseconds"),
            absence("later", "1 hour")
        ))
        .unwrap();
    // The wall clock is months past these, and must not count.
    node.ingest("s", &[event(0, "a", 0), event(0, "b", 0), event(5, "a", 0)].concat());
    node.restart(&[]);
    let wanted = json!([{"id": "a", "n": 2}, {"id": "b", "n": 1}]);
    eventually("the last silence is counted", || {
        (node.rows("silences", &[("by", "id")]) == wanted).then_some(())
    });
    node.restart(&[]);
    eventually("the rules have caught up", || {
        node.client.rule("soon").ok().filter(|it| it.emitted == 3)
    });
    assert_eq!(
        (node.rows("silences", &[("by", "id")]), node.client.rule("later").unwrap().emitted),
        (wanted, 0)
    );
}

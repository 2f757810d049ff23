//! `examples/alerts.sql`. Its SELECTs run as they are, on events that are dated back.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{changed, read};
use crate::alerts::instances;
use crate::endpoint::Endpoint;
use crate::support::{Node, eventually};

const DAY_SECONDS: i64 = 86_400;

fn requests(count: usize, seconds_ago: i64, (host, site): (&str, &str), status: u16) -> String {
    let ts = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
    format!("{}\n", json!({"ts": ts, "host": host, "site": site, "status": status})).repeat(count)
}

/// As in `failing firing: MESSAGE`, in the order of the alphabet.
fn notices(endpoint: &Endpoint, count: usize) -> Vec<String> {
    let mut all = Vec::from_iter((0..count).map(|_| {
        let notice = endpoint.next();
        let [alert, state, message] =
            ["alert", "state", "message"].map(|it| notice[it].as_str().unwrap());
        format!("{alert} {state}: {message}")
    }));
    all.sort();
    all
}

#[test]
fn errors_halved_traffic_and_a_silent_host_each_fire_once_and_resolve_once() {
    let (node, endpoint) = (Node::start(&[]), Endpoint::start(&[]));
    let receiver = format!("type = 'webhook', url = '{}'", endpoint.url);
    let sql = changed(
        &read("alerts.sql"),
        "type = 'alertmanager', url = 'http://127.0.0.1:9093'",
        &receiver,
    );
    let sql = changed(&sql, "every = '15s'", "every = '100ms'");
    node.client.sql(&sql).unwrap();

    let yesterday = |count, site| requests(count, DAY_SECONDS + 300, ("web1", site), 200);
    let today = |count, site, status| requests(count, 0, ("web1", site), status);
    let gone = requests(1, 600, ("web2", "other"), 200);
    let last_seen = serde_json::from_str::<serde_json::Value>(&gone).unwrap()["ts"].take();
    let events = [
        [today(97, "failing", 200), today(3, "failing", 502)],
        [today(98, "at the limit", 200), today(2, "at the limit", 502)],
        [today(3, "one 502", 200), today(1, "one 502", 502)],
        [today(100, "mended", 200), requests(100, 120, ("web1", "mended"), 502)],
        [yesterday(200, "halved"), today(100, "halved", 200)],
        [yesterday(200, "dipped"), today(101, "dipped", 200)],
        [yesterday(200, "at zero"), yesterday(5, "tiny")],
        [gone, requests(1, 120, ("slow", "other"), 200)],
    ];
    node.ingest("requests", &events.as_flattened().concat());
    let alerts = eventually("each alert has run", || {
        let alerts = node.client.alerts().unwrap().alerts;
        assert!(alerts.iter().all(|it| it.error.is_none() && it.warnings.is_empty()), "{alerts:?}");
        alerts.iter().all(|it| !it.instances.is_empty()).then_some(alerts)
    });
    assert_eq!(
        Vec::from_iter(alerts.iter().map(|alert| instances(alert).join(", "))),
        ["pending failing", "pending at zero, pending halved", "pending web2"]
    );
    assert!(endpoint.rest().is_empty());

    // In place of waiting for minutes.
    let sql = changed(&changed(&sql, "for = '5m'", "for = '200ms'"), "for = '1m'", "for = '200ms'");
    node.client.sql(&changed(&sql, "CREATE ALERT", "CREATE OR REPLACE ALERT")).unwrap();
    let firing = notices(&endpoint, 4);
    assert_eq!(
        firing[..3],
        [
            "failing firing: failing fails 3% of its requests",
            "halved firing: at zero had 0 requests, and 200 yesterday",
            "halved firing: halved had 100 requests, and 200 yesterday",
        ]
    );
    let silent =
        format!("silent firing: web2 has sent nothing since {:.19}", last_seen.as_str().unwrap());
    assert!(firing[3].starts_with(&silent), "{firing:?}");

    let recovery =
        ["failing", "halved", "at zero"].map(|site| requests(150, 0, ("web2", site), 200));
    node.ingest("requests", &recovery.concat());
    let resolved = Vec::from_iter(firing.iter().map(|it| it.replace("firing", "resolved")));
    assert_eq!(notices(&endpoint, 4), resolved);
    assert!(node.client.alerts().unwrap().alerts.iter().all(|it| it.instances.is_empty()));
}

//! Rules over all partitions: changed while they run, and moved with their state.

use std::time::Duration;

use cougar_api::{Pushed, Subscription};
use cougar_engine::{Delivery, RowsFrom, RuleRow, SourceRange};
use serde_json::{Value, json};

use super::rig::Cluster;
use crate::endpoint::Endpoint;
use crate::examples::rules::change_the_metros_fare;
use crate::rules::{STREAM, event};
use crate::support::{Node, eventually};

fn take(subscription: &mut Subscription, rows: usize) -> Vec<RuleRow> {
    let row = |pushed| match pushed {
        Ok(Pushed::Row(row)) => row,
        other => panic!("{other:?}"),
    };
    subscription.take(rows).map(row).collect()
}

fn counts(rows: &[RuleRow]) -> Vec<i64> {
    rows.iter()
        .map(|row| serde_json::from_str::<Value>(&row.json).unwrap()["n"].as_i64().unwrap())
        .collect()
}

/// The key picks the partition, and makes it safe to try again.
fn send(node: &Node, second: i64, v: i64) {
    let (body, key) = (event(second, "a", v), Delivery::IdempotencyKey(second.to_string()));
    eventually("the event is taken", || node.client.ingest("s", body.as_bytes(), &key).ok());
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_fare_of_400_is_changed_to_500_on_three_running_nodes() {
    let cluster = Cluster::start(3, &["--partitions", "6"]);
    let nodes = &cluster.nodes;
    let exits = |fare| {
        format!(
            "CREATE OR REPLACE RULE exits WITH (lateness = '0s', idle = '1h') AS
             SELECT ts, count(*) OVER (ORDER BY ts RANGE INTERVAL '5' MINUTE PRECEDING) AS n FROM s WHERE v = {fare}"
        )
    };
    nodes[0].client.sql(STREAM).unwrap();
    send(&nodes[0], 0, 400);
    nodes[0].client.sql(&exits(400)).unwrap();
    let mut subscriptions = Vec::from_iter(
        nodes.iter().map(|node| node.client.subscribe("exits", &RowsFrom::Recent(0)).unwrap()),
    );
    for minute in 1..=8 {
        send(&nodes[minute as usize % 3], minute * 60, 400 + minute % 2 * 100);
    }
    send(&nodes[1], 8 * 60 + 1, 0);
    nodes[2].client.sql(&exits(500)).unwrap();
    for (second, fare) in [(490, 400), (500, 500), (540, 500), (900, 500), (901, 0)] {
        send(&nodes[second as usize / 10 % 3], second, fare);
    }
    let heard = Vec::from_iter(subscriptions.iter_mut().map(|subscription| take(subscription, 7)));
    // The first count of 500s includes those of minutes 5 and 7, from before the change.
    assert_eq!(counts(&heard[0]), [1, 2, 3, 3, 3, 4, 1]);
    assert!(heard.iter().all(|rows| *rows == heard[0]));
    let reports = Vec::from_iter(nodes.iter().map(|node| node.client.rule("exits").unwrap()));
    assert!(
        reports
            .iter()
            .all(|it| (it.events, it.late, it.emitted, &it.node) == (14, 0, 7, &reports[0].node)),
        "{reports:?}"
    );

    // A second rule in that partition sees only what comes after it, of a stream that is new there too.
    let client = &nodes[0].client;
    let warn =
        |second| client.ingest("w", event(second, "a", 0).as_bytes(), &Delivery::AtLeastOnce);
    client.sql(&STREAM.replace(" s ", " w ")).unwrap();
    warn(999).unwrap();
    client.sql("CREATE RULE pairs AS SELECT s.ts FROM s JOIN w ON s.ts = w.ts").unwrap();
    warn(1_000).unwrap();
    let report = eventually("the later event is read", || {
        client
            .rule("pairs")
            .ok()
            .filter(|it| it.clock.as_ref().is_some_and(|at| at.contains(":30:00")))
    });
    assert_eq!(report.events, 1);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_rule_moves_with_its_state_when_its_node_dies() {
    let (mut cluster, endpoint) = (Cluster::start(3, &["--partitions", "6"]), Endpoint::start(&[]));
    let sql = format!(
        "{STREAM}; CREATE RULE r WITH (lateness = '0s', idle = '1h', webhook = '{}') AS
         SELECT ts, count(*) OVER (ORDER BY ts ROWS 999 PRECEDING) AS n FROM s;
         CREATE RULE last WITH (lateness = '1s', idle = '1s') AS SELECT * FROM r WHERE n = 60;
         CREATE VIEW total AS SELECT count(*) AS rows, sum(n) AS n FROM r",
        endpoint.url
    );
    cluster.nodes[0].client.sql(&sql).unwrap();
    let host = cluster.nodes[0].client.rule("r").unwrap().node.unwrap();
    let host = cluster.place_of(&host);
    let mut doomed = cluster.nodes.remove(host);
    let mut subscription = cluster.nodes[0].client.subscribe("r", &RowsFrom::Start).unwrap();
    for second in 0..60 {
        match second {
            15 => cluster.nodes[0].client.checkpoint().unwrap(),
            30 => doomed.process.kill(),
            _ => {}
        }
        cluster.nodes.iter().for_each(|node| send(node, second, 0));
    }
    let rows = take(&mut subscription, 60);
    assert_eq!(counts(&rows), Vec::from_iter(1..=60));
    let survivor = &cluster.nodes[1];
    assert_eq!(survivor.rows("total", &[]), json!([{"rows": 60, "n": 1830}]));
    let report = survivor.client.rule("r").unwrap();
    assert!(
        report.late == 0
            && report.error.is_none()
            && !report.node.unwrap().ends_with(&doomed.address)
    );
    let mut resumed = survivor.client.subscribe("r", &RowsFrom::After(rows[9].id.clone())).unwrap();
    assert_eq!(take(&mut resumed, 50), rows[10..]);
    // Only silence lets this one out.
    assert_eq!(
        counts(&take(&mut survivor.client.subscribe("last", &RowsFrom::Start).unwrap(), 1)),
        [60]
    );
    let mut undelivered = Vec::from_iter(rows.iter().map(|row| json!(row.id)));
    while !undelivered.is_empty() {
        let id = endpoint.next()["id"].clone();
        assert!(rows.iter().any(|row| id == row.id));
        undelivered.retain(|each| *each != id);
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn sources_that_a_failover_holds_up_are_not_late() {
    let mut cluster = Cluster::start(3, &["--partitions", "6"]);
    let sql = format!(
        "{STREAM}; CREATE RULE r WITH (lateness = '1s', idle = '4s') AS SELECT ts, id FROM s;
         CREATE VIEW total AS SELECT count(*) AS n FROM r"
    );
    cluster.nodes[0].client.sql(&sql).unwrap();
    // The rule stays where it is, and only some of its sources lose their partitions.
    let host = cluster.nodes[0].client.rule("r").unwrap().node.unwrap();
    let host = cluster.place_of(&host);
    cluster.nodes.swap(0, host);
    let [host, other, doomed] = &mut cluster.nodes[..] else { panic!("there are three") };
    let send = |source: u64, second: u64| {
        let (id, end) = (format!("host {source}"), Some(second + 1));
        let range = Delivery::Source(SourceRange { id, offset: second, end, ..Default::default() });
        let body = event(second as i64, "a", 0);
        eventually("the event is taken", || host.client.ingest("s", body.as_bytes(), &range).ok());
    };
    (0..12).for_each(|source| send(source, 0));
    std::thread::scope(|scope| {
        for source in 0..12 {
            scope.spawn(move || {
                for second in 1..100 {
                    send(source, second);
                    std::thread::sleep(Duration::from_millis(150));
                }
            });
        }
        let events = || host.client.rule("r").unwrap().events;
        eventually("all are sending", || (events() > 60).then_some(()));
        doomed.process.kill();
    });
    let read = |events| other.client.rule("r").ok().filter(|it| it.events == events);
    assert_eq!(eventually("every event is read", || read(1_200)).late, 0);

    // Any node tells of a late event, and only to those who ask about its time.
    host.client.ingest("s", event(-600, "a", 0).as_bytes(), &Delivery::AtLeastOnce).unwrap();
    eventually("it is read", || read(1_201));
    for node in [&*host, &*other] {
        let warnings = |from| node.client.query_bytes("total", &[("from", from)]).unwrap().1;
        assert!(warnings("2026-02-25T06:00:00Z")[0].starts_with("rule r dropped late events"));
        assert_eq!(warnings("2026-02-25T06:10:00Z"), [""; 0]);
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn the_metros_fare_is_set_through_one_node_and_holds_on_three() {
    change_the_metros_fare(&Cluster::start(3, &["--partitions", "6"]).nodes);
}

#[test]
#[ignore = "needs the cluster's services"]
fn a_timer_ticks_once_each_second_through_the_death_of_its_node() {
    let mut cluster = Cluster::start(3, &["--partitions", "6"]);
    cluster.nodes[0].client.sql("CREATE RULE r AS SELECT ts FROM timer('* * * * * *')").unwrap();
    let host = cluster.place_of(&cluster.nodes[0].client.rule("r").unwrap().node.unwrap());
    let mut doomed = cluster.nodes.remove(host);
    let mut subscription = cluster.nodes[0].client.subscribe("r", &RowsFrom::Start).unwrap();
    let mut rows = take(&mut subscription, 2);
    doomed.process.kill();
    // These reach past the six seconds in which the node is missed.
    rows.extend(take(&mut subscription, 10));
    let seconds = Vec::from_iter(rows.iter().map(|row| {
        let row: Value = serde_json::from_str(&row.json).unwrap();
        row["ts"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    }));
    assert_eq!(seconds, Vec::from_iter(seconds[0]..seconds[0] + 12));
}

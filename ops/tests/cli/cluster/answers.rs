//! A cluster answers as one node would.

use cougar_api::ClientError;
use cougar_engine::{Delivery, SourceRange, ViewReport};
use serde_json::{Value, json};

use super::rig::{Cluster, new_name};
use crate::support::{Node, SCHEMA, cougar, eventually, finish, line};

const VISITS: &str = "
    CREATE STREAM visits (ts TIMESTAMP, site TEXT, user TEXT, ms BIGINT) WITH (format = 'json', time = 'ts');
    CREATE VIEW v WITH (bucket = '1h') AS SELECT site, user, count(*) AS n, sum(ms) AS ms,
        count(DISTINCT ms) AS times, approx_count_distinct(ms) AS about, topk(ms % 7, 3) AS top,
        approx_quantile(ms, 0.9) AS slow
    FROM visits GROUP BY site, user";

const QUERIES: [&str; 11] = [
    "",
    "by=site",
    "by=user,site&order=-ms&limit=25",
    "by=site,user&having=n>2&select=n,top",
    "by=length(user) AS size&step=1d&tz=America/New_York",
    "by=upper(user) AS name,site&where=site IN ('s1', 's3')&select=ms",
    "step=1h&fill=true&from=2023-11-14&to=2023-11-16&by=site&select=n",
    "step=1d&window=3d&select=times,about,slow",
    "step=1w&by=user&order=-n&limit=3",
    "where=site='none'",
    "read=committed&by=site",
];

fn visits(rng: &mut fastrand::Rng, lines: usize) -> String {
    let visit = |_| {
        let (ts, ms) = (1_700_000_000 + rng.u32(..864_000), rng.u32(..900));
        let (site, user) = (rng.u8(..5), rng.u32(..3_000));
        format!("{{\"ts\":{ts},\"site\":\"s{site}\",\"user\":\"u{user}\",\"ms\":{ms}}}\n")
    };
    (0..lines).map(visit).collect()
}

fn source(id: &str, offset: u64) -> Delivery {
    Delivery::Source(SourceRange { id: id.into(), offset, ..SourceRange::default() })
}

#[test]
#[ignore = "needs the cluster's services"]
fn every_node_gives_the_answers_of_a_single_one() {
    // So little memory that queries work in several slices, and their parts go through files.
    let cluster = Cluster::start(3, &["--partitions", "6", "--memory", "24MiB"]);
    let (single, mut rng) = (Node::start(&[]), fastrand::Rng::with_seed(1));
    single.client.sql(VISITS).unwrap();
    cluster.nodes[0].client.sql(VISITS).unwrap();
    for node in cluster.nodes.iter().cycle().take(24) {
        let body = visits(&mut rng, 800) + "not JSON\n";
        assert_eq!(node.ingest("visits", &body), single.ingest("visits", &body));
    }
    single.client.checkpoint().unwrap();
    cluster.nodes[1].client.checkpoint().unwrap();
    for (query, node) in QUERIES.iter().zip(cluster.nodes.iter().cycle()) {
        let pairs = Vec::from_iter(query.split('&').filter_map(|pair| pair.split_once('=')));
        let ask = |node: &Node| node.client.query::<Value>("v", &pairs).unwrap();
        assert!(ask(node) == ask(&single), "{query}");
    }
    let client = &cluster.nodes[2].client;
    // Each partition has segments of its own, so sizes differ.
    let (whole, parts) = (&single.client.views().unwrap()[0], &client.views().unwrap()[0]);
    assert!(parts.stored_bytes > 0 && parts.stored_rows > 18_000, "{parts:?}");
    let ViewReport { stored_bytes, stored_rows, memory_bytes, .. } = *whole;
    assert_eq!(*whole, ViewReport { stored_bytes, stored_rows, memory_bytes, ..parts.clone() });
    assert_eq!(client.stream("visits").unwrap().accepted, 24 * 800);
    assert_eq!(client.rejects("visits").unwrap().len(), 24);
    assert_eq!(client.query::<Value>("w", &[]), single.client.query("w", &[]));

    let status = cluster.nodes[2].run(&["status"]).ok();
    assert!(status.contains("nodes: 3, 6 of 6 partitions served"), "{status}");
    assert!(client.metrics().unwrap().contains("cougar_cluster_partitions{state=\"serving\"} 6"));
    let partition = format!("{}?partition=5", cluster.store);
    finish(&mut cougar(&["store", "verify", &partition])).ok();
}

#[test]
#[ignore = "needs the cluster's services"]
fn repeats_positions_and_large_bodies_work_through_any_node() {
    let mut cluster = Cluster::start(2, &["--partitions", "2"]);
    let [first, second] = [0, 1].map(|node| cluster.nodes[node].client.clone());
    first.sql(SCHEMA).unwrap();
    let mut live = second.live("totals", &[]).unwrap();
    // Several Kafka records, even as columns.
    let long_key = |_| line(&String::from_iter((0..4_000).map(|_| fastrand::alphanumeric())), 1);
    let body: String = (0..750).map(long_key).collect();
    let (body, end) = (body.as_bytes(), body.len() as u64);
    for delivery in [source("web", 0), Delivery::IdempotencyKey("batch".into())] {
        assert_eq!(first.ingest("s", body, &delivery).unwrap().accepted, 750);
        assert!(second.ingest("s", body, &delivery).unwrap().duplicate);
    }
    for client in [&first, &second] {
        let refusal = client.ingest("s", b"{}\n", &source("web", end + 1));
        assert!(matches!(refusal, Err(ClientError::WrongOffset { offset, .. }) if offset == end));
        assert_eq!(client.sources("s").unwrap()[0].offset, end);
    }
    assert!(live.any(|answer| answer.unwrap().contains("\"n\":1500")));
    second.forget_source("s", "web").unwrap();
    assert_eq!(first.sources("s").unwrap(), []);

    // A new view reads the large records back.
    second.sql("CREATE VIEW later AS SELECT sum(length(k)) AS bytes FROM s").unwrap();
    assert_eq!(cluster.nodes[0].rows("later", &[]), json!([{"bytes": 1_500 * 4_000}]));

    // Under a new name, with a new topic, the cluster has only its checkpoints.
    first.checkpoint().unwrap();
    cluster.nodes.clear();
    cluster.name = new_name();
    cluster.add();
    let node = &cluster.nodes[0];
    assert_eq!(node.rows("totals", &[]), json!([{"n": 1_500, "v": 1_500}]));

    // It no longer has the events for a measure that is added now, and says so with NULL.
    let more = "CREATE OR REPLACE VIEW totals AS
        SELECT k, count(*) AS n, sum(v) AS v, max(v) AS most FROM s GROUP BY k";
    node.client.sql(more).unwrap();
    node.ingest("s", "{\"ts\": 1700009000, \"k\": \"new\", \"v\": 9}");
    let most = |from| node.rows("totals", &[("select", "most"), ("from", from)]);
    assert_eq!((most(""), most("1700005000")), (json!([{"most": null}]), json!([{"most": 9}])));
    eventually("it is saved", || node.client.checkpoint().ok());
}

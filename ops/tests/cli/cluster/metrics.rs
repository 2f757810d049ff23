//! What Prometheus sees of a cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use cougar_engine::Delivery;

use super::rig::Cluster;
use crate::prometheus::{Prometheus, TIMINGS, await_expiry};
use crate::support::{Node, SCHEMA, eventually, line};

const LINES: &str = r#"cougar_lines_total{stream="s",outcome="accepted"}"#;
const AGE: &str = "cougar_cluster_report_age_seconds";

/// Scrapes a node, and fails if one of its counters has fallen or gone.
#[derive(Default)]
struct Scraper(BTreeMap<String, f64>);

impl Scraper {
    #[track_caller]
    fn until(&mut self, node: &Node, what: &str, holds: impl Fn(&BTreeMap<String, f64>) -> bool) {
        eventually(what, || {
            std::thread::sleep(Duration::from_millis(50));
            let page = node.metrics();
            for (series, before) in self.0.iter().filter(|(name, _)| name.contains("_total")) {
                let now = page.get(series);
                assert!(now.is_some_and(|now| now >= before), "{series}: {before}, then {now:?}");
            }
            self.0 = page;
            holds(&self.0).then_some(())
        });
    }
}

#[test]
#[ignore = "needs the cluster's services"]
fn no_counter_falls_while_partitions_move_and_no_scrape_waits_for_a_silent_node() {
    let mut cluster = Cluster::start(1, &["--partitions", "4", "--checkpoint-every", "1h"]);
    let rules = (0..4).map(|it| format!("; CREATE RULE r{it} AS SELECT k FROM s"));
    cluster.nodes[0].client.sql(&format!("{SCHEMA}{}", String::from_iter(rules))).unwrap();
    let send = |node: &Node, keys: std::ops::Range<u32>| {
        for key in keys.map(|key| Delivery::IdempotencyKey(key.to_string())) {
            eventually("it is taken", || {
                node.client.ingest("s", line("a", 1).as_bytes(), &key).ok()
            });
        }
    };
    let has_lines = |lines| {
        move |page: &BTreeMap<String, f64>| {
            let seen = page.iter().filter(|(name, _)| name.starts_with("cougar_rule_events_total"));
            page.get(LINES) == Some(&lines) && seen.map(|(_, it)| it).sum::<f64>() == 4.0 * lines
        }
    };
    let mut scraper = Scraper::default();
    send(&cluster.nodes[0], 0..20);
    scraper.until(&cluster.nodes[0], "the lines are counted", has_lines(20.0));

    // The first node gives up two partitions, and no checkpoint has what they take next.
    cluster.add();
    cluster.settle(2);
    let node = &cluster.nodes[0];
    send(node, 20..40);
    scraper.until(node, "both nodes' lines are counted", has_lines(40.0));
    cluster.nodes[1].process.signal("STOP");
    scraper.until(node, "a scrape gives earlier figures", |page| page[AGE] >= 2.0);
    let own = |page: &BTreeMap<String, f64>| {
        page.keys().filter(|name| name.starts_with("cougar_partition_lag_records")).count()
    };
    scraper.until(node, "the partitions are back", |page| own(page) == 4 && page[AGE] < 2.0);
    send(node, 40..50);
    scraper.until(node, "the counters go on", has_lines(50.0));
}

#[test]
#[ignore = "needs the cluster's services"]
fn one_hot_partition_shows_in_the_logs_ratio() {
    let cluster = Cluster::start(1, &["--partitions", "4", "--checkpoint-every", "1h"]);
    let node = &cluster.nodes[0];
    node.client.sql(SCHEMA).unwrap();
    node.client.checkpoint().unwrap();
    node.ingest("s", &line("a", 1).repeat(1_000));
    let page = node.metrics();
    let overall = page["cougar_log_replay_bytes"] / page["cougar_log_limit_bytes"];
    assert!((page["cougar_log_unsaved_ratio"] / overall - 4.0).abs() < 0.01, "{page:?}");
}

#[test]
#[ignore = "needs the cluster's services, and Prometheus"]
fn rates_and_quantiles_of_views_are_right_across_a_failover() {
    let mut cluster = Cluster::start(3, &["--partitions", "6", "--checkpoint-every", "1h"]);
    cluster.nodes[0].client.sql(TIMINGS).unwrap();
    let mut prometheus = Prometheus::scraping(&cluster.nodes[..2]);
    prometheus.send_round(&cluster.nodes[2]);
    cluster.nodes[0].client.checkpoint().unwrap();
    // The node dies with totals that no checkpoint has, of events that are past their retention.
    prometheus.send_round(&cluster.nodes[2]);
    await_expiry(&cluster.nodes[0]);
    cluster.nodes.pop();
    cluster.settle(2);
    prometheus.send_round(&cluster.nodes[1]);
    prometheus.check();
}

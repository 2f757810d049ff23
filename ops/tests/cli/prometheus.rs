//! `/metrics/views`, as the real Prometheus scrapes it and computes with it.

use std::process::{Command, Stdio};
use std::time::Duration;

use cougar_engine::Delivery;
use serde_json::{Value, json};

use crate::support::{Files, Node, Process, eventually, free_address, http_get};

pub const TIMINGS: &str = "
    CREATE STREAM calls (route TEXT, ms DOUBLE) WITH (format = 'json');
    CREATE VIEW timings WITH (bucket = '1s', retention = '2s', export = true) AS
    SELECT route, count(*) AS calls, histogram(ms, 10, 100, 1000) AS ms FROM calls GROUP BY route";

/// Durations whose 70th percentile is halfway through the bucket from 10 to 100.
const ROUND: [u32; 10] = [5, 5, 5, 5, 10, 50, 50, 50, 100, 500];
const PERCENTILE_70: f64 = 55.0;
/// Those before the first scrape, which would move the percentile if a rate took them in.
const EARLIER: [u32; 10] = [5_000; 10];

const CALLS: &str = "cougar_timings_calls_total";

pub struct Prometheus {
    _process: Process,
    address: String,
    targets: Vec<String>,
    sent: usize,
    _files: Files,
}

impl Prometheus {
    /// Returns once it has a sample from each of these, which have `TIMINGS`.
    pub fn scraping(nodes: &[Node]) -> Self {
        let (files, address) = (Files::new(), free_address());
        let targets = Vec::from_iter(nodes.iter().map(|node| node.address.clone()));
        let config = json!({"scrape_configs": [{
            "job_name": "views", "scrape_interval": "250ms", "metrics_path": "/metrics/views",
            "static_configs": [{"targets": targets}],
        }]});
        let mut command = Command::new("prometheus");
        command.args(["--config.file", &files.write("config.yml", config.to_string())]);
        command.args([
            "--storage.tsdb.path",
            &files.path("data"),
            "--web.listen-address",
            &address,
        ]);
        command.arg("--log.level=error").stdout(Stdio::null());
        let _process = Process(command.spawn().expect("Debian's prometheus is installed"));
        let mut prometheus = Self { _process, address, targets, sent: 0, _files: files };
        // In one request, so that no scrape has only some of them.
        nodes[0].ingest("calls", &String::from_iter(EARLIER.map(call)));
        prometheus.await_more(EARLIER.len());
        prometheus
    }

    /// Sends `ROUND`, spread over any partitions, and waits until it is scraped.
    pub fn send_round(&mut self, node: &Node) {
        for (number, ms) in (self.sent..).zip(ROUND) {
            let key = Delivery::IdempotencyKey(number.to_string());
            eventually("it is taken", || {
                node.client.ingest("calls", call(ms).as_bytes(), &key).ok()
            });
        }
        self.await_more(ROUND.len());
    }

    /// Waits until each target has been scraped from now on, with all that was sent.
    pub fn await_more(&mut self, calls: usize) {
        self.sent += calls;
        let now = jiff::Timestamp::now().as_millisecond() as f64 / 1e3;
        let query = format!("{CALLS} == {} and timestamp({CALLS}) > {now}", self.sent);
        eventually(&query, || {
            std::thread::sleep(Duration::from_millis(100));
            self.ask(&query, "").filter(|series| series.len() == self.targets.len())
        });
    }

    /// Compares what Prometheus works out, from each target's first sample to its last, with what was sent.
    pub fn check(&self) {
        for target in &self.targets {
            let own = format!(r#"{{instance="{target}", route="/pay"}}"#);
            let samples = self.ask(&format!("{CALLS}{own}[1h]"), "").unwrap()[0]["values"].take();
            let times = Vec::from_iter(
                samples.as_array().unwrap().iter().map(|it| it[0].as_f64().unwrap()),
            );
            let (seconds, end) = (times[times.len() - 1] - times[0], times[times.len() - 1]);
            // A range that fits the samples leaves nothing to extrapolate.
            let range = format!("{own}[{:.0}ms]", seconds * 1e3 + 1.0);
            let rate = |suffix: &str| format!("rate(cougar_timings_{suffix}{range})");
            let mean = f64::from(ROUND.iter().sum::<u32>()) / ROUND.len() as f64;
            for (query, truth) in [
                (format!("resets({CALLS}{range})"), 0.0),
                (rate("calls_total"), (self.sent - EARLIER.len()) as f64 / seconds),
                (format!("histogram_quantile(0.7, {})", rate("ms_bucket")), PERCENTILE_70),
                (format!("{} / {}", rate("ms_sum"), rate("ms_count")), mean),
            ] {
                let series = self.ask(&query, &end.to_string()).unwrap();
                let found: f64 = series[0]["value"][1].as_str().unwrap().parse().unwrap();
                assert!(
                    (found - truth).abs() <= truth * 0.005,
                    "{query} is {found}, not {truth}: {samples}"
                );
            }
        }
    }

    /// The series at `time`, or now if that is empty. `None` until the server is ready.
    fn ask(&self, query: &str, time: &str) -> Option<Vec<Value>> {
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02X}")));
        let reply = http_get(&self.address, &format!("/api/v1/query?query={query}&time={time}"))?;
        serde_json::from_str::<Value>(&reply).unwrap()["data"]["result"].as_array().cloned()
    }
}

fn call(ms: u32) -> String {
    format!("{}\n", json!({"route": "/pay", "ms": ms}))
}

/// Waits until retention has taken all that was sent.
pub fn await_expiry(node: &Node) {
    eventually("the view is empty", || {
        std::thread::sleep(Duration::from_millis(100));
        (node.rows("timings", &[("by", "route")]) == json!([])).then_some(())
    });
}

#[test]
#[ignore = "needs Prometheus"]
fn rates_and_quantiles_are_right_across_retention_and_restarts() {
    let flags = ["--checkpoint-every", "1h"];
    let mut node = Node::start(&flags);
    node.client.sql(TIMINGS).unwrap();
    let mut prometheus = Prometheus::scraping(std::slice::from_ref(&node));
    prometheus.send_round(&node);
    await_expiry(&node);
    node.client.checkpoint().unwrap();
    prometheus.send_round(&node);

    // The replay meets events that are by then past their retention.
    await_expiry(&node);
    node.restart(&flags);
    prometheus.await_more(0);
    prometheus.send_round(&node);
    node.terminate();
    node.restart(&["--shards", "3"]);
    prometheus.send_round(&node);
    prometheus.check();
}

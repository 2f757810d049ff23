//! Alerts in the real Alertmanager.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::alerts::{await_delivered, schema_with};
use crate::endpoint::Endpoint;
use crate::support::{Files, Node, Process, eventually, free_address, http_get, line};

/// One that passes each alert and its end on to `pager`.
fn start(address: &str, files: &Files, pager: &Endpoint) -> Process {
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "1ms", "group_interval": "200ms"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url, "send_resolved": true}]}],
    });
    let mut command = Command::new("prometheus-alertmanager");
    command.args(["--config.file", &files.write("config.yml", config.to_string())]);
    command.args(["--storage.path", &files.path("data"), "--web.listen-address", address]);
    command.args(["--cluster.listen-address=", "--log.level=error"]).env_clear();
    command.env("PATH", std::env::var("PATH").unwrap()).stdout(Stdio::null());
    let process = Process(command.spawn().expect("Debian's prometheus-alertmanager is installed"));
    eventually("Alertmanager is ready", || http_get(address, "/-/ready"));
    process
}

#[track_caller]
fn await_active(address: &str, count: usize) -> Vec<Value> {
    eventually("Alertmanager has the alerts", || {
        let alerts: Vec<Value> =
            serde_json::from_str(&http_get(address, "/api/v2/alerts")?).unwrap();
        (alerts.len() == count).then_some(alerts)
    })
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_pages_for_an_alert_and_for_its_end() {
    let (node, files, address) = (Node::start(&[]), Files::new(), free_address());
    let pager = Endpoint::start(&[]);
    let mut alertmanager = start(&address, &files, &pager);
    // Alertmanager would refuse the second label's name, and drop its empty value.
    let alert = r#"CREATE ALERT high WITH (every = '100ms', notify = 'oncall', message = '{k} is at {level}') AS
        SELECT k, '' AS "5 xx", sum(v) AS level FROM totals GROUP BY k HAVING sum(v) > 0"#;
    let schema = schema_with("alertmanager", &format!("http://{address}"));
    node.client.sql(&format!("{schema}; {alert}")).unwrap();
    for (value, status) in [(3, "firing"), (-3, "resolved")] {
        node.ingest("s", &line("Évora", value));
        let page = pager.next();
        assert_eq!(page["status"], status);
        assert_eq!(
            page["commonLabels"],
            json!({"alertname": "high", "k": "Évora", "key_5_xx_empty": "true"})
        );
        assert_eq!(page["commonAnnotations"], json!({"summary": "Évora is at 3", "level": "3"}));
    }
    await_active(&address, 0);
    assert_eq!(await_delivered(&node, 2).failures, 0);

    // It forgets its alerts when it restarts, and is told them again.
    node.ingest("s", &line("before", 1));
    await_delivered(&node, 3);
    alertmanager.kill();
    node.ingest("s", &line("during", 1));
    eventually("a call fails", || {
        node.client.alerts().unwrap().receivers.remove(0).deliveries.error
    });
    let _alertmanager = start(&address, &files, &pager);
    await_active(&address, 2);

    let rule = "CREATE RULE r WITH (lateness = '0s', notify = 'oncall') AS SELECT k, v FROM s";
    node.client.sql(&format!("DROP ALERT high; {rule}")).unwrap();
    await_active(&address, 0);
    node.ingest("s", &line("row", 9));
    let row = await_active(&address, 1).remove(0);
    assert_eq!(row["labels"], json!({"alertname": "r", "k": "row"}));
    assert_eq!(row["annotations"], json!({"v": "9"}));
}

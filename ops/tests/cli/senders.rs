//! The senders that a fleet already runs: OpenTelemetry's SDK, rsyslog, and a tailer on each host.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Node, Process, eventually, finish, repository};

pub fn syslog_address(node: &Node, transport: &str) -> String {
    let log = node.log();
    let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.find(|it| it["transport"] == transport).unwrap()["address"].as_str().unwrap().into()
}

#[test]
fn a_tailer_labels_lines_with_their_host_and_pod() {
    let (node, folder) = (Node::start(&[]), TempDir::new().unwrap());
    let sql = "CREATE STREAM s (host TEXT FROM LABEL 'host', dc TEXT FROM LABEL 'dc',
            pod TEXT FROM LABEL 'pod') WITH (unwrap = 'cri', unmatched = 'keep');
        CREATE VIEW v AS SELECT host, dc, pod, count(*) AS n FROM s GROUP BY ALL";
    node.client.sql(sql).unwrap();
    for pod in ["a", "b"] {
        let container = folder.path().join(format!("pods/shop_{pod}_1/app"));
        fs::create_dir_all(&container).unwrap();
        fs::write(container.join("0.log"), "2026-03-01T00:00:00Z stdout F up\n").unwrap();
    }
    let tail = ["tail", "--stream", "s", "--once", "--source", "n1", "--label", "dc=a&b=é"];
    for _ in 0..2 {
        finish(node.command(&tail).arg(folder.path().join("**"))).ok();
    }
    let row = |pod| json!({"host": "n1", "dc": "a&b=é", "pod": pod, "n": 1});
    assert_eq!(node.rows("v", &[("by", "host,dc,pod")]), json!([row("a"), row("b")]));
    node.run(&["tail", "--stream", "s", "--label", "dc", "-"]).failed_with(2, "NAME=VALUE");
}

#[test]
#[ignore = "needs Python"]
fn opentelemetrys_sdk_exports_its_logs() {
    let node = Node::start(&[]);
    let sql = "CREATE STREAM app (ts TIMESTAMP FROM LABEL 'time', service TEXT FROM LABEL 'service.name',
            level TEXT FROM LABEL 'severity', ms DOUBLE FROM LABEL 'duration_ms', message TEXT FROM LINE)
        WITH (time = 'ts', unmatched = 'keep');
        CREATE VIEW v AS SELECT service, level, message, count(*) AS n, sum(ms) AS ms FROM app GROUP BY ALL";
    node.client.sql(sql).unwrap();
    // A first run fetches the SDK, which may take longer than `finish` waits.
    let mut command = Command::new(repository().join("ops/tests/clients/run"));
    let run = command.args(["otlp", &node.address]).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    assert_eq!(
        node.rows("v", &[("by", "service,level,message")]),
        json!([{"service": "cart", "level": "WARN", "message": "no stock\nfor é", "n": 1_000, "ms": 249_750.0}])
    );
}

#[test]
#[ignore = "needs rsyslog"]
fn rsyslog_forwards_in_each_framing() {
    let node = Node::start(&["--syslog", "tcp://127.0.0.1:0=s", "--syslog", "udp://127.0.0.1:0=s"]);
    let sql = "CREATE STREAM s WITH (format = 'syslog');
        CREATE VIEW v AS SELECT app, severity, count(*) AS n, count(DISTINCT message) AS kinds FROM s GROUP BY ALL";
    node.client.sql(sql).unwrap();
    let temporary = TempDir::new().unwrap();
    let folder = temporary.path().display();
    let lines = String::from_iter((0..100).map(|number| format!("job {number} of é\n")));
    fs::write(format!("{folder}/app.log"), lines).unwrap();
    let mut config = format!(
        r#"global(workDirectory="{folder}") module(load="imfile")
           input(type="imfile" file="{folder}/app.log" tag="shop:" severity="warning")
        "#
    );
    for (transport, more) in [
        ("Udp", ""),
        ("Tcp", ""),
        ("Tcp", r#"TCP_Framing="octet-counted" template="RSYSLOG_ForwardFormat""#),
    ] {
        let address = syslog_address(&node, transport);
        let (host, port) = address.split_once(':').unwrap();
        config += &format!(
            "if $programname == 'shop' then action(type=\"omfwd\" target=\"{host}\" port=\"{port}\" \
             protocol=\"{}\" {more})\n",
            transport.to_lowercase()
        );
    }
    fs::write(format!("{folder}/rsyslog.conf"), config).unwrap();
    let mut rsyslog = Command::new("/usr/sbin/rsyslogd");
    rsyslog.args(["-n", "-i", "NONE", "-f", &format!("{folder}/rsyslog.conf")]).env("TZ", "UTC");
    let _rsyslog = Process::spawn(&mut rsyslog);
    let all = json!([{"app": "shop", "severity": "warning", "n": 300, "kinds": 100}]);
    eventually("every message counts", || {
        (node.rows("v", &[("by", "app,severity")]) == all).then_some(())
    });
}

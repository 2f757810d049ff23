//! The files for systemd, Docker, Prometheus and Grafana name only what the binary really has.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::support::{Files, Node, SCHEMA, cougar, eventually, finish, line, repository};

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The names in `text` that start with `prefix`.
fn names<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let names: BTreeSet<_> = words.filter(|it| it.starts_with(prefix) && *it != prefix).collect();
    assert!(!names.is_empty(), "nothing starts with {prefix} in:\n{text}");
    names
}

fn metrics() -> String {
    let node = Node::start(&[]);
    node.run(&["sql", SCHEMA]).ok();
    // No event comes, so the webhook is never called.
    let webhook = format!("http://{}/healthz", node.address);
    let rule = format!("CREATE RULE r WITH (webhook = '{webhook}') AS SELECT ts, k FROM s");
    node.run(&["sql", &rule]).ok();
    let receiver = format!("CREATE RECEIVER oncall WITH (type = 'webhook', url = '{webhook}')");
    node.run(&["sql", &format!("{receiver}; CREATE ALERT a AS SELECT k FROM totals")]).ok();
    node.client.metrics().unwrap()
}

#[test]
fn alerts_and_panels_use_real_metrics_and_labels() {
    let (page, source) = (metrics(), read("api/src/routes/metrics.rs"));
    let series = page.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
    for file in ["ops/monitoring/alerts.yml", "ops/monitoring/grafana.json", "docs/operations.md"] {
        let text = read(file);
        let mut unknown = &names(&text, "cougar_") - &names(&series, "cougar_");
        // A node without Kafka leaves these out.
        unknown.retain(|name| {
            let name = name.trim_start_matches("cougar_");
            let needs_kafka = name.starts_with("cluster_") || name.starts_with("topic_");
            !(needs_kafka && source.contains(&format!("\"{name}\"")))
        });
        assert!(unknown.is_empty(), "{file} has {unknown:?}");
    }
    for selector in [
        r#"cougar_lines_total{stream="s",outcome="accepted"}"#,
        r#"cougar_lines_total{stream="s",outcome="rejected"}"#,
        r#"cougar_lines_total{stream="s",outcome="skipped"}"#,
        "cougar_source_lag_bytes{stream=",
        "cougar_memory_bytes{use=",
        "cougar_rule_stopped{rule=",
        "cougar_webhook_pending{rule=",
        "cougar_webhook_dropped_total{rule=",
        "cougar_alert_error{alert=",
        "cougar_receiver_pending{receiver=",
        "cougar_receiver_dropped_total{receiver=",
        "cougar_shard_events_total{shard=",
    ] {
        assert!(series.contains(selector), "{selector} is not in:\n{series}");
    }
}

#[test]
fn every_alert_has_a_test_and_a_remedy() {
    let (rules, manual) = (read("ops/monitoring/alerts.yml"), read("docs/operations.md"));
    let tests = read("ops/monitoring/alerts.test.yml");
    assert_eq!(names(&rules, "Cougar"), names(&tests, "Cougar"));
    assert_eq!(names(&rules, "Cougar"), names(&manual, "Cougar"));
}

#[test]
#[ignore = "needs promtool"]
fn prometheus_accepts_the_alerts_the_panels_and_the_metrics() {
    let folder = tempfile::tempdir().unwrap();
    let promtool = |args: &[&str]| {
        let mut promtool = Command::new("promtool");
        promtool.args(args).current_dir(repository().join("ops/monitoring"));
        promtool
    };
    finish(&mut promtool(&["test", "rules", "alerts.test.yml"])).ok();

    let page = folder.path().join("metrics");
    fs::write(&page, metrics()).unwrap();
    finish(promtool(&["check", "metrics"]).stdin(fs::File::open(page).unwrap())).ok();

    let dashboard = read("ops/monitoring/grafana.json");
    let dashboard = dashboard.replace("$__rate_interval", "1m").replace("$__range", "6h");
    let dashboard: serde_json::Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.flat_map(|panel| panel["targets"].as_array().unwrap()).enumerate();
    let rules =
        queries.map(|(n, it)| serde_json::json!({"record": format!("q{n}"), "expr": it["expr"]}));
    let rules = serde_json::json!({"groups": [{"name": "panels", "rules": Vec::from_iter(rules)}]});
    let file = folder.path().join("panels.yml");
    fs::write(&file, rules.to_string()).unwrap();
    finish(promtool(&["check", "rules"]).arg(file)).ok();
}

#[test]
fn units_and_images_set_only_variables_that_are_read() {
    for (command, files) in [
        (
            "serve",
            &[
                "systemd/cougar.service",
                "systemd/node.env",
                "docker/Dockerfile",
                "docker/compose.yaml",
            ][..],
        ),
        ("tail", &["systemd/nginx.env"]),
    ] {
        let help = finish(&mut cougar(&[command, "--help"])).ok();
        for text in files.iter().map(|file| read(&format!("ops/{file}"))) {
            for variable in names(&text, "COUGAR_") {
                let flag = variable.replace("COUGAR", "-").replace('_', "-").to_lowercase();
                assert!(help.split_whitespace().any(|it| it == flag), "{command} has no {flag}");
            }
        }
    }
}

#[test]
fn a_node_starts_on_the_packaged_definitions() {
    let file = repository().join("ops/systemd/definitions.sql");
    assert!(Node::start(&["--sql", file.to_str().unwrap()]).terminate().success());
}

#[test]
fn the_units_reload_command_makes_the_node_read_its_files() {
    let (unit, files) = (read("ops/systemd/cougar.service"), Files::new());
    let node = Node::start(&["--token-file", &files.write("tokens", "admin old")]);
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecReload=")).unwrap();
    let command = command.replace("${MAINPID}", &node.process.0.id().to_string());
    files.write("tokens", "admin new");
    assert_eq!(node.reload_by(|| drop(finish(Command::new("sh").args(["-c", &command])).ok())), "");
    node.run(&["status", "--token-file", &files.path("tokens")]).ok();
}

#[test]
fn a_webhook_trusts_a_private_certificate_only_when_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) =
        (file("crt", made.cert.pem()), file("key", made.signing_key.serialize_pem()));
    let definitions = file("sql", "CREATE STREAM calls (id TEXT) WITH (format = 'json')".into());
    let receiver =
        Node::start(&["--tls-cert", &certificate, "--tls-key", &key, "--sql", &definitions]);

    let mut node = Node::start(&[]);
    let options =
        format!("lateness = '0s', webhook = 'https://{}/v1/ingest/calls'", receiver.address);
    node.client
        .sql(&format!("{SCHEMA}; CREATE RULE r WITH ({options}) AS SELECT k FROM s"))
        .unwrap();
    node.ingest("s", &line("a", 1));
    let webhook = |node: &Node| node.client.status().unwrap().rules.remove(0).webhook;
    let error = eventually("the call fails", || webhook(&node)?.error);
    assert!(error.contains("UnknownIssuer"), "{error}");

    let saved_on_windows = format!("\u{feff}{}", made.cert.pem()).replace('\n', "\r\n");
    node.restart(&["--webhook-ca-file", &file("ca", saved_on_windows)]);
    eventually("the row is delivered", || webhook(&node).filter(|it| it.delivered == 1));

    let mut serve = cougar(&["serve", "--listen", "127.0.0.1:0", "--webhook-ca-file", &key]);
    finish(serve.arg("--data").arg(folder.path())).failed_with(1, "holds no certificate");
}

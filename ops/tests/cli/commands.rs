//! `sql`, `query` and `status`, against a node.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use cougar_engine::{Delivery, SourceRange};
use serde_json::Value;

use crate::support::{Node, Process, SCHEMA, finish, line};

fn node() -> Node {
    let node = Node::start(&[]);
    assert_eq!(node.run(&["sql", SCHEMA]).ok(), "created stream s\ncreated view totals\n");
    node
}

#[test]
fn sql_reads_a_file_or_standard_input_and_points_at_mistakes() {
    let node = node();
    let file = node.data().with_file_name("more.sql");
    std::fs::write(&file, "\u{feff}CREATE VIEW c AS\r\nSELECT count(*) AS n FROM s;\r\n").unwrap();
    assert_eq!(node.run(&["sql", "-f", file.to_str().unwrap()]).ok(), "created view c\n");
    std::fs::write(&file, "DROP VIEW c").unwrap();
    let piped = finish(node.command(&["sql", "-f", "-"]).stdin(std::fs::File::open(file).unwrap()));
    assert_eq!(piped.ok(), "dropped view c\n");
    node.run(&["sql", "CREATE VIEW d AS SELECT sum(w) AS n FROM s"]).failed_with(3, "^");
    node.run(&["sql", "-f", "missing.sql"]).failed_with(1, "missing.sql");
    node.run(&["sql", "site.sql"]).failed_with(1, "-f site.sql");
    assert_eq!(node.run(&["sql", "-- a = b\nDROP VIEW totals"]).ok(), "dropped view totals\n");
}

#[test]
#[cfg(target_os = "linux")]
fn sql_prints_losses_and_asks_first_on_a_terminal() {
    use std::io::Write;

    let node = node();
    let loss = "loss: dropping view totals deletes all of its history\n";
    let planned = node.run(&["sql", "--dry-run", "DROP VIEW totals"]).ok();
    assert_eq!(planned, format!("dropped view totals\n{loss}"));
    let typing = |answer: &str, words: &[&str]| {
        // A pseudo-terminal echoes, so the command reads what is written here.
        let mut terminal =
            std::fs::File::options().read(true).write(true).open("/dev/ptmx").unwrap();
        terminal.write_all(answer.as_bytes()).unwrap();
        finish(node.command(words).stdin(terminal))
    };
    typing("\n", &["sql", "DROP VIEW totals"]).failed_with(1, loss);
    assert_eq!(typing("y\n", &["sql", "DROP VIEW totals"]).ok(), "dropped view totals\n");
    assert!(typing("n\n", &["sql", SCHEMA]).ok().ends_with("created view totals\n"));
    let unasked = typing("n\n", &["sql", "--yes", "DROP VIEW totals"]);
    assert_eq!((&*unasked.stdout, &*unasked.stderr), ("dropped view totals\n", loss));
}

#[test]
fn fill_is_a_switch_or_takes_a_value() {
    let node = node();
    let range = ["--from", "2024-03-01", "--to", "2024-03-02", "--step", "1d", "--select", "n"];
    let query = |words: &[&str]| node.run(&[&["query"], words, &range].concat()).ok();
    for words in [&["--fill", "totals"][..], &["totals", "--fill", "true"]] {
        assert_eq!(query(words), "time\tn\n2024-03-01T00:00:00Z\t0\n");
    }
    assert_eq!(query(&["totals", "--fill", "false"]), "");
}

#[test]
fn query_prints_each_format_and_defuses_control_characters() {
    let node = node();
    let lines = [line("a", i64::MAX), line("a", i64::MAX), line("\x1b[2J\tb", -1)];
    node.ingest("s", &lines.concat());
    let query = |more: &[&str]| {
        node.run(
            &[&["query", "totals", "--from", "-36500d", "--by", "k", "--order", "-n"], more]
                .concat(),
        )
    };
    assert_eq!(query(&[]).ok(), "k\tn\tv\na\t2\t18446744073709551614\n\\u{1b}[2J\\tb\t1\t-1\n");
    assert_eq!(
        query(&["--format", "csv", "--limit", "1"]).ok(),
        "k,n,v\na,2,18446744073709551614\n"
    );
    let json: Value = serde_json::from_str(&query(&["--format", "json"]).ok()).unwrap();
    assert_eq!(json["rows"][1]["k"], "\x1b[2J\tb");
    let table = query(&["--format", "table"]).ok();
    assert!(table.contains("█  18,446,744,073,709,551,614") && !table.contains('\x1b'), "{table}");
    query(&["--step", "90s"]).failed_with(3, "step");
    node.run(&["query", "total"]).failed_with(3, "did you mean \"totals\"");
}

#[test]
fn a_warning_goes_to_standard_error_once_in_every_format() {
    let node = node();
    node.ingest("s", &line("a", 1));
    for format in ["table", "tsv", "csv", "json", "prometheus"] {
        let query = node.run(&["query", "totals", "--from", "-90s", "--format", format]);
        assert_eq!(query.stderr.matches("not a whole number").count(), 1, "{query:#?}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let node = node();
    node.ingest("s", &line("a", 1));
    for args in [&["query", "totals"][..], &["query", "totals", "--format=csv"], &["status"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(Process::spawn(node.command(args).stdout(writer)).wait().success(), "{args:?}");
    }
}

#[test]
fn a_live_query_prints_each_new_answer() {
    let mut node = node();
    node.ingest("s", &line("a", 1));
    let mut command = node.command(&["query", "totals", "--live", "--select", "v"]);
    let mut live = Process::spawn(command.stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut printed = BufReader::new(live.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(printed.nth(1).unwrap(), "1");
    node.ingest("s", &line("a", 4));
    assert_eq!(printed.nth(1).unwrap(), "5");
    assert!(node.terminate().success());
    assert_eq!(live.wait().code(), Some(4));
}

#[test]
fn status_shows_the_ledger_and_each_sources_lag() {
    let node = node();
    let body = line("a", 1).repeat(1000) + "bad\n";
    let size = Some(body.len() as u64 + 2048);
    let note = Some(r#"{"path":"/logs/a.log"}"#.into());
    let source =
        Delivery::Source(SourceRange { id: "web-1".into(), size, note, ..SourceRange::default() });
    node.client.ingest("s", body.as_bytes(), &source).unwrap();
    let status = node.run(&["status"]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "s 1,000 1 0 1 2.0 KiB",
        "s web-1 32,004 2.0 KiB",
        "ago /logs/a.log",
        "of 1.0 GiB",
        "checkpoint",
    ] {
        assert!(status.contains(part), "no {part} in {status}");
    }
    let json: Value = serde_json::from_str(&node.run(&["status", "--json"]).ok()).unwrap();
    assert_eq!(json["streams"][0]["lag"], 2048);
}

#[test]
fn a_token_file_opens_a_guarded_node() {
    let folder = tempfile::TempDir::new().unwrap();
    let [tokens, token] =
        [("tokens", "# ours\r\ningest other\r\nread sesame\r\n"), ("token", "sesame\n")].map(
            |(name, text)| {
                std::fs::write(folder.path().join(name), text).unwrap();
                folder.path().join(name).to_str().unwrap().to_owned()
            },
        );
    let node = Node::start(&["--token-file", &tokens, "--log-level", "debug"]);
    node.run(&["status"]).failed_with(5, "--token-file");
    // In a container, the health check inherits the node's own variable.
    finish(node.command(&["status"]).env("COUGAR_TOKEN_FILE", &tokens)).ok();
    node.run(&["sql", SCHEMA, "--token-file", &tokens])
        .failed_with(1, "no token with the role admin");
    node.run(&["sql", SCHEMA, "--token-file", &token]).failed_with(5, "admin");
    assert!(node.run(&["status", "--token-file", &token]).ok().contains("No streams yet"));
    assert!(!node.log().contains("sesame"));
}

#[test]
fn nulled_values_and_empty_columns_are_reported_through_restarts() {
    let mut node = Node::start(&[]);
    let stream = "CREATE STREAM s (ms BIGINT, user TEXT FROM 'user.id', city TEXT) \
        WITH (on_bad_value = 'null')";
    node.client.sql(stream).unwrap();
    assert!(node.client.stream("s").unwrap().hints.is_empty());
    let line = br#"{"ms":"slow","user":{"id":7}}"#;
    for _ in 0..2 {
        node.client.ingest("s", line, &Delivery::IdempotencyKey("once".into())).unwrap();
    }
    assert_eq!(node.client.stream("s").unwrap().hints.len(), 3);
    node.client.checkpoint().unwrap();
    node.client.sql("ALTER STREAM s ADD COLUMN later TEXT").unwrap();
    node.ingest("s", "{\"ms\":3,\"city\":\"Porto\"}\n{\"ms\":true}\n");
    node.ingest("s", "{}");
    node.restart(&[]);

    let report = node.client.stream("s").unwrap();
    assert_eq!((report.accepted, report.nulled), (4, [("ms".into(), 2)].into()));
    let hints = [
        "column user has been NULL in every event so far; for a field inside an object, write \
         FROM '/user/id'",
        "column later has been NULL in every event so far; check that the lines have the field \
         \"later\"",
    ];
    assert_eq!(report.hints, hints);
    assert_eq!(node.metrics()[r#"cougar_nulled_total{stream="s",column="ms"}"#], 2.0);
    let shown = node.run(&["status"]).ok();
    assert!(shown.contains("s: values of ms that did not fit and became NULL: 2"), "{shown}");
    assert!(shown.contains(hints[0]), "{shown}");
}

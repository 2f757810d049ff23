//! `cougar tail`, `infer` and `watch`.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Node, Process, cougar, eventually, finish};

const SQL: &str = "CREATE STREAM s (id BIGINT) WITH (format = 'json');
    CREATE VIEW v AS SELECT count(*) AS lines, count(DISTINCT id) AS ids FROM s";

fn node() -> Node {
    let node = Node::start(&[]);
    node.client.sql(SQL).unwrap();
    node
}

fn lines(ids: Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

fn append(path: &Path, text: &str) {
    let mut file = File::options().append(true).create(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn tail(node: &Node, flags: &[&str], path: impl AsRef<Path>) -> Command {
    let mut command = node.command(&[&["tail", "--stream", "s"], flags].concat());
    command.arg(path.as_ref());
    command
}

#[track_caller]
fn await_accepted(node: &Node, stream: &str, lines: u64) {
    let accepted = || node.client.stream(stream).ok().map(|stream| stream.accepted);
    assert_eq!(
        eventually("the lines arrive", || accepted().filter(|count| *count >= lines)),
        lines
    );
}

#[track_caller]
fn assert_counted(node: &Node, lines: u64) {
    await_accepted(node, "s", lines);
    assert_eq!(node.rows("v", &[]), json!([{"lines": lines, "ids": lines}]));
}

#[test]
fn a_second_run_adds_only_what_is_new_even_after_a_kill() {
    let (mut node, folder) = (node(), TempDir::new().unwrap());
    let log = folder.path().join("app é.log");
    append(&log, &(lines(0..5) + "{\"id\":\"five\"}\n"));
    let first = finish(&mut tail(&node, &["--once"], &log));
    assert!(first.stderr.contains("app é.log:6: rejected: id:"), "{first:#?}");
    assert!(first.stderr.contains("5 accepted, 1 rejected"), "{first:#?}");
    first.ok();
    node.restart(&[]);
    append(&log, lines(5..9).trim_end());
    finish(&mut tail(&node, &["--once"], &log)).ok();
    append(&log, &format!(" and more\n{}", lines(9..10)));
    finish(&mut tail(&node, &["--once"], &log)).ok();
    assert_counted(&node, 10);
    assert_eq!(node.client.stream("s").unwrap().rejected, 2);
}

#[test]
fn an_idle_tailer_fills_a_node_that_lost_everything_and_a_stream_made_again() {
    let (mut node, folder) = (node(), TempDir::new().unwrap());
    append(&folder.path().join("app.log"), &lines(0..100));
    let _tail = Process::spawn(tail(&node, &[], folder.path()).stderr(Stdio::null()));
    assert_counted(&node, 100);
    node.process.kill();
    fs::remove_dir_all(node.data()).unwrap();
    node.restart(&[]);
    node.client.sql(SQL).unwrap();
    assert_counted(&node, 100);
    node.client.sql(&format!("DROP VIEW v; DROP STREAM s; {SQL}")).unwrap();
    assert_counted(&node, 100);
}

#[test]
fn more_files_than_descriptors() {
    let (node, folder) = (node(), TempDir::new().unwrap());
    (0..400).for_each(|id| append(&folder.path().join(format!("{id}.log")), &lines(id..id + 1)));
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 64 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_cougar")]);
    limited.args(["tail", "--once", "--stream", "s", "--url", node.client.url()]);
    finish(limited.arg(folder.path().join("*.log"))).ok();
    assert_counted(&node, 400);
}

#[test]
fn standard_input_counts_as_it_comes_and_through_a_restart() {
    let mut node = node();
    let mut tail =
        Process::spawn(tail(&node, &[], "-").stdin(Stdio::piped()).stderr(Stdio::null()));
    let mut input = tail.0.stdin.take().unwrap();
    input.write_all(lines(0..1).as_bytes()).unwrap();
    assert_counted(&node, 1);
    node.process.kill();
    input.write_all(lines(1..9).trim_end().as_bytes()).unwrap();
    drop(input);
    node.restart(&[]);
    assert!(tail.wait().success());
    assert_counted(&node, 9);
}

#[test]
fn failures_have_their_exit_codes() {
    let (node, folder) = (node(), TempDir::new().unwrap());
    let [good, missing] = ["good", "missing"].map(|name| folder.path().join(name));
    append(&good, &lines(0..3));
    finish(tail(&node, &["--once"], missing).arg(&good)).failed_with(1, "no file matches");
    assert_counted(&node, 3);
    finish(&mut tail(&node, &["--once"], folder.path().join("*.log"))).ok();
    finish(node.command(&["tail", "--stream", "ss"]).arg(&good)).failed_with(3, "no stream \"ss\"");

    let tokens = folder.path().join("tokens");
    append(&tokens, "ingest 0123456789abcdef0123\n");
    let guarded = Node::start(&["--token-file", tokens.to_str().unwrap()]);
    finish(&mut tail(&guarded, &[], &good)).failed_with(5, "token");
}

#[test]
fn what_infer_prints_for_an_archive_reads_that_archive() {
    let (node, folder) = (Node::start(&[]), TempDir::new().unwrap());
    let plain = folder.path().join("orders.csv.1");
    append(
        &plain,
        "when,shop,cents\n2025-03-01 09:00:00,quay,450\n2025-03-01 09:01:00,mill,12.5\n",
    );
    assert!(Command::new("gzip").arg(&plain).status().unwrap().success());
    let archive = format!("{}.gz", plain.display());
    node.client.sql(&finish(&mut cougar(&["infer", &archive])).ok()).unwrap();
    node.run(&["tail", "--once", "--stream", "orders", &archive]).ok();
    await_accepted(&node, "orders", 2);
    assert!(!node.client.views().unwrap().is_empty());
    finish(&mut cougar(&["infer", "-"])).failed_with(1, "empty");
}

#[test]
fn watch_waits_for_its_log_and_resumes_with_the_stored_definition() {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("app.log");
    let command = ["watch", log.to_str().unwrap()];
    let mut node = Node::start_command(&command);
    eventually("it waits", || node.log().contains("waiting for the log").then_some(()));
    assert!(node.log().contains("no file matches"));
    append(&log, &lines(0..20));
    await_accepted(&node, "app", 20);
    node.client.sql("ALTER STREAM app ADD COLUMN added TEXT").unwrap();
    assert!(node.terminate().success());

    append(&log, &lines(20..25));
    fs::rename(&log, folder.path().join("app.log.1")).unwrap();
    append(&log, &lines(25..30));
    node.restart_command(&command);
    await_accepted(&node, "app", 30);
    assert!(node.client.stream("app").unwrap().sql.contains("added"));
}

#[test]
fn watch_refuses_a_log_that_does_not_fit_the_stream_in_its_data_folder() {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("app.log");
    append(&log, &lines(0..20));
    let command = ["watch", log.to_str().unwrap()];
    let mut node = Node::start_command(&command);
    await_accepted(&node, "app", 20);
    assert!(node.terminate().success());
    for (line, cause) in
        [("some words\n", "line 1: "), ("{\"n\":1}\n", "none of the stream's fields")]
    {
        fs::write(&log, line.repeat(5)).unwrap();
        let ended =
            finish(cougar(&command).args(["--listen", "127.0.0.1:0", "--data"]).arg(node.data()));
        ended.failed_with(1, cause);
        assert!(ended.stderr.contains("--stream"), "{ended:?}");
    }
}

#[test]
fn watch_needs_no_token_of_its_own() {
    let folder = TempDir::new().unwrap();
    let [log, tokens] = ["app.log", "tokens"].map(|name| folder.path().join(name));
    let token = "0123456789abcdef0123";
    append(&log, &lines(0..3));
    append(&tokens, &format!("read {token}\n"));
    let [log, tokens] = [&log, &tokens].map(|path| path.to_str().unwrap());
    let mut node = Node::start_command(&["watch", log, "--token-file", tokens]);
    node.client = cougar_api::Client::new(&node.address, Some(token), None).unwrap();
    await_accepted(&node, "app", 3);
}

#[test]
fn junk_that_looks_like_another_kind_of_file_costs_one_line() {
    let (node, folder) = (node(), TempDir::new().unwrap());
    let log = folder.path().join("app.log");
    for (id, junk) in (0..).zip([&b""[..], b"\xff\xfeab", b"\x1f\x8b\x08", b"\x93\xe9t"]) {
        File::options().append(true).create(true).open(&log).unwrap().write_all(junk).unwrap();
        append(&log, &format!("\n{}", lines(id..id + 1)));
        finish(&mut tail(&node, &["--once"], &log)).ok();
    }
    assert_counted(&node, 4);
    assert_eq!(node.client.stream("s").unwrap().rejected, 3);
}

#[test]
fn watch_passes_on_what_infer_could_not_settle() {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("app.log");
    append(&log, "n=1\nn=2\n");
    let command = ["watch", log.to_str().unwrap()];
    let mut node = Node::start_command(&command);
    await_accepted(&node, "app", 2);
    assert!(node.log().contains("No time was found"));
    let hints = node.client.stream("app").unwrap().hints;
    assert!(hints.iter().any(|hint| hint.contains("No time was found")), "{hints:?}");
    node.restart_command(&command);
    assert_eq!(node.client.stream("app").unwrap().hints, hints);
}

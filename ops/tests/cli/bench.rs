//! `cougar bench`, at sizes that show only that it works.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Node, Process, cougar, eventually, finish};

fn bench(folder: &Path, arguments: &str) -> Command {
    let mut command = cougar(&["bench"]);
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

fn json_lines(folder: &Path, arguments: &str) -> Vec<Value> {
    let printed = finish(&mut bench(folder, &format!("{arguments} --json"))).ok();
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn is_empty(folder: &TempDir) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn a_run_starts_a_node_checks_it_and_leaves_only_its_plot() {
    let folder = TempDir::new().unwrap();
    let arguments = "--events 1500 --lap 500 --batch 100 --rate 5000 --views 3 --plot run.svg";
    let report = &json_lines(folder.path(), arguments)[0];
    assert_eq!((&report["events"], &report["views_checked"]), (&1500.into(), &3.into()));
    assert_eq!(report["acknowledgement"]["count"], 15);
    assert!(report["queries"]["count"].as_u64() >= Some(3), "{report}");
    assert!(report["freshness"]["count"].as_u64() >= Some(3), "{report}");
    assert_eq!(report["peak_memory_bytes"].is_u64(), cfg!(target_os = "linux"));

    let plot = folder.path().join("run.svg");
    assert!(fs::read_to_string(&plot).unwrap().contains("Latency by percentile"));
    fs::remove_file(plot).unwrap();
    assert!(is_empty(&folder));
}

#[test]
fn a_file_is_replayed_on_a_running_node_beside_its_own_names() {
    let (folder, node) = (TempDir::new().unwrap(), Node::start(&[]));
    let [lines, sql] = ["lines --events 300 --format csv", "sql --format csv"]
        .map(|arguments| finish(&mut bench(folder.path(), arguments)).ok());
    fs::write(folder.path().join("events.csv"), lines + "not,an,event\n").unwrap();
    fs::write(folder.path().join("events.sql"), &sql).unwrap();
    node.client.sql(&sql).unwrap();
    let before = (node.client.streams().unwrap(), node.client.views().unwrap());

    for definitions in ["", " --sql events.sql"] {
        let arguments = format!("events.csv --batch 100 --url {}{definitions}", node.address);
        let report = &json_lines(folder.path(), &arguments)[0];
        assert_eq!((&report["events"], &report["rejected"]), (&300.into(), &1.into()), "{report}");
        assert!(report["views_checked"].as_u64() >= Some(1), "{report}");
        assert_eq!((node.client.streams().unwrap(), node.client.views().unwrap()), before);
    }
}

#[test]
fn an_interrupted_run_cleans_up() {
    let (folder, node) = (TempDir::new().unwrap(), Node::start(&[]));
    let start = |target: &str| {
        let mut command =
            bench(folder.path(), &format!("--lap 100 --rate 100 --duration 50s{target}"));
        Process::spawn(command.stderr(Stdio::null()))
    };
    let runs = [start(""), start(&format!(" --url {}", node.address))];
    eventually("both runs have begun", || {
        (!is_empty(&folder) && node.client.streams().unwrap().len() == 2).then_some(())
    });
    for mut run in runs {
        run.signal("INT");
        assert_eq!(run.wait().code(), Some(1));
    }
    assert!(is_empty(&folder) && node.client.streams().unwrap().is_empty());
}

#[test]
fn mistakes_are_named() {
    let folder = TempDir::new().unwrap();
    for (arguments, code, cause) in [
        ("--hot 90", 1, "--hot must be from 0 to 1"),
        ("--query stpe=1h", 2, "step"),
        ("--events 1 -- --store mine", 1, "the harness sets the node's --store"),
        ("--events 1 -- --memory 1KiB", 1, "--memory must be at least"),
        ("missing.log", 1, "cannot read missing.log"),
        ("suite puma2", 1, "--hbase"),
        ("soak --kafka 127.0.0.1:1", 2, "--zookeeper"),
        ("soak --duration 0s", 1, "--duration must be more than zero"),
        ("soak -- --memory 1GiB", 1, "the harness sets the node's --memory"),
    ] {
        finish(&mut bench(folder.path(), arguments)).failed_with(code, cause);
    }
    assert!(is_empty(&folder));
}

fn assert_has_findings(folder: &Path, benchmark: &str, flags: &str) {
    let findings =
        json_lines(folder, &format!("suite {benchmark} --scale 0.0001 --rounds 1{flags}"));
    assert!(!findings.is_empty(), "{benchmark}");
    for finding in findings {
        assert!(
            finding["benchmark"] == benchmark && finding["result"]["value"].is_f64(),
            "{finding}"
        );
        let figures = finding["figures"].to_string();
        let has_baselines = figures.contains("a bare sync") && figures.contains("/healthz");
        assert_eq!(has_baselines, ["latency", "month"].contains(&benchmark), "{finding}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn every_benchmark_gives_its_findings() {
    let folder = TempDir::new().unwrap();
    let mut names = vec![
        "hot-key",
        "ten-views",
        "labels",
        "otlp",
        "shared-syncs",
        "latency",
        "month",
        "small-queries",
        "history",
        "stored-groups",
        "backfill",
        "delete",
        "memory",
        "idle",
        "rules",
        "window-length",
        "alerts",
    ];
    names.extend((std::thread::available_parallelism().unwrap().get() > 1).then_some("cores"));
    std::thread::scope(|scope| {
        for name in names {
            scope.spawn(|| assert_has_findings(folder.path(), name, ""));
        }
    });
    assert!(is_empty(&folder));
}

#[test]
#[ignore = "needs HBase"]
fn puma2_and_cougar_both_count_right_on_hbase() {
    let gateway = std::env::var("COUGAR_TEST_HBASE").expect("see `ops/services env`");
    assert_has_findings(TempDir::new().unwrap().path(), "puma2", &format!(" --hbase {gateway}"));
}

/// A few seconds of the soak. The budget leaves room for the code of a debug build.
pub fn short_soak(folder: &Path, flags: &str) -> Command {
    let arguments = "soak --duration 4s --kill-every 2s --rate 2000 --memory 512MiB --json";
    bench(folder, &format!("{arguments}{flags}"))
}

#[track_caller]
pub fn assert_soaked(printed: &str, nodes: u64) {
    let outcome: Value = serde_json::from_str(printed).unwrap();
    assert_eq!(outcome["nodes"], nodes);
    for figure in ["kills", "events", "small_queries", "large_queries", "statements", "rule_rows"] {
        assert!(outcome[figure].as_u64() > Some(0), "{figure}: {outcome}");
    }
    assert!(outcome["peak_memory_bytes"].as_u64() > Some(1 << 20), "{outcome}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_soak_ends_with_exact_totals_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    assert_soaked(&finish(&mut short_soak(folder.path(), "")).ok(), 1);
    assert!(is_empty(&folder));
}

#[test]
#[cfg(all(target_os = "linux", debug_assertions))]
fn a_soak_fails_on_a_budget_that_the_code_alone_outgrows() {
    let folder = TempDir::new().unwrap();
    let arguments = "soak --duration 200ms --rate 100 --memory 16MiB";
    finish(&mut bench(folder.path(), arguments)).failed_with(1, "1.5 times --memory is 24.0 MiB");
}

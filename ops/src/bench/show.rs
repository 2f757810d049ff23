//! Prints reports and findings.

use std::io::{self, Write};

use bytesize::ByteSize;
use cougar_bench::soak::Outcome;
use cougar_bench::suite::{Benchmark, Finding};
use cougar_bench::{Report, short};
use serde_json::json;

use crate::terminal::{Align, Table, thousands};

pub fn report(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let if_any = |count: u64| (count > 0).then(|| thousands(count));
    let seconds = |seconds: f64| format!("{seconds:.2} s");
    let unsent = report.latencies().map(|(_, latency)| latency.unsent).sum();
    let rows = [
        ("events a second", Some(short(report.events_per_second))),
        ("events a second asked for", report.rate.map(|rate| short(rate.into()))),
        ("events per CPU-second", report.events_per_cpu_second.map(short)),
        ("peak memory", report.peak_memory_bytes.map(|bytes| ByteSize(bytes).to_string())),
        ("events", Some(thousands(report.events))),
        ("lines rejected", if_any(report.rejected)),
        ("bytes sent", Some(ByteSize(report.body_bytes).to_string())),
        ("time sending", Some(seconds(report.sending_seconds))),
        ("checkpoints meanwhile", Some(thousands(report.checkpoints))),
        ("last checkpoint", Some(seconds(report.checkpoint_seconds))),
        ("the node's CPU time", report.cpu_seconds.map(seconds)),
        ("the generator's CPU time", report.generator_cpu_seconds.map(seconds)),
        ("requests refused and retried", if_any(report.refusals)),
        ("requests given up as overdue", if_any(unsent)),
    ];
    let mut figures = Table::new([("figure", Align::Left), ("value", Align::Right)]);
    for (name, value) in rows {
        value.into_iter().for_each(|value| figures.row([name, &value]));
    }
    figures.write(out)?;

    let columns = ["count", "p50", "p90", "p99", "p99.9", "max"].map(|name| (name, Align::Right));
    let mut latencies = Table::new([("latency, ms", Align::Left)].into_iter().chain(columns));
    for (name, it) in report.latencies() {
        let times =
            [it.p50_ms, it.p90_ms, it.p99_ms, it.p999_ms, it.max_ms].map(|ms| format!("{ms:.2}"));
        latencies.row([name.to_owned(), thousands(it.count)].into_iter().chain(times));
    }
    writeln!(out)?;
    latencies.write(out)?;
    match report.views_checked {
        0 => writeln!(out, "\nThe ledger's totals are right. No view counts every event for ever."),
        1 => writeln!(out, "\nThe totals are right in the ledger and in 1 view."),
        views => writeln!(out, "\nThe totals are right in the ledger and in {views} views."),
    }
}

pub fn soak(outcome: &Outcome, out: &mut impl Write) -> io::Result<()> {
    let Outcome { activity, .. } = outcome;
    let counts = [
        ("nodes", outcome.nodes as u64),
        ("kills", outcome.kills),
        ("events", activity.events),
        ("requests retried", activity.retries),
        ("bodies that had already counted", activity.duplicates),
        ("small queries", activity.small_queries),
        ("large queries", activity.large_queries),
        ("large queries refused as too large", activity.large_queries_refused),
        ("the slowest large query, in ms", activity.slowest_large_query_ms),
        ("statements", activity.statements),
        ("the rule's rows", activity.rule_rows),
    ];
    let mut figures = Table::new([("figure", Align::Left), ("value", Align::Right)]);
    counts.into_iter().for_each(|(name, count)| figures.row([name, &thousands(count)]));
    figures.row(["peak memory", &ByteSize(outcome.peak_memory_bytes).to_string()]);
    figures.row(["1.5 times --memory", &ByteSize(outcome.memory_limit_bytes).to_string()]);
    figures.write(out)?;
    writeln!(out, "\nThe totals are right in the ledgers, the views and the rule.")
}

pub fn findings(
    benchmark: Benchmark,
    findings: &[Finding],
    out: &mut impl Write,
) -> io::Result<()> {
    for Finding { result, target, met, figures } in findings {
        let verdict = if *met == Some(true) { "met" } else { "MISSED" };
        let verdict =
            target.map_or(String::new(), |target| format!("; target {target}: {verdict}"));
        writeln!(out, "{:13}  {}: {result}{verdict}", benchmark.name(), result.label)?;
        for figure in figures {
            writeln!(out, "{:15}  {:36}{figure}", "", figure.label)?;
        }
    }
    Ok(())
}

pub fn findings_as_json(
    benchmark: Benchmark,
    findings: &[Finding],
    out: &mut impl Write,
) -> io::Result<()> {
    findings.iter().try_for_each(|finding| {
        let mut line = json!(finding);
        line["benchmark"] = benchmark.name().into();
        writeln!(out, "{line}")
    })
}

//! `cougar bench`: its flags, progress and signals. The work is in `cougar-bench`.

mod show;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use clap::ValueEnum;
use cougar_api::Role;
use cougar_bench::suite::{self, Benchmark};
use cougar_bench::{Harness, Input, Load, Workload, soak};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::timeout;

use crate::connect::{ClientArgs, read_text};
use crate::serve::Signals;
use crate::terminal;

/// Signals this close together count as one.
const ECHO: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  cougar bench --view insights --plot insights.svg
  cougar bench --rate 500000 --duration 1m -- --memory 4GiB --shards 4
  cougar bench access.log --url https://logs.example:7878 --token-file admin.token
  cougar bench suite hot-key latency
  cougar bench soak --duration 1m";

/// Measure a node under load
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// Replay this file, which may be gzipped, in place of generated events
    #[arg(conflicts_with_all = ["format", "view", "views", "keys", "skew", "hot", "users"])]
    #[arg(conflicts_with_all = ["lateness", "lap", "span", "seed"])]
    file: Option<PathBuf>,

    /// The stream and views for the file [default: inferred]
    #[arg(long, value_name = "FILE", requires = "file")]
    sql: Option<PathBuf>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Also draw the run as an SVG picture
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    #[command(flatten)]
    workload: Workload,

    #[command(flatten)]
    load: Load,

    #[command(flatten)]
    node: NodeArgs,

    /// Use this running node, under names that are dropped afterwards [default: start one]
    #[arg(long, conflicts_with_all = ["hbase", "serve_flags"], help_heading = "Connection")]
    url: Option<String>,

    /// A file that holds one bare admin token
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    token_file: Option<PathBuf>,

    /// Trust the certificates in this PEM file, in place of the public authorities
    #[arg(long, value_name = "FILE", help_heading = "Connection")]
    ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The node that is started")]
struct NodeArgs {
    /// Where its temporary folder goes. The disk's speed of syncing matters
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    folder: PathBuf,

    /// Checkpoint to a temporary table behind this Thrift gateway
    #[arg(long, value_name = "HOST:PORT")]
    hbase: Option<String>,

    /// Flags for `cougar serve`
    #[arg(last = true)]
    serve_flags: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the benchmarks behind Cougar's targets
    Suite {
        /// Which to run [default: all]
        names: Vec<Benchmark>,

        #[command(flatten)]
        options: suite::Options,

        /// Print each finding as a line of JSON
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        node: NodeArgs,
    },
    /// Ingest, query, change definitions and kill nodes at once; then check the totals and the memory
    Soak {
        #[command(flatten)]
        options: soak::Options,

        /// Print the outcome as JSON
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        node: NodeArgs,
    },
    /// Print a workload's lines
    Lines {
        /// How many [default: one lap]
        #[arg(long, value_name = "N")]
        events: Option<u64>,

        #[command(flatten)]
        workload: Workload,
    },
    /// Print a workload's stream and views
    Sql(Workload),
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match args.command.take() {
        None => measure(args, &mut out)?,
        Some(Command::Suite { names, options, json, node }) => {
            run_suite(names, &options, json, node, &mut out)?
        }
        Some(Command::Soak { options, json, node }) => run_soak(&options, json, node, &mut out)?,
        Some(Command::Lines { events, workload }) => {
            workload.write(events.unwrap_or(workload.lap), &mut out)?
        }
        Some(Command::Sql(workload)) => write!(out, "{}", workload.sql())?,
    }
    Ok(out.flush()?)
}

fn measure(args: Args, out: &mut impl Write) -> anyhow::Result<()> {
    let Args { file, workload, token_file, ca_file, .. } = args;
    let client = args
        .url
        .map(|url| ClientArgs { url, token_file, ca_file }.client(Role::Admin))
        .transpose()?;
    let sql = args.sql.as_deref().map(read_text).transpose()?;
    let input = match &file {
        Some(path) => Input::File { path, sql: sql.as_deref(), batch: workload.batch },
        None => Input::Generated(&workload),
    };
    let report = with_harness(args.node, |harness, _| {
        cougar_bench::run(harness, client, input, &args.load)
    })?;
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else {
        show::report(&report, out)?;
    }
    let Some(path) = args.plot else { return Ok(()) };
    std::fs::write(&path, report.svg()?).with_context(|| format!("cannot write {}", path.display()))
}

fn run_suite(
    mut names: Vec<Benchmark>,
    options: &suite::Options,
    json: bool,
    node: NodeArgs,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    if names.is_empty() {
        names = Benchmark::value_variants().to_vec();
        if node.hbase.is_none() {
            terminal::note("note", "puma2 is left out, since it needs --hbase");
            names.retain(|name| *name != Benchmark::Puma2);
        }
    }
    with_harness(node, |harness, progress| {
        names.into_iter().try_for_each(|benchmark| {
            progress.set_prefix(format!("{}: ", benchmark.name()));
            let findings = benchmark.run(harness, options).context(benchmark.name())?;
            let show = if json { show::findings_as_json } else { show::findings };
            Ok(progress.suspend(|| show(benchmark, &findings, out).and_then(|()| out.flush()))?)
        })
    })
}

fn run_soak(
    options: &soak::Options,
    json: bool,
    node: NodeArgs,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    #[cfg(feature = "cluster")]
    let remove: soak::RemoveCluster =
        |kafka, zookeeper| Ok(cougar_cluster::remove_cluster(kafka, zookeeper)?);
    // No node of such a build starts with --kafka, so there is nothing to remove.
    #[cfg(not(feature = "cluster"))]
    let remove: soak::RemoveCluster = |_, _| Ok(());

    let outcome = with_harness(node, |harness, _| soak::run(harness, options, remove))?;
    if json {
        writeln!(out, "{}", serde_json::to_string(&outcome)?)?;
    } else {
        show::soak(&outcome, out)?;
    }
    out.flush()?;
    outcome.check_memory()
}

/// A signal only asks `work` to stop, so that it removes what it has made.
fn with_harness<T>(
    node: NodeArgs,
    work: impl FnOnce(&Harness, &ProgressBar) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    if cfg!(debug_assertions) {
        terminal::note("warning", "this is a debug build, whose figures mean nothing");
    }
    let interrupted = catch_signals()?;
    let style = ProgressStyle::with_template("{spinner} {prefix}{wide_msg}")?;
    let progress =
        ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let shown = progress.clone();
    let harness = Harness {
        program: std::env::current_exe().context("cannot find the cougar binary")?,
        folder: node.folder,
        serve_flags: node.serve_flags,
        hbase: node.hbase,
        interrupted,
        progress: Box::new(move |activity| shown.set_message(activity.to_owned())),
    };
    // Ctrl-C reaches the node too, and the errors that follow from that say nothing.
    work(&harness, &progress).map_err(|error| match harness.interrupted.load(Ordering::Relaxed) {
        true => anyhow::anyhow!("interrupted"),
        false => error,
    })
}

/// A flag that the first signal sets. A second ends the process at once.
fn catch_signals() -> anyhow::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut signals, interrupted) = (Signals::catch(&runtime)?, Arc::new(AtomicBool::new(false)));
    let flag = interrupted.clone();
    std::thread::spawn(move || {
        runtime.block_on(signals.next());
        flag.store(true, Ordering::Relaxed);
        // `timeout` signals a command and then its group, which is one request to stop.
        runtime.block_on(async {
            let _ = timeout(ECHO, async {
                loop {
                    signals.next().await
                }
            })
            .await;
            signals.next().await;
        });
        terminal::note("error", "stopped at a second signal, without cleaning up");
        std::process::exit(1);
    });
    Ok(interrupted)
}

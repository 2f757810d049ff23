//! `cougar watch`: `infer`, `serve` and `tail` in one process.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use cougar_engine::{Service, StreamReport};
use cougar_sql::stream::identifier;
use cougar_tail::{decoder_for, matching_files, sample};

use crate::infer::{drop_unfinished_line, plain_name, statements, stream_name};
use crate::serve::{Hangup, NodeArgs, Ready, run_node};
use crate::tail::{Input, Job, LabelArgs, Target, host_name, source_name, split_off_input};
use crate::terminal::harmless;

const SAMPLE_BYTES: usize = 8 << 20;
/// A smaller log, such as one that was just rotated, is a poor sample, so an older one is preferred.
const TELLING_BYTES: usize = 16 << 10;
const FITTING_LINES: u64 = 3;
const FILES_TRIED: usize = 16;
const POLL: Duration = Duration::from_millis(500);
/// In the data folder. A host's name can change, as a container's does at every start.
const SOURCE_FILE: &str = "watch-source";

const EXAMPLES: &str = "\
Examples:
  cougar watch /var/log/nginx/access.log
  cougar watch 'logs/*.json*' --stream app --data /var/lib/cougar
  kubectl logs -f deploy/shop | cougar watch -

The first run defines the stream and its views from the log. Later runs keep that definition and
go on from where the last one stopped.";

/// Show a dashboard for a log, with no set-up
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders, quoted globs (** is any depth), or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The stream that takes the lines [default: the only one of --sql, else after the first path]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,

    /// As for tail [default: the host's name at the first run]
    #[arg(long, value_name = "NAME", value_parser = source_name)]
    source: Option<String>,

    #[command(flatten)]
    labels: LabelArgs,

    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    run_node(&args.node.clone(), Hangup::Ends, |ready| watch(args, ready))
}

fn watch(args: Args, Ready { service, url, stopping }: Ready) -> anyhow::Result<()> {
    let streams = service.streams()?;
    let stream = match (args.stream, &streams[..]) {
        (Some(name), _) => name,
        (None, [only]) if args.node.sql.is_some() => only.name.clone(),
        (None, _) => stream_name(&args.paths[0]),
    };
    let (patterns, mut input) = split_off_input(args.paths);
    let known = streams.iter().find(|known| known.name == stream);
    if let Some(known) = known.filter(|_| args.node.sql.is_none()) {
        let (sample, _) = match &mut input {
            Some(input) => input.sample(TELLING_BYTES, POLL),
            None => sample_of_files(&patterns, &mut drop),
        };
        check_fit(known, &sample).with_context(|| {
            format!(
                "this log does not fit the stream {stream} in {}; name a new one with --stream, or \
                 use another --data",
                args.node.data.display()
            )
        })?;
    }
    // The data folder may hold other logs from earlier runs, and the page must not open on those.
    let has_others = streams.iter().any(|known| known.name != stream);
    let page = if has_others { format!("/?stream={stream}") } else { String::new() };
    // The node is of use even if nobody reads this.
    let _ = writeln!(io::stdout(), "The dashboard is at {url}{}", harmless(&page));
    if known.is_none() {
        plain_name(&stream)
            .map_err(|remedy| anyhow!("cannot make the stream {stream}: {remedy}"))?;
        let Some(sql) = definition(&stream, &patterns, input.as_mut(), &stopping)? else {
            return Ok(());
        };
        let outcomes = service.sql(&sql, false).context("cannot apply the inferred definition")?;
        outcomes.iter().for_each(|outcome| tracing::info!("{}", harmless(outcome)));
        keep_notes(&*service, &stream, &sql)?;
    }
    let host = args.source.map_or_else(|| remembered_host(&args.node.data), Ok)?;
    tracing::info!(stream = %harmless(&stream), "following");
    Job { patterns, input, host, labels: args.labels, once: false }
        .run(Target::local(service, stream), &stopping)
}

/// Fails if a stream that has read most of its lines would reject all of these, or find no field in them.
fn check_fit(stream: &StreamReport, sample: &[u8]) -> anyhow::Result<()> {
    let decoder = decoder_for(&stream.sql).map_err(|cause| anyhow!(cause))?;
    let lines = &sample[..decoder.whole_records(sample, sample)];
    if stream.accepted <= stream.rejected || lines.is_empty() {
        return Ok(());
    }
    let (now_micros, mut has_values) = (jiff::Timestamp::now().as_microsecond(), false);
    let decoded = decoder.decode(lines, now_micros, None, &mut |batch| {
        let mut values = batch
            .columns
            .iter()
            .zip(&stream.columns)
            .filter(|(_, it)| it.data_type != "TIMESTAMP")
            .peekable();
        has_values |= values.peek().is_none() || values.any(|(it, _)| !it.is_all_null());
    })?;
    // A few lines may be only a banner.
    if decoded.accepted + decoded.rejected < FITTING_LINES {
        return Ok(());
    }
    if let Some(first) = decoded.rejects.first() {
        ensure!(decoded.accepted > 0, "line {}: {}", first.line, first.reason);
    }
    ensure!(has_values, "its lines have none of the stream's fields");
    Ok(())
}

/// What `infer` says in comments, such as that no time was found, changes what the charts mean. So it is
/// logged, and kept in the stream's `note` for the dashboard.
fn keep_notes(service: &dyn Service, stream: &str, sql: &str) -> anyhow::Result<()> {
    let notes: Vec<&str> = sql.lines().map_while(|line| line.strip_prefix("-- ")).collect();
    notes.iter().for_each(|note| tracing::warn!("{}", harmless(note)));
    if !notes.is_empty() {
        tracing::info!(
            "to read it otherwise, edit what `cougar infer` prints, and pass that as --sql with a new --data"
        );
        let (stream, note) = (identifier(stream), notes.join("\n").replace('\'', "''"));
        service.sql(&format!("ALTER STREAM {stream} SET (note = '{note}')"), false)?;
    }
    Ok(())
}

/// Waits until there is a log that can be understood. `None` if the node stops first.
fn definition(
    stream: &str,
    patterns: &[PathBuf],
    mut input: Option<&mut Input>,
    stopping: &AtomicBool,
) -> anyhow::Result<Option<String>> {
    let mut said = HashSet::new();
    let mut say_once = |message: String| {
        if said.len() < 100 && said.insert(message.clone()) {
            tracing::warn!("{}", harmless(&message));
        }
    };
    let mut earlier = None;
    while !stopping.load(Ordering::Relaxed) {
        let (sample, is_final) = match &mut input {
            Some(input) => input.sample(SAMPLE_BYTES, POLL),
            None => sample_of_files(patterns, &mut say_once),
        };
        // A first line may be half written, unless it has stayed the same for a while.
        let is_steady = is_final || earlier.replace(sample.len()) == Some(sample.len());
        let mut lines = sample;
        if lines.len() >= SAMPLE_BYTES || !is_steady {
            drop_unfinished_line(&mut lines);
        }
        if lines.is_empty() && !is_final {
            say_once("waiting for the log's first line".into());
        } else if is_steady || lines.contains(&b'\n') {
            match statements(stream, &lines) {
                Ok(sql) => return Ok(Some(sql)),
                Err(error) if is_final || lines.len() >= TELLING_BYTES => {
                    return Err(
                        error.context("cannot define a stream; write one, and pass it with --sql")
                    );
                }
                Err(error) => say_once(format!("waiting for more of the log: {error}")),
            }
        }
        if input.is_none() {
            std::thread::sleep(POLL);
        }
    }
    Ok(None)
}

/// A sample from the newest file that is large enough, or else the largest; and whether it is cut
/// short.
fn sample_of_files(patterns: &[PathBuf], say: &mut impl FnMut(String)) -> (Vec<u8>, bool) {
    let (files, problems) = matching_files(patterns);
    problems.iter().for_each(|problem| say(problem.to_string()));
    if files.is_empty() && problems.is_empty() {
        patterns.iter().for_each(|path| say(format!("no file matches {} yet", path.display())));
    }
    let mut best = (Vec::new(), false);
    let has_bytes = |path: &&PathBuf| fs::metadata(path).is_ok_and(|file| file.len() > 0);
    for path in files.iter().filter(has_bytes).take(FILES_TRIED) {
        match sample(path, SAMPLE_BYTES) {
            Ok(found) if found.0.len() >= TELLING_BYTES => return found,
            Ok(found) if found.0.len() > best.0.len() => best = found,
            Ok(_) => {}
            Err(error) => say(format!("{}: {error}", path.display())),
        }
    }
    best
}

fn remembered_host(data: &Path) -> anyhow::Result<String> {
    let path = data.join(SOURCE_FILE);
    let name = match fs::read_to_string(&path) {
        Ok(name) if !name.trim().is_empty() => Ok(name.trim().to_owned()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => fs::write(&path, host_name()).map(|()| host_name()),
    };
    name.with_context(|| format!("cannot use {}", path.display()))
}

//! `cougar tail`, and the loop that it shares with `cougar watch` and `cougar backfill`.

mod input;
mod node;
mod report;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use anyhow::{Context, bail};
use cougar_api::{ClientError, Role};
use cougar_tail::{Failure, Options, Pipe, Step, TICK, Tailer};

pub use self::input::Input;
pub use self::node::Target;
use self::report::Report;
use crate::connect::ClientArgs;
use crate::logging::LogArgs;

/// More files can be followed, but one that is not held open cannot be read after it is deleted.
const MAX_OPEN_FILES: u64 = 1024;

const EXAMPLES: &str = "\
Examples:
  cougar tail --stream web '/var/log/nginx/access.log*'
  cougar tail --stream orders --once exports/
  journalctl -f -o json | cougar tail --stream journal -

Quote globs, so that files made later are found too.

Rejected lines are reported, and are not a failure. With --once, the exit code is 1 if a path was
missing or a file could not be read; every other file is still delivered.";

/// Follow files, and count each of their lines exactly once
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders, quoted globs (** is any depth), or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The stream that takes the lines
    #[arg(long, value_name = "NAME")]
    stream: String,

    /// Keeps hosts apart. Under a new name, every file is counted again [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = source_name)]
    source: Option<String>,

    /// Stop at the end of what is there
    #[arg(long)]
    once: bool,

    #[command(flatten)]
    labels: LabelArgs,

    #[command(flatten)]
    node: ClientArgs,

    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Args)]
pub struct LabelArgs {
    /// Give every line a label, for a column that is FROM LABEL 'NAME'. It may be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = label)]
    all: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        _ if text.len() > 1024 => Err("it must be at most 1,024 bytes long".into()),
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write NAME=VALUE, such as dc=fra".into()),
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.log.start();
    let target = Target::remote(args.node.client(Role::Ingest)?, args.stream);
    let (patterns, input) = split_off_input(args.paths);
    let host = args.source.unwrap_or_else(host_name);
    let job = Job { patterns, input, host, labels: args.labels, once: args.once };
    job.run(target, &AtomicBool::new(false))
}

pub fn source_name(text: &str) -> Result<String, String> {
    match text.len() {
        1..=255 => Ok(text.to_owned()),
        _ => Err("it must be 1 to 255 bytes long".into()),
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Starts reading standard input, if it is among the paths.
pub fn split_off_input(paths: Vec<PathBuf>) -> (Vec<PathBuf>, Option<Input>) {
    let (dashes, patterns): (Vec<_>, _) =
        paths.into_iter().partition(|path| path.as_os_str() == "-");
    (patterns, (!dashes.is_empty()).then(Input::start))
}

pub struct Job {
    pub patterns: Vec<PathBuf>,
    pub input: Option<Input>,
    pub host: String,
    pub labels: LabelArgs,
    pub once: bool,
}

impl Job {
    /// Returns when all is delivered that ever will be, or once `stopping` is set.
    pub fn run(self, target: Target, stopping: &AtomicBool) -> anyhow::Result<()> {
        match self.deliver(target, stopping)? {
            0 => Ok(()),
            1 => bail!("1 path could not be read; all the rest was delivered"),
            paths => bail!("{paths} paths could not be read; all the rest was delivered"),
        }
    }

    /// As [`run`](Self::run), but it returns how many paths could not be read.
    pub fn deliver(self, mut target: Target, stopping: &AtomicBool) -> anyhow::Result<usize> {
        let Self { patterns, mut input, host, labels, once } = self;
        target.labels = [("host".into(), host.clone())].into_iter().chain(labels.all).collect();
        let has_files = !patterns.is_empty();
        let mut pipe = Pipe::new(target.clone(), &host, fastrand::u64(..));
        let mut tailer =
            Tailer::new(target, &Options { patterns, host, once, open_files: open_files() });
        let mut files = if has_files { Step::Busy } else { Step::Done };
        let mut piped = if input.is_some() { Step::Busy } else { Step::Done };
        let mut report = Report::new();
        // The wall clock may be set back, and the tailer's time must not be.
        let (start, started) = (SystemTime::now(), Instant::now());

        while (files, piped) != (Step::Done, Step::Done) {
            if stopping.load(Ordering::Relaxed) {
                return Ok(0);
            }
            if files != Step::Done {
                files = tailer.step(start + started.elapsed()).map_err(explain)?;
                report.progress(files == Step::Busy, || tailer.unread_bytes());
            }
            let is_idle = files != Step::Busy && piped != Step::Busy;
            let pause = if is_idle { TICK } else { Default::default() };
            match input.as_mut().filter(|_| pipe.has_room()) {
                Some(input) => input.feed(&mut pipe, pause),
                None if files == Step::Done && piped == Step::Done => {}
                None => std::thread::sleep(pause),
            }
            if piped != Step::Done {
                piped = pipe.step(start + started.elapsed()).map_err(explain)?;
            }
            let notices = [tailer.take_notices(), pipe.take_notices()].concat();
            report.notices(notices, tailer.totals() + pipe.totals());
        }

        report.finish(tailer.totals() + pipe.totals());
        input.map_or(Ok(()), Input::finish).context("cannot read standard input")?;
        match (tailer.failures(), pipe.lost_bytes()) {
            (0, bytes @ 1..) => bail!("the node lost {bytes} bytes of standard input"),
            (paths, _) => Ok(paths),
        }
    }
}

/// A quarter of the descriptors, since a node in the same process needs its share.
fn open_files() -> usize {
    let descriptors = rlimit::increase_nofile_limit(4 * MAX_OPEN_FILES).unwrap_or(256);
    (descriptors / 4).clamp(1, MAX_OPEN_FILES) as usize
}

/// Gives the failure the exit code that other commands have for it.
fn explain(failure: Failure) -> anyhow::Error {
    let status = match failure {
        Failure::Denied(_) => 403,
        Failure::NoStream(_) | Failure::Refused(_) => 400,
        _ => return failure.into(),
    };
    ClientError::Refused { message: failure.to_string(), status, code: String::new() }.into()
}

//! `cougar backfill`. The tailer reads the files, so they are found, unpacked and cut as `cougar tail` does it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, bail, ensure};
use cougar_api::{Backfill, Role};
use cougar_engine::{BackfillReport, BackfillRequest};
use cougar_tail::matching_files;

use crate::connect::ClientArgs;
use crate::logging::LogArgs;
use crate::tail::{Job, LabelArgs, Target, host_name, split_off_input};
use crate::terminal::{harmless, note, thousands};

const EXAMPLES: &str = "\
Examples:
  cougar backfill --stream web --from 2025-01-01 --to 2026-01-01 archive/
  cougar backfill --stream web --from 2026-03-10 --to 2026-03-11 --view pages 'access.log*'
  zstdcat old.zst | cougar backfill --stream web --from 2026-03-10 --to 2026-03-11 -

The files must have all the events of the range, from every host: what the views have counted there is
replaced. If the command fails or is stopped, nothing has changed.";

/// Replace a range of history with what files say of it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders, quoted globs (** is any depth), or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The stream whose definition reads the lines
    #[arg(long, value_name = "NAME")]
    stream: String,

    /// The start of the range, on an edge of the views' buckets: 2026-03-10, or 2026-03-10T12:00:00Z
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: String,

    /// The end of the range, which is not part of it
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: String,

    /// Replace only this view. It may be repeated [default: all of the stream's]
    #[arg(long = "view", value_name = "NAME")]
    views: Vec<String>,

    /// Read the files and say what would be replaced, and replace nothing
    #[arg(long)]
    dry_run: bool,

    /// Go on even if most lines are rejected
    #[arg(long)]
    allow_rejects: bool,

    #[command(flatten)]
    labels: LabelArgs,

    #[command(flatten)]
    node: ClientArgs,

    #[command(flatten)]
    log: LogArgs,
}

pub fn run(
    Args { paths, stream, from, to, views, dry_run, allow_rejects, labels, node, log }: Args,
) -> anyhow::Result<()> {
    log.start();
    let backfill =
        Backfill::begin(&node.client(Role::Admin)?, &BackfillRequest { stream, from, to, views })?;
    let read = read(paths, labels, &backfill)
        .and_then(|it| check(it, allow_rejects))
        .context("nothing was replaced");
    let (report, verb) = match read {
        Ok(_) if !dry_run => (backfill.commit(), "replaced"),
        read => {
            // It would only hold its memory until it is given up.
            backfill.cancel().ok();
            (Ok(read?), "would replace")
        }
    };
    let BackfillReport { from, to, views, accepted, outside, rejected, losses, .. } = report?;
    let [accepted, outside, rejected] = [accepted, outside, rejected].map(thousands);
    let (out, views) = (&mut io::stdout(), harmless(&views.join(", ")).to_string());
    writeln!(
        out,
        "{verb} {from} to {to} in {views}: {accepted} events, {outside} outside the range, {rejected} rejected"
    )?;
    if dry_run {
        losses.iter().try_for_each(|loss| writeln!(out, "loss: {}", harmless(loss)))?;
        note("dry run", "nothing was replaced");
    }
    Ok(())
}

fn read(
    paths: Vec<PathBuf>,
    labels: LabelArgs,
    backfill: &Backfill,
) -> anyhow::Result<BackfillReport> {
    let (patterns, input) = split_off_input(paths);
    patterns.iter().try_for_each(|pattern| check_whole(pattern))?;
    let job = Job { patterns, input, host: host_name(), labels, once: true };
    match job.deliver(Target::backfill(backfill.clone()), &AtomicBool::new(false))? {
        0 => Ok(backfill.report()?),
        1 => bail!("1 path could not be read"),
        paths => bail!("{paths} paths could not be read"),
    }
}

/// A tailer can wait for files, and leave subfolders to another. Here either would lose history.
fn check_whole(pattern: &Path) -> anyhow::Result<()> {
    let (files, problems) = matching_files(&[pattern.into()]);
    ensure!(files.len() + problems.len() > 0, "no file matches {}", pattern.display());
    let mut entries = std::fs::read_dir(pattern).into_iter().flatten().flatten();
    match entries
        .find(|it| it.path().is_dir() && !it.file_name().as_encoded_bytes().starts_with(b"."))
    {
        Some(folder) => bail!(
            "{} would be left out; write '{}' to take it, or '{}' not to",
            folder.path().display(),
            pattern.join("**").display(),
            pattern.join("*").display()
        ),
        None => Ok(()),
    }
}

fn check(report: BackfillReport, allow_rejects: bool) -> anyhow::Result<BackfillReport> {
    let BackfillReport { accepted, outside, rejected, .. } = report;
    ensure!(
        allow_rejects || rejected <= accepted + outside,
        "most lines were rejected ({rejected}); mend the stream first, or give --allow-rejects"
    );
    ensure!(
        accepted > 0,
        "no event lies in the range ({outside} outside it); to empty it, use DELETE"
    );
    Ok(report)
}

//! `cougar store`. Neither command takes a store over, so its node may go on running.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use cougar_checkpoint::store::{self, Store};
use cougar_checkpoint::tools::{Progress, Reader, Report};
use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::{note, thousands};

const EXAMPLES: &str = "\
A store is a data folder, the folder `store` in one, or hbase://HOST:PORT[,HOST:PORT]/TABLE.

Examples:
  cougar store verify ./cougar-data
  cougar store copy ./cougar-data /backups/monday
  cougar store copy /backups/monday hbase://127.0.0.1:9090/cougar";

/// Check or copy a checkpoint, even while its node runs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Read every page of the newest checkpoint, and name those that are missing or changed
    #[command(after_help = EXAMPLES)]
    Verify {
        /// The store [default: the one that --store and --data name]
        #[arg(id = "STORE")]
        given: Option<String>,

        /// As for `serve`
        #[arg(long, default_value = "embedded")]
        store: String,

        #[command(flatten)]
        data: DataFolder,
    },
    /// Copy the newest checkpoint, for a backup, a restore or a move
    #[command(after_help = EXAMPLES)]
    Copy {
        /// The store to read
        from: String,

        /// A store with no checkpoint. A new folder becomes a data folder, ready for `serve --data`
        to: String,

        #[command(flatten)]
        data: DataFolder,
    },
}

#[derive(clap::Args)]
struct DataFolder {
    /// The data folder that the store `embedded` is in
    #[arg(long = "data", value_name = "FOLDER", default_value = "./cougar-data")]
    path: String,
}

impl DataFolder {
    /// What to call the store `url`, and open it by.
    fn locate<'a>(&'a self, url: &'a str) -> &'a str {
        if url == "embedded" { &self.path } else { url }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let done = match &args.action {
        Action::Verify { given, store, data } => {
            verify(data.locate(given.as_ref().unwrap_or(store)))?
        }
        Action::Copy { from, to, data } => copy(data.locate(from), data.locate(to))?,
    };
    Ok(writeln!(io::stdout(), "{done}")?)
}

fn verify(url: &str) -> anyhow::Result<String> {
    let reader = reader(url)?;
    let report = with_progress(|progress| reader.verify(progress))
        .with_context(|| format!("cannot verify {url}"))?;
    report.damage.iter().for_each(|damage| note("damaged", damage));
    ensure!(
        report.damage.is_empty(),
        "{url} is damaged (bad pages: {}); restore a backup with `cougar store copy`",
        report.damage.len()
    );
    Ok(format!("{url} is sound: {}", summary(&report)))
}

fn copy(from: &str, to: &str) -> anyhow::Result<String> {
    let (reader, destination) = (reader(from)?, destination(to)?);
    let report = with_progress(|progress| reader.copy(destination, progress))
        .with_context(|| format!("cannot copy {from} to {to}"))?;
    Ok(format!("copied {from} to {to}: {}", summary(&report)))
}

fn reader(url: &str) -> anyhow::Result<Reader> {
    Ok(Reader::new(store::open(url, Path::new(""))?, 0))
}

/// A folder that is not already a store's gets one inside it. Otherwise `serve --data` on a restored
/// backup would find no store, and start empty.
fn destination(url: &str) -> anyhow::Result<Arc<dyn Store>> {
    let (path, as_given) = (Path::new(url), store::open(url, Path::new(""))?);
    let is_store = url.starts_with("hbase://")
        || path.ends_with("store")
        || ["manifest", "pages"].iter().any(|name| path.join(name).exists());
    Ok(if is_store { as_given } else { store::open("embedded", path)? })
}

/// The bar is drawn only on a terminal.
fn with_progress<T>(work: impl FnOnce(Progress<'_>) -> T) -> T {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is constant"));
    let outcome = work(&mut |done_bytes, total_bytes| {
        bar.set_length(total_bytes);
        bar.set_position(done_bytes);
    });
    bar.finish_and_clear();
    outcome
}

fn summary(report: &Report) -> String {
    let Report { epoch, segments, bytes, .. } = report;
    format!("{}, segments: {}, epoch: {epoch}", ByteSize(*bytes), thousands(segments))
}

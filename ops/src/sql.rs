//! `cougar sql`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, bail};
use cougar_api::{Client, Role};
use indicatif::{ProgressBar, ProgressStyle};

use crate::connect::{ClientArgs, read_text};
use crate::query::select;
use crate::terminal::{harmless, note};

const EXAMPLES: &str = "\
Examples:
  cougar sql \"SELECT path, MEASURE(hits) FROM pages GROUP BY 1 ORDER BY 2 DESC LIMIT 10\"
  cougar sql \"CREATE STREAM web WITH (format = 'access')\"
  cougar sql -f site.sql --dry-run
  cougar infer access.log | cougar sql -f -

On a terminal, it asks before it applies statements that destroy history.";

const NO_DRY_RUNS: &str = "the node's release cannot say beforehand what statements destroy";

/// Ask a SELECT, or run statements that change definitions, all or none
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Statements, separated by semicolons
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    text: Option<String>,

    /// Read the statements from this file, or from standard input if it is -
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// Say what the statements would do and destroy, and apply nothing
    #[arg(long)]
    dry_run: bool,

    /// Do not ask before destroying history
    #[arg(short, long)]
    yes: bool,

    /// How to write a SELECT's rows [default: table on a terminal, else tsv]
    #[arg(long)]
    format: Option<select::Format>,

    /// The value of $1 in a SELECT; give it again for $2, and so on
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    parameters: Vec<String>,

    #[command(flatten)]
    node: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut is_piped = false;
    let statements = match (args.text, args.file) {
        (Some(text), _) if text.ends_with(".sql") && !text.contains(char::is_whitespace) => {
            bail!("to run a file, write `cougar sql -f {text}`")
        }
        (Some(text), _) if text != "-" => text,
        (_, Some(path)) if path.as_os_str() != "-" => read_text(&path)?,
        _ => {
            is_piped = true;
            io::read_to_string(io::stdin()).context("cannot read standard input")?
        }
    };
    if cougar_sql::syntax::query::is_query(&statements) {
        let client = args.node.client(Role::Events).or_else(|_| args.node.client(Role::Read))?;
        return select::run(&client, &statements, args.parameters, args.format);
    } else if !args.parameters.is_empty() {
        bail!("only a SELECT takes --param");
    }
    let client = args.node.client(Role::Admin)?;
    let print = |label: &str, lines: &[String]| {
        lines.iter().try_for_each(|line| writeln!(io::stdout(), "{label}{}", harmless(line)))
    };
    if args.dry_run {
        let report = client.dry_run(&statements)?.context(NO_DRY_RUNS)?;
        print("", &report.results)?;
        print("loss: ", &report.losses)?;
        note("dry run", "nothing was applied");
        return Ok(());
    }
    let mut agreed = Vec::new();
    if let Some(keyboard) = keyboard(is_piped).filter(|_| !args.yes) {
        agreed = client.dry_run(&statements)?.map_or(vec![NO_DRY_RUNS.into()], |it| it.losses);
        if !agreed.is_empty() && !confirm(&agreed, keyboard)? {
            bail!("nothing was applied");
        }
    }
    let report = with_progress(&client, || client.execute(&statements))?;
    report.losses.iter().filter(|loss| !agreed.contains(loss)).for_each(|loss| note("loss", loss));
    Ok(print("", &report.results)?)
}

/// On a terminal, shows a bar for the node's longest job while `work` waits for it.
fn with_progress<T: Send>(client: &Client, work: impl FnOnce() -> T + Send) -> T {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::new(1_000).with_style(style.expect("the template is constant"));
    let (outcome, ended) = mpsc::channel();
    std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _ends_on_drop: mpsc::Sender<()> = outcome;
            work()
        });
        while !bar.is_hidden()
            && ended.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout)
        {
            let jobs = client.status().map(|status| status.node.jobs).unwrap_or_default();
            // No statement waits for a compaction.
            let mut awaited = jobs.iter().filter(|job| job.kind != "compaction");
            if let Some((job, share)) = awaited.find_map(|job| Some((job, job.progress?))) {
                bar.set_message(format!("{} of {:.40}", job.kind, harmless(&job.subject)));
                bar.set_position((share * 1e3) as u64);
            }
        }
        bar.finish_and_clear();
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Where a person's answer would come from, if there is a person.
fn keyboard(is_piped: bool) -> Option<Box<dyn BufRead>> {
    if io::stdin().is_terminal() {
        return Some(Box::new(io::stdin().lock()));
    }
    (is_piped && io::stderr().is_terminal()).then_some(())?;
    Some(Box::new(BufReader::new(File::open("/dev/tty").ok()?)))
}

fn confirm(losses: &[String], mut keyboard: impl BufRead) -> io::Result<bool> {
    losses.iter().for_each(|loss| note("loss", loss));
    write!(io::stderr(), "This cannot be undone. Apply the statements? [y/N] ")?;
    let mut answer = String::new();
    keyboard.read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

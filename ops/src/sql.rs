//! `cougar sql`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};

use crate::connect::{ClientArgs, read_text};
use crate::terminal::harmless;

const EXAMPLES: &str = "\
Examples:
  cougar sql \"CREATE STREAM web WITH (format = 'access')\"
  cougar sql -f site.sql
  cougar infer access.log | cougar sql -f -";

/// Run statements, all or none
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Statements, separated by semicolons
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    text: Option<String>,

    /// Read the statements from this file, or from standard input if it is -
    #[arg(short, long)]
    file: Option<PathBuf>,

    #[command(flatten)]
    node: ClientArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let statements = match (args.text, args.file) {
        (Some(text), _) if text.ends_with(".sql") && !text.contains(char::is_whitespace) => {
            bail!("to run a file, write `cougar sql -f {text}`")
        }
        (Some(text), _) if text != "-" => text,
        (_, Some(path)) if path.as_os_str() != "-" => read_text(&path)?,
        _ => io::read_to_string(io::stdin()).context("cannot read standard input")?,
    };
    for outcome in args.node.client()?.sql(&statements)? {
        writeln!(io::stdout(), "{}", harmless(&outcome))?;
    }
    Ok(())
}

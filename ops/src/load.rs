//! `cougar load`.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::Context;
use cougar_api::Role;

use crate::connect::ClientArgs;
use crate::terminal::{harmless, note};

const EXAMPLES: &str = "\
Examples:
  cougar sql \"CREATE TABLE campaigns (id BIGINT PRIMARY KEY, name TEXT)\"
  cougar load campaigns campaigns.csv
  psql --csv -c 'SELECT id, name FROM campaigns' | cougar load campaigns -

If any line does not fit, nothing is loaded.";

/// Replace all of a lookup table's rows with a file's
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A table that CREATE TABLE has made
    table: String,

    /// CSV with a header, or JSON lines; plain, gzip or zstd. - is standard input
    file: PathBuf,

    /// Check the file, and load nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    node: ClientArgs,
}

pub fn run(Args { table, file, dry_run, node }: Args) -> anyhow::Result<()> {
    let client = node.client(Role::Admin)?;
    // Before the file is sent, since a refusal may close the connection under a large one.
    client.table(&table)?;
    let mut bytes = Vec::new();
    if file.as_os_str() == "-" {
        io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
    } else {
        bytes = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    }
    let (report, verb) = match dry_run {
        true => (client.check_table_file(&table, &bytes)?, "would load"),
        false => (client.load_table(&table, &bytes)?, "loaded"),
    };
    report.warnings.iter().for_each(|warning| note("warning", warning));
    let (rows, before, table) = (report.rows, report.rows_before, harmless(&table));
    let unit = if rows == 1 { "row" } else { "rows" };
    Ok(writeln!(io::stdout(), "{verb} {rows} {unit} into table {table}, in place of {before}")?)
}

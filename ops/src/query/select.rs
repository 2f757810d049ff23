//! A SELECT's rows, for `cougar sql`.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::Context;
use cougar_api::Client;

use super::reply::{Cell, Reply};
use super::{show, warn, warnings_in};
use crate::terminal::{Align, Table, harmless};

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Tsv,
    Csv,
    Json,
}

pub fn run(
    client: &Client,
    sql: &str,
    parameters: Vec<String>,
    format: Option<Format>,
) -> anyhow::Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let format = format.unwrap_or(if is_terminal { Format::Table } else { Format::Tsv });
    let parameters = Vec::from_iter(parameters.into_iter().map(serde_json::Value::from));
    let (bytes, warnings) = client.select_bytes(
        sql,
        &parameters,
        if format == Format::Csv { "csv" } else { "json" },
    )?;
    let text = io::read_to_string(bytes).context("the reply broke off")?;
    let mut out = BufWriter::new(io::stdout().lock());
    let reply = (format != Format::Csv).then(|| serde_json::from_str::<Reply>(&text)).transpose();
    let reply = reply.context("the reply is not a SELECT's rows")?;
    match (format, &reply) {
        (Format::Table, Some(reply)) => table(reply, &mut out)?,
        (Format::Tsv, Some(reply)) => show::tab_separated(reply, &mut out)?,
        _ if is_terminal => {
            text.lines().try_for_each(|line| writeln!(out, "{}", harmless(line)))?
        }
        _ => out.write_all(text.as_bytes())?,
    }
    out.flush()?;
    warn(&if reply.is_some() { warnings_in(&text)? } else { warnings });
    Ok(())
}

/// Only the statement knows which numbers are amounts, so all are written in full.
fn table(reply: &Reply, out: &mut impl Write) -> io::Result<()> {
    let (columns, cells) = (&reply.rows.columns, &reply.rows.cells);
    let text = |cell: &Cell| if cell.is_null() { String::new() } else { cell.text() };
    if cells.is_empty() {
        return writeln!(out, "No rows.");
    } else if columns == &["QUERY PLAN"] {
        return cells.iter().try_for_each(|row| writeln!(out, "{}", harmless(&text(&row[0]))));
    }
    let align = |column: usize| match cells.iter().any(|row| row[column].number().is_some()) {
        true => Align::Right,
        false => Align::Left,
    };
    let mut table =
        Table::new(columns.iter().enumerate().map(|(place, name)| (&**name, align(place))));
    cells.iter().for_each(|row| table.row(row.iter().map(text)));
    table.write(out)?;
    let estimates = show::estimates(reply);
    if estimates.is_empty() { Ok(()) } else { writeln!(out, "\n{}", estimates.join("\n")) }
}

//! An answer as a table with charts for people, or as tab-separated text for `cut` and `awk`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::reply::{Cell, Reply, Rows, TopItem};
use crate::terminal::{Align, Table, bar, harmless, sparkline, thousands};

const BAR_WIDTH: usize = 16;
const SPARKLINE_WIDTH: usize = 48;
const MAX_SPARKLINES: usize = 24;

pub fn tab_separated(reply: &Reply, out: &mut impl Write) -> io::Result<()> {
    let mut line = |cells: Vec<String>| {
        let safe = cells.iter().map(|cell| harmless(&cell.replace('\\', "\\\\")).into_owned());
        writeln!(out, "{}", safe.collect::<Vec<_>>().join("\t"))
    };
    if !reply.rows.cells.is_empty() {
        line(reply.rows.columns.clone())?;
    }
    let text = |cell: &Cell| if cell.is_null() { String::new() } else { cell.text() };
    reply.rows.cells.iter().try_for_each(|row| line(row.iter().map(text).collect()))
}

/// `measures` names the columns that are amounts. A key such as a year or a port is not one.
pub fn table(reply: &Reply, measures: &BTreeSet<String>, out: &mut impl Write) -> io::Result<()> {
    let Rows { columns, cells } = &reply.rows;
    if cells.is_empty() {
        return writeln!(out, "No rows.");
    }
    let is_measure: Vec<bool> = columns.iter().map(|name| measures.contains(name)).collect();
    let is_number = |column: usize| cells.iter().any(|row| row[column].number().is_some());
    let amounts: Vec<usize> =
        (0..columns.len()).filter(|column| is_measure[*column] && is_number(*column)).collect();
    let charted = amounts.first().copied().filter(|_| cells.len() > 1);
    let amount = |row: &[Cell]| charted.and_then(|column| row[column].number()).unwrap_or(0.0);
    let largest = cells.iter().map(|row| amount(row)).fold(0.0, f64::max);

    // A cell is too narrow for a whole list, so those of a lone row get tables of their own.
    let is_list = |column: &usize| cells.len() == 1 && cells[0][*column].top().is_some();
    let (lists, shown): (Vec<usize>, Vec<usize>) = (0..columns.len()).partition(is_list);

    let mut heading = Vec::new();
    for &column in &shown {
        let name = &columns[column];
        heading.push((&**name, if is_number(column) { Align::Right } else { Align::Left }));
        heading.extend((charted == Some(column)).then_some(("", Align::Left)));
    }
    let mut table = Table::new(heading);
    let partial: BTreeSet<&str> = reply.partial.iter().map(String::as_str).collect();
    let mut any_partial = false;
    for row in cells {
        let mut line = Vec::new();
        for &column in &shown {
            let cell = row[column];
            line.push(if is_measure[column] { measure_text(cell) } else { cell.text() });
            line.extend((charted == Some(column)).then(|| bar(amount(row), largest, BAR_WIDTH)));
        }
        if reply.step.is_some() && partial.contains(&*line[0]) {
            line[0].push('*');
            any_partial = true;
        }
        table.row(line);
    }
    let lists = lists.into_iter().map(|column| top_list(&columns[column], cells[0][column]));
    for (index, table) in (!shown.is_empty()).then_some(table).into_iter().chain(lists).enumerate()
    {
        out.write_all(if index > 0 { b"\n" } else { b"" })?;
        table.write(out)?;
    }

    if reply.step.is_some() {
        let keys = is_measure.iter().position(|is| *is).unwrap_or(columns.len());
        trends(&reply.rows, keys.max(1), &amounts, out)?;
    }
    let open = any_partial.then(|| "* still open, or cut short by the range".to_owned());
    let notes: Vec<String> = open.into_iter().chain(estimates(reply)).collect();
    if notes.is_empty() { Ok(()) } else { writeln!(out, "\n{}", notes.join("\n")) }
}

/// A sentence for each column that is not exact.
pub fn estimates(reply: &Reply) -> Vec<String> {
    let shown = reply.approximate.iter().filter(|(name, _)| reply.rows.columns.contains(name));
    let sentences = shown.map(|(name, it)| {
        format!("{} is an estimate (error about {:.2}%)", harmless(name), it.relative_error * 100.0)
    });
    sentences.collect()
}

fn top_list(name: &str, list: Cell) -> Table {
    let items = list.top().unwrap_or_default();
    let count = |item: &TopItem| item.count.number().unwrap_or(0.0);
    let largest = items.iter().map(count).fold(0.0, f64::max);
    let mut table = Table::new([(name, Align::Left), ("count", Align::Right), ("", Align::Left)]);
    for item in &items {
        table.row([
            item.value.text(),
            measure_text(item.count),
            bar(count(item), largest, BAR_WIDTH),
        ]);
    }
    table
}

/// A sparkline for each amount of each group. Column 0 is the time, and the keys end at `keys_end`.
fn trends(rows: &Rows, keys_end: usize, amounts: &[usize], out: &mut impl Write) -> io::Result<()> {
    let steps: Vec<_> = rows.cells.chunk_by(|a, b| a[0].json() == b[0].json()).collect();
    if steps.len() < 3 || amounts.is_empty() {
        return Ok(());
    }
    let same_group =
        |a: &[Cell], b: &[Cell]| (1..keys_end).all(|key| a[key].json() == b[key].json());
    let mut groups: Vec<&[Cell]> = Vec::new();
    for row in &rows.cells {
        if !groups.iter().any(|group| same_group(group, row)) {
            groups.push(row);
        }
        if groups.len() > MAX_SPARKLINES {
            return Ok(());
        }
    }
    let amounts = &amounts[..amounts.len().min(MAX_SPARKLINES / groups.len())];
    let keys = rows.columns[1..keys_end].iter().map(|key| (&**key, Align::Left));
    let rest = [("", Align::Left), ("trend", Align::Left), ("peak", Align::Right)];
    let mut table = Table::new(keys.chain(rest));
    for (&amount, group) in
        amounts.iter().flat_map(|it| groups.iter().map(move |group| (it, group)))
    {
        let in_step = |step: &&[Vec<Cell>]| {
            step.iter().find(|row| same_group(group, row)).and_then(|row| row[amount].number())
        };
        let values: Vec<Option<f64>> = steps.iter().map(in_step).collect();
        let peak =
            values.iter().flatten().copied().reduce(f64::max).map(rounded).unwrap_or_default();
        let chart = [rows.columns[amount].clone(), sparkline(&values, SPARKLINE_WIDTH), peak];
        table.row(group[1..keys_end].iter().map(|key| key.text()).chain(chart));
    }
    writeln!(out)?;
    table.write(out)
}

fn measure_text(cell: Cell) -> String {
    let entry = |item: &TopItem| format!("{} ({})", item.value.text(), measure_text(item.count));
    match (cell.number(), cell.top()) {
        (Some(_), _) if cell.json().parse::<i128>().is_ok() => thousands(cell.json()),
        (Some(number), _) => rounded(number),
        (_, Some(items)) => items.iter().map(entry).collect::<Vec<_>>().join(", "),
        _ => cell.text(),
    }
}

/// Two decimals, or three significant digits for a small number.
fn rounded(number: f64) -> String {
    let size = number.abs();
    if size >= 1e15 || (size > 0.0 && size < 1e-4) {
        return format!("{number:.2e}");
    }
    let decimals = if number.fract() == 0.0 { 0.0 } else { (2.0 - size.log10().floor()).max(2.0) };
    thousands(format!("{number:.*}", decimals as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = r#"{"step": "1h", "rows": [
        {"time": "t1", "port": 8080, "n": 2000, "rate": 0.012345, "top": [{"value": "/\t", "count": 1500}]},
        {"time": "t2", "port": 8080, "n": 500, "rate": null, "top": []},
        {"time": "t3", "port": 8080, "n": 1000, "rate": 1234.5, "top": []}],
        "approximate": {"top": {"relative_error": 0.002}}, "partial": ["t3"], "warnings": []}"#;

    fn shown(reply: &str) -> String {
        let (measures, mut out) = (["n", "rate", "top"].map(String::from).into(), Vec::new());
        table(&serde_json::from_str(reply).unwrap(), &measures, &mut out).unwrap();
        // The headings are bold when the tests run on a terminal.
        String::from_utf8(out).unwrap().replace("\x1b[1m", "").replace("\x1b[0m", "")
    }

    #[test]
    fn a_table_has_charts_and_says_what_is_inexact() {
        let expected = r"time  port      n                        rate  top
t1    8080  2,000  ████████████████    0.0123  /\t (1,500)
t2    8080    500  ████                  null
t3*   8080  1,000  ████████          1,234.50

port        trend      peak
8080  n     █▃▅       2,000
8080  rate  ▁ █    1,234.50

* still open, or cut short by the range
top is an estimate (error about 0.20%)
";
        assert_eq!(shown(REPLY), expected);
    }

    #[test]
    fn a_lone_rows_list_is_shown_whole() {
        let reply = r#"{"step": null, "approximate": {}, "partial": [], "warnings": [],
            "rows": [{"n": 3, "top": [{"value": "/", "count": 2}, {"value": "/a", "count": 1}]}]}"#;
        let expected = "n\n3\n\ntop  count\n/        2  ████████████████\n/a       1  ████████\n";
        assert_eq!(shown(reply), expected);
    }
}

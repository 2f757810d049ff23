//! Listing lookup tables, and loading one from a file.

use std::cell::Cell;
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rows, Table};
use cougar_ingest::format::{Decoded, decode_table};
use cougar_sql::batch::{Column, Values};
use cougar_sql::lookup::{Columns, MAX_ROWS};

use super::Host;
use super::statements::publish;
use crate::config::{table_bytes, tables_too_large};
use crate::definer::check_table_memory;
use crate::{ColumnReport, Error, ErrorKind, LoadReport, TableReport};

/// How many of the lines that do not fit an error names.
const LINES_NAMED: usize = 5;

pub(super) fn reports(catalog: &Catalog) -> Vec<TableReport> {
    let reports = catalog.tables().map(|table| TableReport {
        name: table.name.clone(),
        sql: table.sql.clone(),
        columns: table.columns.iter().map(|it| ColumnReport::new(&it.name, it.data_type)).collect(),
        key: table.key.iter().map(|column| table.columns[*column].name.clone()).collect(),
        rows: catalog.row_count(table) as u64,
        memory_bytes: catalog.rows()[&table.id].heap_bytes() as u64,
        readers: catalog.readers(table).into_iter().map(String::from).collect(),
    });
    reports.collect()
}

pub(super) fn load(
    host: &dyn Host,
    name: &str,
    file: &[u8],
    dry_run: bool,
) -> Result<LoadReport, Error> {
    let catalog = host.latest_catalog()?;
    let known = catalog.tables().map(|table| table.name.as_str());
    let table = catalog.table(name).ok_or_else(|| Error::not_found("table", name, known))?;
    let (mut parts, mut bytes) = (Vec::new(), 0);
    let (mut memory, limit) = (host.request_memory().reservation(), table_bytes(host.config()));
    let decoded = decode_table(table, file, host.now_micros(), &mut |columns| {
        // A copy has none of the decoder's spare capacity.
        let columns = Columns::from_iter(columns.iter().map(|it| Arc::new(Column::clone(it))));
        bytes += columns.iter().map(|column| column.heap_bytes()).sum::<usize>();
        if bytes <= limit {
            // As much again for the run that is made of them.
            memory.force(2 * bytes);
            parts.push(columns);
        }
    });
    let decoded = decoded.map_err(|cause| ErrorKind::Unreadable.because(cause))?;
    check_lines(&decoded)?;
    if bytes > limit {
        return Err(ErrorKind::BodyTooLarge.because(tables_too_large(host.config())));
    }
    if decoded.accepted > MAX_ROWS as u64 {
        return Err(ErrorKind::BodyTooLarge.because(format!("a table has at most {MAX_ROWS} rows")));
    }

    let counts = Cell::new((0, 0));
    let replace = |current: &Catalog| {
        let dropped =
            || ErrorKind::NotFound.because("the table was dropped while the file was read");
        let old = current.rows().get(&table.id).ok_or_else(dropped)?;
        let (mut catalog, version) = (current.clone(), current.version() + 1);
        let rows = Rows::empty(table).changed(&[], &parts, version);
        counts.set((rows.len() as u64, old.len() as u64));
        if rows.len() != old.len() || rows.lacking_in(old).next().is_some() {
            catalog.set_rows(Arc::new(rows), version);
        }
        check_table_memory(current, &catalog, host.config())
            .map_err(|cause| ErrorKind::BodyTooLarge.because(cause))?;
        Ok(catalog.into())
    };
    if dry_run {
        replace(&catalog)?;
    } else {
        host.change_catalog(&replace)?;
        publish(host).ok();
    }
    let (rows, rows_before) = counts.get();
    Ok(LoadReport { rows, rows_before, warnings: warnings(table, &parts, decoded.accepted - rows) })
}

fn check_lines(Decoded { rejected, rejects, .. }: &Decoded) -> Result<(), Error> {
    if *rejected == 0 {
        return Ok(());
    }
    let named =
        rejects.iter().take(LINES_NAMED).map(|it| format!("line {}: {}", it.line, it.reason));
    let mut named = Vec::from_iter(named);
    let more = rejected - named.len() as u64;
    named.extend((more > 0).then(|| format!("and {more} more")));
    let message = format!("nothing was loaded, since not every line fits: {}", named.join("; "));
    Err(ErrorKind::Unreadable.because(message))
}

fn warnings(table: &Table, parts: &[Columns], repeats: u64) -> Vec<String> {
    let is_null = |part: &Columns, index: usize| {
        part[index].valid.as_ref().is_some_and(|valid| !valid.contains(&true))
    };
    let columns = table.columns.iter().enumerate();
    let empty = columns
        .filter(|(index, _)| !parts.is_empty() && parts.iter().all(|it| is_null(it, *index)));
    let empty =
        empty.map(|(_, it)| format!("no row has a {}; is its field's name right?", it.name));
    let repeated = (repeats > 0)
        .then(|| format!("{repeats} of the rows had the key of an earlier one, and replaced it"));
    let is_garbled = parts.iter().flatten().any(|column| {
        matches!(&column.values, Values::Text(it) if it.dictionary.parts().0.contains('\u{fffd}'))
    });
    let garbled = is_garbled
        .then(|| "some text has \u{fffd} in place of a letter; save the file as UTF-8".into());
    repeated.into_iter().chain(empty).chain(garbled).collect()
}

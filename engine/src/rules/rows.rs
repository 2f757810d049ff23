//! A rule's rows for its subscribers, read from the log.
//!
//! A row's id is its place there: the log, its record's end, and its number in that record. No place
//! is used twice, even by a rule that is dropped and made again, or on a node that has lost its log.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use cougar_aggregator::catalog::Rule;
use cougar_ingest::log::Log;
use cougar_ingest::record::Record;
use cougar_sql::batch::Batch;
use serde::{Serialize, Serializer};

use crate::history::{History, break_if};
use crate::partition::RecentRecords;
use crate::{Error, ErrorKind, RowsFrom, RuleRow, RuleRows};

const MAX_REPLY_BYTES: usize = 512 << 10;
const MAX_SCANNED_BYTES: usize = 32 << 20;

/// Also a cursor, for the rows after it. As one, row 0 stands for the whole record.
#[derive(Clone, Copy)]
pub(super) struct RowId {
    pub log: u64,
    pub end: u64,
    pub row: u64,
}

impl RowId {
    pub fn log_tag(log: &dyn Log) -> u64 {
        xxhash_rust::xxh3::xxh3_64(log.id().as_bytes()) >> 16
    }

    fn parse(text: &str) -> Option<Self> {
        let (log, (end, row)) =
            text.split_once('-').and_then(|(log, rest)| Some((log, rest.split_once('-')?)))?;
        Some(Self {
            log: u64::from_str_radix(log, 16).ok()?,
            end: end.parse().ok()?,
            row: row.parse().ok()?,
        })
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:012x}-{}-{}", self.log, self.end, self.row)
    }
}

/// One row as a JSON object.
pub(super) struct JsonRow<'a>(pub &'a Rule, pub &'a Batch, pub usize);

impl Serialize for JsonRow<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(rule, batch, row) = self;
        let cells = rule.plan.columns().iter().zip(&batch.columns);
        out.collect_map(cells.map(|(named, column)| (&named.name, column.value(*row))))
    }
}

/// A reply in the making.
struct Page<'a> {
    rule: &'a Rule,
    cursor: RowId,
    rows: Vec<RuleRow>,
    bytes: usize,
}

impl Page<'_> {
    /// Adds the rows after the cursor, and moves it past them. Breaks once the page is full.
    fn add(&mut self, record: Record<'_>) -> Result<ControlFlow<()>, Error> {
        let end = record.end;
        let (seen, mut number) = (if end == self.cursor.end { self.cursor.row } else { 0 }, 0);
        for batch in record.batches() {
            let batch = batch?;
            for row in seen.saturating_sub(number) as usize..batch.rows() {
                if self.bytes > MAX_REPLY_BYTES {
                    return Ok(ControlFlow::Break(()));
                }
                self.cursor = RowId { end, row: number + row as u64 + 1, ..self.cursor };
                let json = serde_json::to_string(&JsonRow(self.rule, &batch, row))
                    .expect("a row is plain data");
                self.bytes += json.len() + 64;
                self.rows.push(RuleRow { id: self.cursor.to_string(), json });
            }
            number += batch.rows() as u64;
        }
        self.cursor = RowId { end, row: 0, ..self.cursor };
        Ok(ControlFlow::Continue(()))
    }

    /// The rows that are still to come are in the records that end after this.
    fn position(&self) -> u64 {
        self.cursor.end.saturating_sub((self.cursor.row > 0).into())
    }
}

pub(crate) fn read_rows(
    history: &Arc<History>,
    name: &str,
    from: &RowsFrom,
) -> Result<RuleRows, Error> {
    let (rule, since, end, listed, deleted_to) = history.partition.read(|head| {
        let catalog = &head.metadata.catalog;
        let known = catalog.rules().map(|rule| rule.name.as_str());
        let rule = catalog.rule(name).ok_or_else(|| Error::not_found("rule", name, known))?;
        let since = head.metadata.rules.since.get(&rule.id).copied().unwrap_or(head.position);
        let listed = head.metadata.rules.recent.get(&rule.id).cloned().unwrap_or_default();
        let deleted = head.metadata.deletions.iter().rfind(|it| it.stream == rule.id);
        Ok::<_, Error>((
            rule.clone(),
            since,
            head.position,
            listed,
            deleted.map_or(0, |it| it.until),
        ))
    })?;
    let unlisted_to = listed.forgotten;
    let (log, start) = (RowId::log_tag(&*history.log), history.log.start());
    let at = |end| RowId { log, end, row: 0 };
    let (cursor, mut gap) = match from {
            RowsFrom::Start => (at(start.max(since)), false),
            RowsFrom::Recent(rows) => (recent(&listed, *rows, start, at(end)), false),
            RowsFrom::After(id) => match RowId::parse(id) {
                Some(id) if id.log != log => (at(0), true),
                Some(id) => (id, false),
                None => return Err(ErrorKind::Invalid.because(format!("\"{id:.60}\" is not a row's id; give one that the rule has sent, or 0 for its first row"))),
            },
        };
    let mut page = Page {
        rule: &rule,
        cursor: if cursor.end < since { at(since) } else { cursor },
        rows: Vec::new(),
        bytes: 0,
    };
    if page.position() < start.min(unlisted_to) {
        (page.cursor, gap) = (at(start), true);
    }
    // A row's number in its record may have changed under a cursor that stands inside one.
    gap |=
        matches!(from, RowsFrom::After(_)) && page.cursor.row > 0 && page.cursor.end <= deleted_to;
    let wanted_from = page.position();
    let mut reader = history.unpinned_reader(wanted_from);
    let (first, mut scanned_bytes) = (reader.position(), 0);
    let mut read = || {
        // Where the rule's records are not listed, every record has to be looked at.
        let mut flow = reader.read(unlisted_to, |record| {
            scanned_bytes += record.bytes.len();
            if record.events()?.is_none_or(|events| events.stream != rule.id) {
                page.cursor = at(record.end);
            } else if page.add(record)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            Ok(break_if(scanned_bytes > MAX_SCANNED_BYTES))
        })?;
        for record in &listed.records {
            if flow.is_continue() && record.end > page.position() {
                gap |= record.end <= first;
                reader.skip_to(record.after);
                flow = reader.read(record.end, |record| page.add(record))?;
            }
        }
        Ok(flow.is_break())
    };
    // A subscriber pins nothing, so the log may move on under it. Asking again shows the gap.
    let more = match read() {
        Ok(more) if first == start.max(wanted_from) => more,
        Err(error) if history.log.start() <= first => return Err(error),
        _ => return Err(ErrorKind::Unavailable.because("the log has moved on; try again")),
    };
    let next = if more || page.cursor.end > end { page.cursor } else { at(end) };
    Ok(RuleRows { rows: page.rows, next: next.to_string(), more, gap })
}

/// The cursor before the last `rows` of the listed rows.
fn recent(listed: &RecentRecords, mut rows: u64, start: u64, mut cursor: RowId) -> RowId {
    for record in listed.records.iter().rev().take_while(|record| record.after >= start) {
        if rows == 0 {
            break;
        }
        let taken = rows.min(record.rows);
        (cursor.end, cursor.row) = if taken == record.rows {
            (record.after, 0)
        } else {
            (record.end, record.rows - taken)
        };
        rows -= taken;
    }
    cursor
}

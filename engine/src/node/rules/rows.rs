//! A rule's rows for its subscribers, read from the log.
//!
//! A row's id is its place there: the log, its record's end, and its number in that record. No place
//! is used twice, even by a rule that is dropped and made again, or on a node that has lost its log.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::ops::ControlFlow;

use cougar_aggregator::catalog::Rule;
use cougar_ingest::log::Log;
use cougar_ingest::record::{self, Entry};
use cougar_sql::batch::Batch;
use serde::{Serialize, Serializer};

use crate::node::Core;
use crate::node::apply::damaged;
use crate::{Error, ErrorKind, RowsFrom, RuleRow, RuleRows};

/// A subscriber within this many records of a rule's last reads no others.
const RECORDS_LISTED: usize = 256;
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

/// Where each rule's latest records lie.
pub(in crate::node) struct RecentRecords {
    /// Nothing is known of the records up to here.
    started_at: u64,
    by_rule: BTreeMap<u64, Listed>,
}

#[derive(Clone, Default)]
struct Listed {
    /// The end of the last record that has left the list.
    forgotten: u64,
    records: VecDeque<Located>,
}

#[derive(Clone, Copy)]
struct Located {
    after: u64,
    end: u64,
    rows: u64,
}

impl RecentRecords {
    pub fn new(started_at: u64) -> Self {
        Self { started_at, by_rule: BTreeMap::new() }
    }

    pub fn note(&mut self, rule: u64, after: u64, end: u64, rows: u64) {
        let listed = self.by_rule.entry(rule).or_default();
        if listed.records.len() == RECORDS_LISTED {
            listed.forgotten = listed.records.pop_front().map_or(0, |oldest| oldest.end);
        }
        listed.records.push_back(Located { after, end, rows });
    }

    pub fn retain(&mut self, is_rule: impl Fn(u64) -> bool) {
        self.by_rule.retain(|rule, _| is_rule(*rule));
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
    fn add(&mut self, end: u64, record: &[u8]) -> Result<ControlFlow<()>, Error> {
        let (seen, mut number) = (if end == self.cursor.end { self.cursor.row } else { 0 }, 0);
        for batch in record::batches(record) {
            let batch = batch.map_err(|cause| damaged(end, &cause))?;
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

impl Core {
    pub(in crate::node) fn rule_rows(
        &self,
        name: &str,
        from: &RowsFrom,
    ) -> Result<RuleRows, Error> {
        let state = self.state.lock();
        let (catalog, end) = (state.books.catalog.clone(), state.position);
        let known = catalog.rules().map(|rule| rule.name.as_str());
        let rule = catalog.rule(name).ok_or_else(|| Error::not_found("rule", name, known))?;
        let since = state.books.rules.since.get(&rule.id).copied().unwrap_or(end);
        let listed = state.rule_records.by_rule.get(&rule.id).cloned().unwrap_or_default();
        let unlisted_to = listed.forgotten.max(state.rule_records.started_at);
        drop(state);

        let (log, start) = (RowId::log_tag(&*self.log), self.log.start());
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
            rule,
            cursor: if cursor.end < since { at(since) } else { cursor },
            rows: Vec::new(),
            bytes: 0,
        };
        if page.position() < start.min(unlisted_to) {
            (page.cursor, gap) = (at(start), true);
        }
        let mut more = page.position() < unlisted_to && self.scan(&mut page, unlisted_to)?;
        for located in listed.records {
            if more || located.end <= page.position() {
                continue;
            }
            gap |= located.end <= start;
            self.read_rows(located.after.max(start), located.end, |end, record| {
                let flow = page.add(end, record)?;
                more = flow.is_break();
                Ok(flow)
            })?;
        }
        let next = if more || page.cursor.end > end { page.cursor } else { at(end) };
        Ok(RuleRows { rows: page.rows, next: next.to_string(), more, gap })
    }

    /// Looks through the log for the rule's records, and says whether it stopped short of `to`.
    fn scan(&self, page: &mut Page<'_>, to: u64) -> Result<bool, Error> {
        let refused: BTreeSet<u64> =
            self.state.lock().books.refused.range(page.position()..=to).copied().collect();
        let (mut scanned_bytes, mut stopped) = (0, false);
        self.read_rows(page.position(), to, |end, record| {
            let entry = record::entry(record).map_err(|cause| damaged(end, &cause))?;
            scanned_bytes += record.len();
            if matches!(entry, Entry::Events(events) if events.stream == page.rule.id)
                && !refused.contains(&end)
            {
                stopped = page.add(end, record)?.is_break();
            } else {
                page.cursor = RowId { end, row: 0, ..page.cursor };
            }
            stopped |= scanned_bytes > MAX_SCANNED_BYTES;
            Ok(if stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(stopped)
    }

    /// A subscriber pins nothing, so the log may move on under it. Asking again then shows the gap.
    fn read_rows(
        &self,
        from: u64,
        to: u64,
        visit: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        self.read_log(from, to, visit).map_err(|error| match from < self.log.start() {
            true => ErrorKind::Unavailable.because("the log has moved on; try again"),
            false => error,
        })
    }
}

/// The cursor before the last `rows` of the listed rows.
fn recent(listed: &Listed, mut rows: u64, start: u64, mut cursor: RowId) -> RowId {
    for located in listed.records.iter().rev().take_while(|located| located.after >= start) {
        if rows == 0 {
            break;
        }
        let taken = rows.min(located.rows);
        (cursor.end, cursor.row) = if taken == located.rows {
            (located.after, 0)
        } else {
            (located.end, located.rows - taken)
        };
        rows -= taken;
    }
    cursor
}

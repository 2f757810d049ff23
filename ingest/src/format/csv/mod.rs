//! CSV and TSV, as programs write them and as people save them.

pub mod header;
pub mod split;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::header::Candidate;
use self::split::{Dialect, Fault, Piece, Record, Splitter, Visit};
use super::lines::{Line, Lines, padding};
use super::names::Projection;
use super::number::{self, DecimalMark};
use super::options::Options;
use super::pieces::SplitPoints;
use super::rows::{Cell, RowBuilder, Rows, Slot, UNUSED_SLOT, quoted};
use super::{DecoderState, Format, MAX_LINE_BYTES};

/// How many records of a body are searched for a number that shows the decimal mark, unless they
/// leave a doubt.
const RECORDS_FOR_DECIMAL_MARK: usize = 64;

/// Control-Z, which `copy a.csv+b.csv` leaves on a last line.
const DOS_END_OF_FILE: u8 = 0x1a;

/// A source's dialect and header, as read from its start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    dialect: Dialect,
    /// Names rather than slots, so that a column added later finds its field. Empty with no header.
    header: Vec<String>,
    decimal_mark: Option<DecimalMark>,
}

struct Csv {
    projection: Projection,
    has_header: bool,
    delimiter: Option<u8>,
    usual_delimiter: u8,
    /// With no header, the slot of each field.
    positions: Vec<Slot>,
    number_slots: Vec<Slot>,
    time: Option<(String, Slot)>,
}

pub(super) fn build(options: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    let has_header = options.get("header").map_or(Ok(true), |text| {
        number::boolean(text)
            .ok_or_else(|| format!("header is true or false, not {}", quoted(text)))
    })?;
    let delimiter = options.get("delimiter").map(|text| match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        [byte @ 1..0x80] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err(format!("delimiter is one ASCII character or '\\t', not {}", quoted(text))),
    });
    let (columns, mut projection) = (&options.stream.columns, projection.clone());
    let fields = || columns.iter().filter_map(|column| Some((column.field()?, column.data_type)));
    let positions: Vec<Slot> = fields().map(|(field, _)| projection.add(field)).collect();
    let numbers = fields().zip(&positions).filter(|((_, data_type), _)| data_type.is_number());
    let time = options.stream.time.and_then(|at| columns[at].field());
    let time = time.map(|field| (field.into(), projection.add(field)));
    Ok(Box::new(Csv {
        projection,
        has_header,
        delimiter: delimiter.transpose()?,
        usual_delimiter: if options.format_name == "tsv" { b'\t' } else { b',' },
        number_slots: numbers.map(|(_, slot)| *slot).collect(),
        positions,
        time,
    }))
}

impl Format for Csv {
    fn read(
        &self,
        lines: &mut Lines,
        rows: &mut Rows,
        decoder_state: &mut DecoderState,
    ) -> Result<(), String> {
        let bytes = rows.text().as_bytes();
        let table = match &mut decoder_state.table {
            Some(table) => table,
            None => {
                let Some(first) = self.first_row(bytes) else {
                    return skip_blank_body(lines, rows);
                };
                decoder_state.table.insert(self.start(first, lines, rows)?)
            }
        };
        let slots =
            if self.has_header { self.slots(&table.header) } else { self.positions.clone() };
        let mut splitter = Splitter::new(bytes, table.dialect);
        if table.decimal_mark.is_none() {
            let start = lines.start().unwrap_or(bytes.len());
            table.decimal_mark = self.decimal_mark(rows.text(), start, &mut splitter, &slots);
            splitter.rewind();
        }
        rows.set_decimal_mark(table.decimal_mark);
        while let Some(start) = lines.start() {
            let mut filler = Filler { row: rows.begin(), slots: &slots, has_extra: false };
            let record = splitter.record(start, &mut filler);
            let has_extra = filler.has_extra;
            let line = Line::new(lines.number(), record.range.clone());
            lines.move_to(record.next, record.lines);
            if table.is_no_data(bytes, &record, slots.len()) {
                rows.skip();
            } else if let Some(fault) = record.fault {
                rows.unmatched(line, explain(fault).into());
            } else if has_extra && self.has_header {
                rows.unmatched(line, too_many_fields(&record, table));
            } else {
                rows.accept(line);
            }
        }
        Ok(())
    }

    /// A line break may lie within quotes.
    fn split_points(&self, _: &[u8], _: &DecoderState) -> SplitPoints {
        SplitPoints::Nowhere
    }

    fn whole_records(&self, head: &[u8], bytes: &[u8]) -> usize {
        let first = bytes.contains(&b'"').then(|| self.first_row(head)).flatten();
        let Some(first) = first else { return super::lines::whole_lines(bytes) };
        whole_records(bytes, 0, first.dialect).last().map_or(0, |record| record.next)
    }

    fn is_full_row(&self, head: &[u8], bytes: &[u8]) -> bool {
        self.first_row(head).is_some_and(|Candidate { dialect, names, .. }| {
            let row = Splitter::new(bytes, dialect).record(0, &mut |_, _| {});
            row.next == bytes.len() && row.fault.is_none() && row.fields >= names.len()
        })
    }

    fn first_record_end(&self, head: &[u8]) -> Option<usize> {
        let Candidate { dialect, record, names } = self.first_row(head)?;
        let start = if self.has_header { record.next } else { record.range.start };
        let table = Table { dialect, header: Vec::new(), decimal_mark: None };
        let is_data = |record: &Record| !table.is_no_data(head, record, names.len());
        whole_records(head, start, dialect).find(is_data).map(|record| record.next)
    }
}

impl Csv {
    /// The likeliest header or, if the stream has none, the first row; `None` if all is blank.
    fn first_row(&self, bytes: &[u8]) -> Option<Candidate> {
        let (delimiters, start) = header::delimiters(bytes, self.delimiter, self.usual_delimiter);
        if self.has_header && !self.positions.is_empty() {
            let matches = |row: &Candidate| {
                self.slots(&row.names).into_iter().filter(|slot| *slot != UNUSED_SLOT).count()
            };
            return header::find(bytes, (delimiters, start), self.projection.width() - 1, matches);
        }
        // A first field may well start with `#`, as a colour, a channel or an order's number does.
        let is_data = |row: &Candidate| {
            !row.is_comment()
                || row.names.len() >= self.positions.len()
                    && !row.names[0].starts_with("# ")
                    && self.slots(&row.names).iter().all(|slot| *slot == UNUSED_SLOT)
        };
        let firsts = delimiters
            .into_iter()
            .filter_map(|delimiter| header::rows(bytes, start, delimiter).find(is_data));
        firsts.min_by_key(|row| self.positions.len().max(2).saturating_sub(row.names.len()))
    }

    /// Checks the header, and skips it with whatever is above it.
    fn start(&self, first: Candidate, lines: &mut Lines, rows: &mut Rows) -> Result<Table, String> {
        let Candidate { dialect, record, names } = first;
        if self.has_header {
            self.check_header(&names, &record, rows.text())?;
        }
        let end = if self.has_header { record.next } else { record.range.start };
        let above = &rows.text().as_bytes()[..end];
        let mut count = above[padding(above)..].split_inclusive(|it| *it == b'\n').count();
        lines.move_to(end, count as u32);
        count -= if self.has_header { record.lines as usize - 1 } else { 0 };
        (0..count).for_each(|_| rows.skip());
        let header = if self.has_header { names } else { Vec::new() };
        Ok(Table { dialect, header, decimal_mark: None })
    }

    fn check_header(&self, names: &[String], record: &Record, text: &str) -> Result<(), String> {
        if record.is_open && record.next < text.len() && record.fault.is_none() {
            return Err("the header does not end within the limit of 64 KiB".into());
        }
        let slots = self.slots(names);
        let row = quoted(&text[record.range.clone()]);
        if !text.contains('\n') && self.runs_into_rows(names, &slots) {
            return Err(format!(
                "the header {row} runs on into the rows, with no line end; curl -d removes \
                 newlines, and --data-binary keeps them"
            ));
        }
        if !self.positions.is_empty() && slots.iter().all(|slot| *slot == UNUSED_SLOT) {
            let declared: Vec<_> = self.projection.iter().map(|(name, _)| name).take(16).collect();
            return Err(format!(
                "no header names any of the stream's fields ({}); the first row is {row}. Name a \
                 column's field with FROM, set delimiter, or set header = false if there is none",
                declared.join(", ")
            ));
        }
        match &self.time {
            Some((name, slot)) if !slots.contains(slot) => Err(format!(
                "the header {row} lacks the time, {}; name its field with FROM",
                quoted(name)
            )),
            _ => Ok(()),
        }
    }

    /// Whether the header runs on into data, as it does when the file's line breaks have been lost.
    fn runs_into_rows(&self, names: &[String], slots: &[Slot]) -> bool {
        let missing = self.projection.iter().filter(|(_, slot)| !slots.contains(slot));
        let missing: Vec<_> = missing.map(|(name, _)| name.to_lowercase()).collect();
        let is_joined =
            |name: &String| missing.iter().any(|it| name.to_lowercase().starts_with(it));
        let is_value = |name: &String| name.starts_with(|first: char| first.is_ascii_digit());
        let after_the_named = slots.iter().rposition(|slot| *slot != UNUSED_SLOT).map(|at| at + 1);
        let rest = &names[after_the_named.unwrap_or(names.len())..];
        rest.len() > 1 && rest.iter().any(|name| is_joined(name) || is_value(name))
    }

    /// People also head a column "Latency (ms)" for `latency_ms`, so punctuation is tried last.
    fn slots(&self, header: &[String]) -> Vec<Slot> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
        }
        let names: Vec<&str> = header.iter().map(String::as_str).collect();
        let mut slots = self.projection.slots(&names);
        let same = |a: &str, b: &str| letters(a).eq(letters(b)) && letters(a).next().is_some();
        self.projection.assign(&names, &mut slots, same);
        slots
    }

    /// The one decimal mark that the first records' numbers show, if they agree. Where they show
    /// none and it may matter, the first number in the body that does.
    fn decimal_mark(
        &self,
        text: &str,
        mut start: usize,
        splitter: &mut Splitter,
        slots: &[Slot],
    ) -> Option<DecimalMark> {
        let (mut point, mut comma) = (false, false);
        // Spreadsheets write semicolons where the comma is taken for decimals.
        let delimiter = splitter.dialect.delimiter;
        let mut in_doubt = delimiter == b';';
        for record in 1.. {
            let look = &mut |index: usize, piece: Piece| {
                if slots.get(index).is_some_and(|slot| self.number_slots.contains(slot)) {
                    let number = text[piece.range].trim();
                    let mark = number::evident_mark(number);
                    in_doubt |=
                        number::is_ambiguous(number) && (delimiter != b',' || number.contains(','));
                    point |= mark == Some(DecimalMark::Point);
                    comma |= mark == Some(DecimalMark::Comma);
                }
            };
            start = splitter.record(start, look).next;
            let is_enough = record >= RECORDS_FOR_DECIMAL_MARK && (point || comma || !in_doubt);
            if start == text.len() || is_enough {
                break;
            }
        }
        (point != comma).then_some(if point { DecimalMark::Point } else { DecimalMark::Comma })
    }
}

impl Table {
    /// Whether the record is blank, a comment, or the header again where files were joined.
    #[inline(always)]
    fn is_no_data(&self, bytes: &[u8], record: &Record, width: usize) -> bool {
        let line = &bytes[record.range.clone()];
        let is_blank = |byte: &u8| {
            [self.dialect.delimiter, DOS_END_OF_FILE].contains(byte) || byte.is_ascii_whitespace()
        };
        let Some(&first) = line.first() else { return true };
        let unquoted = &line[usize::from(first == b'"')..];
        is_blank(&first) && line.iter().all(is_blank)
            || first == b'#' && record.fields < width
            || width > 1
                && self
                    .header
                    .first()
                    .is_some_and(|name| name.as_bytes().first() == unquoted.first())
                && self.is_header(bytes, record)
    }

    fn is_header(&self, bytes: &[u8], record: &Record) -> bool {
        let start = record.range.start;
        let line = &bytes[start..record.range.end];
        let mut same = record.fields == self.header.len()
            && line.strip_prefix(b"\"").unwrap_or(line).starts_with(self.header[0].as_bytes());
        if same {
            Splitter::new(line, self.dialect).record(0, &mut |index: usize, piece: Piece| {
                same &=
                    self.header.get(index).is_some_and(|it| *it.as_bytes() == line[piece.range]);
            });
        }
        same
    }
}

/// Skips a body that starts with no row, neither header nor data.
fn skip_blank_body(lines: &mut Lines, rows: &mut Rows) -> Result<(), String> {
    for line in lines {
        let text = rows.text()[line.range()].trim_start();
        let may_be_sep_line = line.number == 1;
        if !text.starts_with('#') && text.contains(char::is_alphanumeric) && !may_be_sep_line {
            return Err("the first row does not come within the limit of 64 KiB".into());
        }
        rows.skip();
    }
    Ok(())
}

/// Puts a record's fields in their slots.
struct Filler<'a> {
    row: RowBuilder<'a>,
    slots: &'a [Slot],
    /// There is text past the last field of the header.
    has_extra: bool,
}

impl Visit for Filler<'_> {
    #[inline(always)]
    fn field(&mut self, index: usize, piece: Piece) {
        match self.slots.get(index) {
            Some(slot) if !piece.has_doubled_quotes => {
                self.row.cells[*slot] = Cell::new(piece.range)
            }
            _ => self.unusual_field(index, piece.range),
        }
    }

    fn restart(&mut self) {
        self.row.cells.fill(Cell::MISSING);
        self.has_extra = false;
    }
}

impl Filler<'_> {
    #[cold]
    fn unusual_field(&mut self, index: usize, range: Range<usize>) {
        let text = &self.row.text[range];
        let parts = text.split_inclusive("\"\"").map(|part| part.strip_suffix('"').unwrap_or(part));
        match self.slots.get(index) {
            None => self.has_extra |= !text.trim().is_empty(),
            Some(&UNUSED_SLOT) => {}
            Some(&slot) => self.row.cells[slot] = self.row.rewritten(|out| out.extend(parts)),
        }
    }
}

/// The records from `start` that more text cannot change. A quote that is still open after the
/// longest record allowed is taken to be a stray one.
fn whole_records(bytes: &[u8], mut start: usize, dialect: Dialect) -> impl Iterator<Item = Record> {
    let mut splitter = Splitter::new(bytes, dialect);
    std::iter::from_fn(move || {
        start += padding(&bytes[start..]);
        let record = splitter.record(start, &mut |_, _| {});
        let is_stray = bytes.len() - start > MAX_LINE_BYTES && record.next < bytes.len();
        start = record.next;
        (!record.is_open || is_stray).then_some(record)
    })
}

fn explain(fault: Fault) -> &'static str {
    match fault {
        Fault::UnclosedQuote => "a field's opening quote is never closed",
        Fault::TextAfterQuote => {
            "text follows a field's closing quote; double a quote inside quotes"
        }
    }
}

fn too_many_fields(record: &Record, table: &Table) -> String {
    format!(
        "the row has {} fields and the header {}; a value that holds {:?} must be in quotes",
        record.fields,
        table.header.len(),
        char::from(table.dialect.delimiter)
    )
}

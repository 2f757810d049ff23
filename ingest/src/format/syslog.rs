//! Syslog lines by RFC 3164 and RFC 5424, as sent or as written to a file.

use std::ops::Range;

use cougar_sql::value::DataType;

use super::lines::{Lines, padding};
use super::names::Projection;
use super::options::{OWN_TIME, Options};
use super::rows::{Cell, RowBuilder, Rows, Slot, UNUSED_SLOT};
use super::{DecoderState, Format, OwnField, simd};

/// In the order of [`SyslogField`]. Those after the message are read only if a column asks for them.
const FIELDS: [&str; 9] =
    [OWN_TIME, "host", "app", "pid", "severity", "message", "facility", "msgid", "structured_data"];

#[derive(Clone, Copy)]
enum SyslogField {
    Time,
    Host,
    App,
    Pid,
    Severity,
    Message,
    Facility,
    MessageId,
    StructuredData,
}

const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];

const NOT_SYSLOG: &str =
    "the line does not start with a syslog time and host; check the stream's format";

struct Syslog {
    slots: Vec<Slot>,
}

pub(super) fn build(_: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    Ok(with_fields(projection))
}

pub(super) fn with_fields(projection: &Projection) -> Box<dyn Format> {
    Box::new(Syslog { slots: projection.slots(&FIELDS) })
}

impl Format for Syslog {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        rows.read_lines(lines, |rest, row| Parser { slots: &self.slots, rest, row }.line());
        Ok(())
    }

    fn fields(&self) -> Option<Vec<OwnField>> {
        let field = |(index, name): (usize, &str)| OwnField {
            name: name.into(),
            data_type: if name == OWN_TIME { DataType::Time } else { DataType::Text },
            by_default: index <= SyslogField::Message as usize,
        };
        Some(FIELDS.into_iter().enumerate().map(field).collect())
    }
}

struct Parser<'a, 'row> {
    slots: &'a [Slot],
    rest: Range<usize>,
    row: &'a mut RowBuilder<'row>,
}

impl<'row> Parser<'_, 'row> {
    fn line(&mut self) -> Result<(), String> {
        if self.ahead().starts_with(b"<") {
            self.priority().ok_or("the priority is not a number from <0> to <191>")?;
        }
        if self.ahead().starts_with(b"1 ") {
            self.word();
            self.modern().ok_or("the line ends within its RFC 5424 header or structured data")?;
        } else {
            self.traditional().ok_or(NOT_SYSLOG)?;
        }
        self.rest.start += padding(self.ahead());
        self.row.cells[self.slots[SyslogField::Message as usize]] = Cell::new(self.rest.clone());
        Ok(())
    }

    fn priority(&mut self) -> Option<()> {
        let length = self.ahead().iter().take(5).position(|byte| *byte == b'>')?;
        let priority: usize = self.row.text[self.rest.clone()][1..length].parse().ok()?;
        let names = [SEVERITIES[priority % 8], FACILITIES.get(priority / 8)?];
        for (part, name) in [SyslogField::Severity, SyslogField::Facility].into_iter().zip(names) {
            let slot = self.slots[part as usize];
            if slot != UNUSED_SLOT {
                self.row.cells[slot] = self.row.rewritten(|out| out.push_str(name));
            }
        }
        self.rest.start += length + 1;
        Some(())
    }

    /// `2024-03-05T10:00:00Z host app 123 ID [data] message`
    fn modern(&mut self) -> Option<()> {
        for part in [
            SyslogField::Time,
            SyslogField::Host,
            SyslogField::App,
            SyslogField::Pid,
            SyslogField::MessageId,
        ] {
            let word = self.word()?;
            self.put(part, word);
        }
        let (bytes, start, limit) = (self.row.text.as_bytes(), self.rest.start, self.rest.end);
        if self.ahead() == b"-" || self.ahead().starts_with(b"- ") {
            self.rest.start += 1;
        }
        while self.ahead().starts_with(b"[") && (start == self.rest.start || bytes[start] == b'[') {
            let mut at = simd::find(bytes, self.rest.start, limit, b'"', b']');
            while *bytes[..limit].get(at)? == b'"' {
                let (close, _) = simd::find_closing_quote(bytes, at + 1, limit)?;
                at = simd::find(bytes, close + 1, limit, b'"', b']');
            }
            self.rest.start = at + 1;
            self.put(SyslogField::StructuredData, start..at + 1);
        }
        self.rest.start += usize::from(self.ahead().starts_with(b" "));
        Some(())
    }

    /// `Mar  5 10:00:00 host app[123]: message`, or the same with an RFC 3339 time.
    fn traditional(&mut self) -> Option<()> {
        let mut time = self.word()?;
        // The time ends with the word that holds the clock, wherever day and year stand.
        for _ in 0..3 {
            if !self.text(time.clone()).contains(&b':') {
                time.end = self.word()?.end;
            }
        }
        self.text(time.clone()).contains(&b':').then_some(())?;
        self.put(SyslogField::Time, time);
        // A program that writes straight to the local socket gives no host.
        if !self.tag() {
            let host = self.word()?;
            self.put(SyslogField::Host, host);
            self.tag();
        }
        Some(())
    }

    /// Takes `app:`, `app[123]:` or `app[123]`, if one is next.
    fn tag(&mut self) -> bool {
        let (bytes, start) = (self.row.text.as_bytes(), self.rest.start);
        let word_end = simd::find(bytes, start, self.rest.end, b' ', b' ');
        let word = &bytes[start..word_end];
        let mut app = start..word_end - usize::from(word.ends_with(b":"));
        let bracket = simd::find(bytes, start, app.end, b'[', b'[');
        let close = simd::find(bytes, bracket, app.end, b']', b']');
        if bracket > start && close < app.end {
            self.put(SyslogField::Pid, bracket + 1..close);
            app.end = bracket;
            self.rest.start = close + 1 + usize::from(bytes[close + 1..word_end].starts_with(b":"));
        } else if word.ends_with(b":") && !word.ends_with(b"::") {
            self.rest.start = word_end;
        } else {
            return false;
        }
        self.put(SyslogField::App, app);
        self.rest.start += usize::from(self.ahead().starts_with(b" "));
        true
    }

    fn word(&mut self) -> Option<Range<usize>> {
        let spaces = self.ahead().iter().take_while(|byte| **byte == b' ').count();
        let start = self.rest.start + spaces;
        let end = simd::find(self.row.text.as_bytes(), start, self.rest.end, b' ', b' ');
        self.rest.start = self.rest.end.min(end + 1);
        (end > start).then_some(start..end)
    }

    fn put(&mut self, part: SyslogField, range: Range<usize>) {
        if self.text(range.clone()) != b"-" {
            self.row.cells[self.slots[part as usize]] = Cell::new(range);
        }
    }

    fn ahead(&self) -> &'row [u8] {
        self.text(self.rest.clone())
    }

    fn text(&self, range: Range<usize>) -> &'row [u8] {
        &self.row.text.as_bytes()[range]
    }
}

//! Logs that name their fields in a comment, which may change at any line: the W3C's extended format, as
//! IIS and CloudFront write it, and Zeek's.

use std::ops::Range;

use jiff::civil::{Date, Time};
use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::names::{Projection, alike};
use super::options::{OWN_TIME, Options};
use super::rows::{Cell, RowBuilder, Rows, Slot, UNUSED_SLOT};
use super::{DecoderState, Format};

/// They are stored with a source's position, so they must stay small.
const MAX_DIRECTIVE_BYTES: usize = 16 << 10;

/// What a source's latest comments have said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Directives {
    fields: Vec<String>,
    /// For a log whose lines have only the time of day.
    date: String,
    /// The time of day of the last line, or of `#Date`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    clock: Option<Time>,
}

impl Directives {
    /// Moves the date when the time of day passes midnight. A line may be written a little late.
    fn follow(&mut self, clock: &str) {
        let Ok(clock) = clock.parse::<Time>() else { return };
        let moved =
            self.clock.replace(clock).map_or(0, |last| last.duration_until(clock).as_mins());
        let step = match moved {
            ..-60 => Date::tomorrow,
            1_430.. => Date::yesterday,
            _ => return,
        };
        if let Ok(date) = self.date.parse().and_then(step) {
            self.date = date.to_string();
        }
    }
}

struct W3c {
    projection: Projection,
}

/// Where the present fields go.
struct Placing {
    slots: Vec<Slot>,
    /// The slot of `ts`, and the indexes of the `date` and `time` that it is joined from.
    time: Option<(Slot, Option<usize>, usize)>,
}

pub(super) fn build(_: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    Ok(Box::new(W3c { projection: projection.clone() }))
}

/// The names in a `#Fields:` or `#fields` line.
pub fn field_names(line: &str) -> Option<impl Iterator<Item = &str>> {
    let names = line.strip_prefix("#Fields:").or_else(|| line.strip_prefix("#fields\t"))?;
    Some(names.split_ascii_whitespace())
}

impl Format for W3c {
    fn read(
        &self,
        lines: &mut Lines,
        rows: &mut Rows,
        state: &mut DecoderState,
    ) -> Result<(), String> {
        let directives = state.directives.get_or_insert_default();
        let (mut placing, mut values) = (self.placing(&directives.fields), Vec::new());
        for line in lines {
            let text = &rows.text()[line.range()];
            if !text.starts_with('#') {
                rows.read_line(line, |line, row| placing.read(line, directives, &mut values, row));
                continue;
            }
            rows.skip();
            if let Some(names) = field_names(text) {
                let fits = text.len() <= MAX_DIRECTIVE_BYTES;
                directives.fields = names.take_while(|_| fits).map(String::from).collect();
                placing = self.placing(&directives.fields);
            } else if let Some(date) = text.strip_prefix("#Date:") {
                let (date, clock) = date.trim().split_once(' ').unwrap_or((date.trim(), ""));
                directives.date = date.chars().take(16).collect();
                directives.clock = clock.parse().ok();
            }
        }
        Ok(())
    }
}

impl W3c {
    fn placing(&self, fields: &[String]) -> Placing {
        let index = |name| fields.iter().position(|field| field == name);
        let slot = self.projection.iter().find(|(name, _)| alike(name, OWN_TIME));
        let time = slot.filter(|_| index(OWN_TIME).is_none()).zip(index("time"));
        Placing {
            slots: self.projection.slots(&Vec::from_iter(fields.iter().map(String::as_str))),
            time: time.map(|((_, slot), time)| (slot, index("date"), time)),
        }
    }
}

impl Placing {
    fn read(
        &self,
        line: Range<usize>,
        directives: &mut Directives,
        values: &mut Vec<Range<usize>>,
        row: &mut RowBuilder,
    ) -> Result<(), String> {
        let (text, named) = (row.text, self.slots.len());
        if named == 0 {
            return Err("no #Fields line of at most 16 KiB comes before it".into());
        }
        split(text, line, values);
        if values.len() != named {
            return Err(format!("the line has {} fields, and #Fields names {named}", values.len()));
        }
        for (slot, range) in self.slots.iter().zip(&*values).filter(|it| *it.0 != UNUSED_SLOT) {
            row.cells[*slot] = match &text[range.clone()] {
                "-" => Cell::NULL,
                "(empty)" => Cell::new(range.start..range.start),
                value => match value.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                    Some(inner) => row.rewritten(|out| out.push_str(&inner.replace("\"\"", "\""))),
                    None => Cell::new(range.clone()),
                },
            };
        }
        if let Some((slot, date, time)) = self.time {
            if date.is_none() {
                directives.follow(&text[values[time].clone()]);
            }
            let date = date.map_or(&*directives.date, |index| &text[values[index].clone()]);
            row.cells[slot] =
                row.rewritten(|out| out.extend([date, " ", &text[values[time].clone()]]));
        }
        Ok(())
    }
}

/// Cuts at tabs if the line has one, and else at the spaces that are not within a quoted value.
fn split(text: &str, line: Range<usize>, values: &mut Vec<Range<usize>>) {
    let has_tabs = text[line.clone()].contains('\t');
    let end = if has_tabs { line.end } else { line.start + text[line.clone()].trim_end().len() };
    let mut start = line.start;
    values.clear();
    while start <= end {
        let rest = &text[start..end];
        let closing = || rest.strip_prefix('"')?.find("\" ").map(|length| length + 2);
        let length = match has_tabs {
            true => rest.find('\t'),
            false if rest.starts_with('"') => {
                closing().or_else(|| rest.find(' ').filter(|_| !rest.ends_with('"')))
            }
            false => rest.find(' '),
        };
        values.push(start..start + length.unwrap_or(rest.len()));
        start += length.unwrap_or(rest.len()) + 1;
        // A line of stray quotes would otherwise be searched once for each.
        if values.len() > MAX_DIRECTIVE_BYTES / 16 {
            return;
        }
    }
}

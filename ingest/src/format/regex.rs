//! Lines of any layout, whose fields are the named groups of a regular expression.

use cougar_sql::value::DataType;
use regex::Regex;

use super::lines::Lines;
use super::names::Projection;
use super::options::Options;
use super::rows::{Cell, Rows, Slot, UNUSED_SLOT};
use super::{DecoderState, Format, OwnField};

struct Pattern {
    regex: Regex,
    /// The index of each projected group, and its slot.
    groups: Vec<(usize, Slot)>,
    /// The slot for what follows the match.
    rest: Slot,
    mismatch: &'static str,
}

pub(super) fn build(options: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    let pattern = options.get("pattern").ok_or(
        r"format = 'regex' needs a pattern with named groups, such as pattern = '^(?P<level>\w+) '",
    )?;
    let regex = Regex::new(pattern).map_err(|error| format!("the pattern is faulty: {error}"))?;
    let mismatch = "the line does not match the stream's pattern";
    Ok(with_groups(regex, projection, UNUSED_SLOT, mismatch))
}

pub(super) fn with_groups(
    regex: Regex,
    projection: &Projection,
    rest: Slot,
    mismatch: &'static str,
) -> Box<dyn Format> {
    let names: Vec<&str> = regex.capture_names().map(Option::unwrap_or_default).collect();
    let groups = projection.slots(&names).into_iter().enumerate();
    let groups = groups.filter(|(_, slot)| *slot != UNUSED_SLOT).collect();
    Box::new(Pattern { regex, groups, rest, mismatch })
}

impl Format for Pattern {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        let mut places = self.regex.capture_locations();
        rows.read_lines(lines, |line, row| {
            let found = self.regex.captures_read(&mut places, &row.text[line.clone()]);
            row.cells[self.rest] =
                Cell::new(line.start + found.ok_or(self.mismatch)?.end()..line.end);
            for &(group, slot) in &self.groups {
                if let Some((start, end)) = places.get(group) {
                    row.cells[slot] = Cell::new(line.start + start..line.start + end);
                }
            }
            Ok(())
        });
        Ok(())
    }

    fn fields(&self) -> Option<Vec<OwnField>> {
        let field = |name: &str| OwnField {
            name: name.into(),
            data_type: DataType::Text,
            by_default: true,
        };
        Some(self.regex.capture_names().flatten().map(field).collect())
    }
}

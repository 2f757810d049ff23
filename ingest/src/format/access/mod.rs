//! Web servers' access logs: common, combined, or any nginx or Apache layout.

mod layout;
mod request;
mod spaces;
mod step;
mod time;

use std::ops::Range;

use cougar_sql::value::DataType;

use self::layout::Layout;
use self::spaces::Spaces;
use self::step::{Step, starts_with};
use self::time::LineTime;
use super::lines::Lines;
use super::names::{Projection, alike};
use super::options::Options;
use super::rows::{Cell, RowBuilder, Rows, Slot, UNUSED_SLOT, quoted};
use super::{DecoderState, Format, OwnField};

struct Access {
    layout: Layout,
    steps: Vec<Step>,
    time: LineTime,
    has_time_format: bool,
    spaces: Option<Spaces>,
    /// With no `log_format`: a line may end after the common log's fields.
    is_default: bool,
    /// Pairs of slots to copy from and to, where columns name one variable in two ways, such as
    /// `client` and `remote_addr`.
    copies: Vec<(Slot, Slot)>,
    /// The variable whose first address is the client, and the client's slot.
    forwarded: Option<(usize, Slot)>,
}

/// In the common log format: the index of the user's step, and the number of steps.
const USER_STEP: usize = 2;
const COMMON_STEPS: usize = 7;

pub(super) fn build(options: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    let format = options.get("log_format");
    let layout = Layout::parse(format.unwrap_or(layout::COMBINED))?;
    let (names, mut copies) = (layout.names(), Vec::new());
    let index_of =
        |name: &str| names.iter().find(|known| alike(known.0, name)).map(|known| known.1);
    let typed = options.stream.columns.iter().filter(|column| column.data_type != DataType::Text);
    let typed = Vec::from_iter(typed.filter_map(|column| index_of(column.field()?)));
    let mut before = &layout.before;
    let mut steps = Vec::new();
    for (index, variable) in layout.variables.iter().enumerate() {
        let may_be_last = format.is_none() && index == COMMON_STEPS - 1;
        let after = if may_be_last { "" } else { &variable.after };
        steps.push(Step::new(variable, before, after, !typed.contains(&index)));
        before = &variable.after;
    }
    let mut forwarded = None;
    for (name, slot) in projection.iter() {
        let Some(&(name, index, ..)) = names.iter().find(|known| alike(known.0, name)) else {
            continue;
        };
        if name == "client" && layout.variables[index].column() != name {
            forwarded = Some((index, slot));
            continue;
        }
        let is_part = layout.variables[index].parts().contains(&name);
        let target = match layout::REQUEST_PARTS.iter().position(|part| *part == name) {
            Some(part) if is_part => &mut steps[index].parts.get_or_insert([UNUSED_SLOT; 4])[part],
            _ => &mut steps[index].slot,
        };
        match *target {
            UNUSED_SLOT => *target = slot,
            first => copies.push((first, slot)),
        }
    }
    Ok(Box::new(Access {
        time: LineTime::of(&layout),
        has_time_format: options.get("time_format").is_some(),
        spaces: Spaces::new(&layout),
        is_default: format.is_none(),
        layout,
        steps,
        copies,
        forwarded,
    }))
}

/// Whether a layout's only `client` is the first address of X-Forwarded-For.
pub(super) fn takes_client_from_list(log_format: &str) -> bool {
    Layout::parse(log_format).is_ok_and(|layout| layout.client_list().is_some())
}

impl Format for Access {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        let mut values = Vec::new();
        let needs_values =
            self.time.is_split() || self.spaces.is_some() || self.forwarded.is_some();
        rows.read_lines(lines, |line, row| {
            match needs_values {
                true => self.parse_with_care(line, row, &mut values)?,
                false => self.parse(line, row, |_| {})?,
            }
            self.copies.iter().for_each(|(from, to)| row.cells[*to] = row.cells[*from]);
            Ok(())
        });
        Ok(())
    }

    fn time_pattern(&self) -> Option<&str> {
        self.time.pattern(self.has_time_format)
    }

    fn fields(&self) -> Option<Vec<OwnField>> {
        let mut fields = self.layout.fields();
        fields.sort_by_key(|field| field.name != super::options::OWN_TIME);
        Some(fields)
    }
}

impl Access {
    /// For a layout with a time in parts, a list of clients, or values that may hold spaces.
    #[inline(never)]
    fn parse_with_care(
        &self,
        line: Range<usize>,
        row: &mut RowBuilder,
        values: &mut Vec<Range<usize>>,
    ) -> Result<(), String> {
        values.clear();
        let mut parsed = self.parse(line.clone(), row, |value| values.push(value));
        if let Some(spaces) = &self.spaces
            && !(parsed.is_ok() && spaces.are_in_place(row.text, values))
            && let Some(divided) = spaces.divide(row.text, line)?
        {
            row.cells.fill(Cell::MISSING);
            self.steps.iter().zip(&divided).for_each(|(step, value)| step.put(value.clone(), row));
            (*values, parsed) = (divided, Ok(()));
        }
        if parsed.is_ok() && self.time.is_split() {
            let joined = self.time.join(values, row);
            self.time.variables().for_each(|index| row.cells[self.steps[index].slot] = joined);
        }
        if let (Ok(()), Some((index, slot))) = (&parsed, self.forwarded) {
            let list = values[index].clone();
            let first = row.text[list.clone()].split(',').next().filter(|it| *it != "-");
            row.cells[slot] =
                first.map_or(Cell::NULL, |it| Cell::new(list.start..list.start + it.len()));
        }
        parsed
    }

    /// Ends each value at the first text that can end it, and tells `found` where it lies.
    #[inline(always)]
    fn parse(
        &self,
        line: Range<usize>,
        row: &mut RowBuilder,
        mut found: impl FnMut(Range<usize>),
    ) -> Result<(), String> {
        let bytes = row.text.as_bytes();
        let is_at = |at: usize, text: &[u8]| starts_with(&bytes[at..line.end], text);
        if !is_at(line.start, self.layout.before.as_bytes()) {
            let before = quoted(&self.layout.before);
            return Err(format!("the line does not start with {before}, as log_format does"));
        }
        let mut at = line.start + self.layout.before.len();
        for (index, step) in self.steps.iter().enumerate() {
            if self.is_default && index == COMMON_STEPS {
                if !is_at(at, b" \"") {
                    break;
                }
                at += 2;
            }
            let end = match step.read_usual(at, line.end, row) {
                Some(end) => end,
                None => {
                    let end = step.read(at, line.end, row).ok_or_else(|| self.explain(index))?;
                    match is_at(end, &step.after) {
                        true => end,
                        // Some servers log a referrer and no agent.
                        false if self.is_default && index == COMMON_STEPS => break,
                        false => return Err(self.explain(index + 1)),
                    }
                }
            };
            if self.is_default && index == USER_STEP && end > at + 1 && is_at(at, b"- ") {
                return Err(format!("too many fields come before the time{ADVICE}"));
            }
            found(at..end);
            at = end + step.after.len();
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, index: usize) -> String {
        let index = index.min(self.steps.len() - 1);
        let variable = &self.layout.variables[index];
        let (name, after) = (variable.column(), quoted(&variable.after));
        match (self.steps[index].is_quoted, self.is_default) {
            (true, _) => {
                format!("{name}: its quotes are missing or unclosed; is the line cut off?")
            }
            (false, true) => format!("{name}: no {after} follows it{ADVICE}"),
            (false, false) => format!("{name}: no {after} follows it, as log_format says one does"),
        }
    }
}

const ADVICE: &str = "; if this is not a common or combined log, set the stream's log_format";

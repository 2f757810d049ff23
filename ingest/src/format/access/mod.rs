//! Web servers' access logs: common, combined, or any nginx or Apache layout.

mod layout;
mod request;
mod step;

use std::ops::Range;

use self::layout::{Layout, Variable};
use self::step::{Step, starts_with};
use super::lines::Lines;
use super::names::{Projection, alike};
use super::options::Options;
use super::rows::{RowBuilder, Rows, Slot, UNUSED_SLOT, quoted};
use super::{DecoderState, Format, OwnField};

struct Access {
    layout: Layout,
    steps: Vec<Step>,
    /// With no `log_format`: a line may end after the common log's fields.
    is_default: bool,
    /// Pairs of slots to copy from and to, where columns name one variable in two ways, such as
    /// `client` and `remote_addr`.
    copies: Vec<(Slot, Slot)>,
}

/// In the common log format: the index of the user's step, and the number of steps.
const USER_STEP: usize = 2;
const COMMON_STEPS: usize = 7;

pub(super) fn build(options: &Options, projection: &Projection) -> Result<Box<dyn Format>, String> {
    let format = options.get("log_format");
    let layout = Layout::parse(format.unwrap_or(layout::COMBINED))?;
    let mut before = &layout.before;
    let mut steps = Vec::new();
    for (index, Variable { kind, after, .. }) in layout.variables.iter().enumerate() {
        let may_be_last = format.is_none() && index == COMMON_STEPS - 1;
        steps.push(Step::new(*kind, before, if may_be_last { "" } else { after }));
        before = after;
    }
    let (names, mut copies) = (layout.names(), Vec::new());
    for (name, slot) in projection.iter() {
        let Some(&(name, index, ..)) = names.iter().find(|known| alike(known.0, name)) else {
            continue;
        };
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
    Ok(Box::new(Access { layout, steps, is_default: format.is_none(), copies }))
}

impl Format for Access {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut DecoderState) -> Result<(), String> {
        rows.read_lines(lines, |line, row| self.parse(line, row));
        Ok(())
    }

    fn fields(&self) -> Option<Vec<OwnField>> {
        let mut fields = self.layout.fields();
        fields.sort_by_key(|field| field.name != super::options::OWN_TIME);
        Some(fields)
    }
}

impl Access {
    #[inline(always)]
    fn parse(&self, line: Range<usize>, row: &mut RowBuilder) -> Result<(), String> {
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
            at = end + step.after.len();
        }
        self.copies.iter().for_each(|(from, to)| row.cells[*to] = row.cells[*from]);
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

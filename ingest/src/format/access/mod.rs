//! Web servers' access logs: common, combined, or any nginx or Apache layout.

mod layout;
mod request;

use std::ops::Range;

use self::layout::{Kind, Layout, Variable};
use super::lines::Lines;
use super::names::{Wanted, alike};
use super::options::Options;
use super::rows::{Cell, Row, Rows, Slot, UNWANTED, quoted};
use super::{Carry, Format, OwnField, simd};

struct Access {
    layout: Layout,
    steps: Vec<Step>,
    /// With no `log_format`: a line may end after the common log's fields.
    is_default: bool,
    /// Slots that name one variable in two ways, such as `client` and `remote_addr`: from, to.
    copies: Vec<(Slot, Slot)>,
}

/// One variable, and the text that ends it.
struct Step {
    kind: Kind,
    is_quoted: bool,
    after: Vec<u8>,
    slot: Slot,
    /// Method, path, query and protocol, if any of them is wanted from this variable.
    parts: Option<[Slot; 4]>,
}

/// The common log's steps: the user's, and how many there are.
const USER_STEP: usize = 2;
const COMMON_STEPS: usize = 7;

pub(super) fn build(options: &Options, wanted: &Wanted) -> Result<Box<dyn Format>, String> {
    let format = options.get("log_format");
    let layout = Layout::parse(format.unwrap_or(layout::COMBINED))?;
    let mut before = &layout.before;
    let mut steps = Vec::new();
    for Variable { kind, after, .. } in &layout.variables {
        let is_quoted = before.ends_with('"') && after.starts_with('"');
        let after_bytes = after.clone().into_bytes();
        steps.push(Step {
            kind: *kind,
            is_quoted,
            after: after_bytes,
            slot: UNWANTED,
            parts: None,
        });
        before = after;
    }
    if format.is_none() {
        steps[COMMON_STEPS - 1].after.clear();
    }
    let (names, mut copies) = (layout.names(), Vec::new());
    for (name, slot) in wanted.iter() {
        let Some(&(name, index, ..)) = names.iter().find(|known| alike(known.0, name)) else {
            continue;
        };
        let is_part = layout.variables[index].parts().contains(&name);
        let target = match layout::REQUEST_PARTS.iter().position(|part| *part == name) {
            Some(part) if is_part => &mut steps[index].parts.get_or_insert([UNWANTED; 4])[part],
            _ => &mut steps[index].slot,
        };
        match *target {
            UNWANTED => *target = slot,
            first => copies.push((first, slot)),
        }
    }
    Ok(Box::new(Access { layout, steps, is_default: format.is_none(), copies }))
}

impl Format for Access {
    fn read(&self, lines: &mut Lines, rows: &mut Rows, _: &mut Carry) -> Result<(), String> {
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
    fn parse(&self, line: Range<usize>, row: &mut Row) -> Result<(), String> {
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
            let Some((end, has_escapes)) = step.find_end(bytes, at, line.end) else {
                return Err(self.explain(index));
            };
            step.store(at..end, has_escapes, row);
            if self.is_default && index == USER_STEP && is_at(at, b"- ") && end > at + 1 {
                return Err(format!("too many fields come before the time{ADVICE}"));
            }
            at = end + step.after.len();
            if step.is_quoted && step.after.len() > 1 && !is_at(end, &step.after) {
                // Some servers log a referrer and no agent.
                if self.is_default && index == COMMON_STEPS {
                    break;
                }
                return Err(self.explain(index + 1));
            }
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

/// The texts between variables are a byte or two, for which a call to `memcmp` is slow.
#[inline(always)]
fn starts_with(bytes: &[u8], text: &[u8]) -> bool {
    bytes.len() >= text.len() && text.iter().zip(bytes).all(|(a, b)| a == b)
}

impl Step {
    /// Where the value at `start` ends, and whether it has escapes. Unless it is quoted, the text
    /// that should follow it does.
    #[inline(always)]
    fn find_end(&self, bytes: &[u8], start: usize, limit: usize) -> Option<(usize, bool)> {
        if self.is_quoted {
            return simd::find_closing_quote(bytes, start, limit);
        }
        let mut at = start;
        let stop = match (self.after.first(), self.kind) {
            (Some(first), _) => *first,
            (None, Kind::Prose | Kind::Request) => return Some((limit, false)),
            // Further fields at the end of the line are ignored.
            (None, _) => b' ',
        };
        let mut inner_spaces = match self.kind {
            _ if stop != b' ' => 0,
            Kind::Time(spaces) => spaces,
            Kind::Request => 2,
            _ => 0,
        };
        loop {
            at = simd::find(bytes, at, limit, stop, stop);
            let rest = &bytes[at..limit];
            if rest.is_empty() {
                return self.after.is_empty().then_some((at, false));
            } else if matches!(self.kind, Kind::List | Kind::SecondsList) && stop == b' ' {
                // nginx parts the servers with ", ", and groups of them with " : ".
                if rest.starts_with(b" : ") || at > start && bytes[at - 1] == b',' {
                    at += if rest.starts_with(b" : ") { 3 } else { 1 };
                    continue;
                }
            }
            if inner_spaces == 0 && starts_with(rest, &self.after) {
                return Some((at, false));
            }
            (at, inner_spaces) = (at + 1, inner_spaces.saturating_sub(1));
        }
    }

    #[inline(always)]
    fn store(&self, range: Range<usize>, has_escapes: bool, row: &mut Row) {
        let bytes = row.text.as_bytes();
        if self.slot == UNWANTED && self.parts.is_none() || bytes[range.clone()] == *b"-" {
            return;
        }
        let mut put = |slot: Slot, range: Option<Range<usize>>| {
            row.cells[slot] = match range {
                Some(range) if has_escapes => unescape(range, row),
                Some(range) => Cell::new(range),
                None => Cell::NULL,
            };
        };
        match (self.parts, self.kind) {
            (None, _) => {}
            (Some(slots), Kind::Request) => {
                let parts = request::split(bytes, range.clone());
                slots.into_iter().zip(parts).for_each(|(slot, part)| put(slot, part));
            }
            (Some([_, path_slot, query_slot, _]), _) => {
                let [path, query] = request::split_target(bytes, range.clone());
                put(path_slot, path);
                put(query_slot, query);
            }
        }
        match self.kind {
            Kind::Query => {
                put(
                    self.slot,
                    bytes[range.clone()].starts_with(b"?").then(|| range.start + 1..range.end),
                );
            }
            Kind::Seconds(power @ 1..) => {
                let count = &row.text[range];
                row.cells[self.slot] = row.formatted(format_args!("{count}e-{power}"));
            }
            Kind::SecondsList => row.cells[self.slot] = sum(range, row),
            _ => put(self.slot, Some(range)),
        }
    }
}

/// Undoes the escaping of quotes and backslashes, in Apache's way and in nginx's. Other escapes
/// stand for bytes that may not be text, and stay as written.
#[cold]
fn unescape(range: Range<usize>, row: &mut Row) -> Cell {
    const ESCAPES: [(&str, char); 4] = [("\"", '"'), ("\\", '\\'), ("x22", '"'), ("x5C", '\\')];
    let mut rest = &row.text[range];
    row.rewritten(|out| {
        while let Some((before, after)) = rest.split_once('\\') {
            let known = ESCAPES.into_iter().find(|(escape, _)| after.starts_with(escape));
            let (escape, letter) = known.unwrap_or(("", '\\'));
            out.push_str(before);
            out.push(letter);
            rest = &after[escape.len()..];
        }
        out.push_str(rest);
    })
}

/// The total of a list such as `0.010, - : 0.002`. What is not one stays, to be rejected.
fn sum(range: Range<usize>, row: &mut Row) -> Cell {
    let list = &row.text[range.clone()];
    let mut times = list.split([',', ':']).map(str::trim).filter(|time| *time != "-").peekable();
    if times.peek().is_none() {
        return Cell::NULL;
    }
    if !list.contains([',', ':']) {
        return Cell::new(range);
    }
    match times.map(str::parse::<f64>).sum::<Result<f64, _>>() {
        Ok(total) => row.formatted(format_args!("{total:.6}")),
        Err(_) => Cell::new(range),
    }
}

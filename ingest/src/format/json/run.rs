//! Reads a run of lines that all have one [`Shape`], a field at a time across the lines.
//!
//! Within a line, each field's search depends on the one before. Lines are independent, so the CPU
//! overlaps them, and each loop has one kind of value and one literal, which stay in registers.

use super::scan::bare_value;
use super::shape::{Kind, Shape, Step};
use crate::format::lines::{Line, Lines};
use crate::format::rows::{Cell, Rows, UNUSED_SLOT};
use crate::format::simd;
use crate::format::structural::StructuralIndex;

/// The lines of a run stay in the first-level cache, and little is wasted if one of them differs.
pub const RUN_LINES: usize = 32;
/// The most text in a run. It is far below `MAX_LINE_BYTES`, so no line needs its length checked.
const RUN_BYTES: usize = 64 << 10;

/// Accepts lines for as long as they have `shape`, up to [`RUN_LINES`], and gives how many.
pub fn read(
    shape: &Shape,
    structural: &StructuralIndex,
    lines: &mut Lines,
    rows: &mut Rows,
) -> usize {
    let Some(first) = lines.start().filter(|_| shape.is_flat()) else { return 0 };
    let bytes = rows.text().as_bytes();
    let newlines = memchr::memchr_iter(b'\n', &bytes[first..bytes.len().min(first + RUN_BYTES)]);
    let (mut starts, mut count) = ([first as u32; RUN_LINES + 1], 0);
    for newline in newlines.take(RUN_LINES.min(rows.room())) {
        count += 1;
        starts[count] = (first + newline + 1) as u32;
    }

    let (mut places, (cells, width)) = (starts, rows.begin_many(count));
    for step in shape.steps() {
        let field = Field { step, bytes, places: &mut places[..count], cells, width };
        count = match step.kind {
            // The closing quote starts the next literal, and is checked with it.
            Kind::String => field.read(|start| {
                let end = structural.next(start);
                Some((end, Cell::new(start..end)))
            }),
            Kind::Bare => field.read(|start| match plain_number_length(bytes, start) {
                Some(length) => Some((start + length, Cell::new(start..start + length))),
                None => other_bare_value(bytes, start),
            }),
            Kind::End => field.read(|end| Some((end, Cell::MISSING))),
            Kind::Opaque { .. } => 0,
        };
    }

    let line = |row: usize| starts[row] as usize..places[row] as usize;
    let ends_its_line = |row: &usize| {
        matches!(bytes.get(line(*row).end..starts[row + 1] as usize), Some(b"\n" | b"\r\n"))
    };
    let (count, number) = ((0..count).take_while(ends_its_line).count(), lines.number());
    lines.move_to(starts[count] as usize, count as u32);
    rows.accept_many((0..count).map(|row| Line::new(number + row as u32, line(row))));
    count
}

/// The length of a short number with no sign. An exponent after it fails to match the next literal.
#[inline(always)]
fn plain_number_length(bytes: &[u8], start: usize) -> Option<usize> {
    let block = simd::window(bytes, start)?;
    let others = simd::non_digits(block);
    let whole = others.trailing_zeros() as usize;
    if !(1..16).contains(&whole) || (block[0] == b'0' && whole > 1) {
        return None;
    } else if block[whole] != b'.' {
        return Some(whole);
    }
    let length = (others & (others - 1)).trailing_zeros() as usize;
    (whole + 1 < length && length < 16).then_some(length)
}

#[cold]
#[inline(never)]
fn other_bare_value(bytes: &[u8], start: usize) -> Option<(usize, Cell)> {
    bare_value(bytes, start)
}

/// One step of the shape, in every line of the run.
struct Field<'a> {
    step: &'a Step,
    bytes: &'a [u8],
    /// How far each line has been read.
    places: &'a mut [u32],
    cells: &'a mut [Cell],
    width: usize,
}

impl Field<'_> {
    /// Reads the literal and a `value` in each line, and gives how many lines matched before one did
    /// not.
    #[inline(never)]
    fn read(self, value: impl Fn(usize) -> Option<(usize, Cell)>) -> usize {
        let Self { step: &step, bytes, places, cells, width } = self;
        let mut cell_at = step.slot;
        for (row, place) in places.iter_mut().enumerate() {
            if !step.has_literal(bytes, *place as usize) {
                return row;
            }
            let start = place.wrapping_add(step.literal_bytes as u32);
            let Some((end, cell)) = value(start as usize) else { return row };
            *place = end as u32;
            if step.slot != UNUSED_SLOT {
                cells[cell_at] = cell;
                cell_at += width;
            }
        }
        places.len()
    }
}

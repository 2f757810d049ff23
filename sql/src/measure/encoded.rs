//! A value of any type as bytes, for the measures that only ask whether two values are equal.
//!
//! The encoding is stored, and hashed into stored sketches. Text is its UTF-8. Anything else is a
//! 64-bit word, low byte first, without its high zero bytes: the zigzag of an integer, a time's
//! microseconds or a boolean's 0 or 1; or a DOUBLE's bits with the bytes swapped, -0 being 0.

use std::sync::Arc;

use super::Hit;
use super::input::{Input, each_valid};
use super::number::Scalar;
use crate::batch::{Column, Values};
use crate::value::{DataType, Value};

pub(super) struct Encoded;

impl Input for Encoded {
    type Item<'a> = &'a [u8];

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, &[u8])) {
        let column = &columns[0];
        let mut visit_word = |hit, word| with_bytes(word, |bytes| visit(hit, bytes));
        match &column.values {
            Values::Text(texts) => each_valid(hits, column, |hit, row| {
                visit(hit, texts.dictionary.bytes(texts.codes[row]));
            }),
            Values::Float(_) => f64::each(hits, columns, |hit, number| {
                visit_word(hit, double_word(number));
            }),
            _ => i64::each(hits, columns, |hit, number| {
                visit_word(hit, ((number << 1) ^ (number >> 63)) as u64);
            }),
        }
    }
}

#[inline(always)]
pub(super) fn with_bytes(word: u64, visit: impl FnOnce(&[u8])) {
    visit(&word.to_le_bytes()[..8 - word.leading_zeros() as usize / 8]);
}

#[inline(always)]
pub(super) fn double_word(number: f64) -> u64 {
    (number + 0.0).to_bits().swap_bytes()
}

/// As [`Encoded`], with a count of the rows that a visit stands for.
///
/// A text that a group has many times in a batch, as it has a popular path or client, is then hashed and
/// copied once.
#[inline]
pub(super) fn each_counted(
    hits: &[Hit],
    columns: &[Arc<Column>],
    mut visit: impl FnMut(Hit, &[u8], u32),
) {
    /// With fewer rows than this to each entry of the dictionary, too few repeat.
    const MIN_ROWS_PER_ENTRY: usize = 2;
    let column = &columns[0];
    let texts = match &column.values {
        Values::Text(texts) if hits.len() >= MIN_ROWS_PER_ENTRY * texts.dictionary.len() => texts,
        _ => return Encoded::each(hits, columns, |hit, value| visit(hit, value, 1)),
    };
    // For each entry, the group that had it last, and how often since another group did.
    let mut runs = vec![(Hit { row: 0, group: 0 }, 0); texts.dictionary.len()];
    each_valid(hits, column, |hit, row| {
        let code = texts.codes[row];
        let (last, count) = &mut runs[code as usize];
        if (last.group != hit.group) & (*count > 0) {
            visit(*last, texts.dictionary.bytes(code), std::mem::take(count));
        }
        (*last, *count) = (hit, *count + 1);
    });
    for (code, (hit, count)) in (0..).zip(runs).filter(|(_, (_, count))| *count > 0) {
        visit(hit, texts.dictionary.bytes(code), count);
    }
}

/// As [`Encoded`], for a measure to which repeats make no difference.
pub(super) struct Distinct;

impl Input for Distinct {
    type Item<'a> = &'a [u8];

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, &[u8])) {
        each_counted(hits, columns, |hit, value, _| visit(hit, value));
    }
}

pub(super) fn decode(data_type: DataType, bytes: &[u8]) -> Value {
    let word = || bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
    match data_type {
        DataType::Text => Value::Text(String::from_utf8_lossy(bytes).into_owned()),
        DataType::Float => f64::from_bits(word().swap_bytes()).value(),
        _ => from_integer(data_type, (word() >> 1) as i64 ^ -((word() & 1) as i64)),
    }
}

/// The value that the `i64` input read as `integer`.
pub(super) fn from_integer(data_type: DataType, integer: i64) -> Value {
    match data_type {
        DataType::Bool => Value::Bool(integer != 0),
        DataType::Time => Value::Time(integer),
        _ => integer.value(),
    }
}

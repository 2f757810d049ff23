//! The loops that operations on batches share.

use std::sync::Arc;

use crate::batch::{Column, Texts, Values};

/// For operand types that binding has ruled out.
pub(super) fn mistyped() -> ! {
    unreachable!("operands are typed when an expression is bound")
}

pub(super) fn booleans(values: Vec<bool>) -> Column {
    Values::Bool(values).into()
}

#[inline]
pub(super) fn map<A: Copy, T>(values: &[A], each: impl FnMut(A) -> T) -> Vec<T> {
    values.iter().copied().map(each).collect()
}

/// `each` of the two operands' rows. An operand of one row stands for every row.
#[inline]
pub(super) fn zip<A: Copy, B: Copy, T>(
    left: &[A],
    right: &[B],
    mut each: impl FnMut(A, B) -> T,
) -> Vec<T> {
    match (left, right) {
        (_, &[right]) => map(left, |left| each(left, right)),
        (&[left], _) => map(right, |right| each(left, right)),
        _ => left.iter().zip(right).map(|(left, right)| each(*left, *right)).collect(),
    }
}

/// As [`zip`], with NULL for `None`. That is rare, so it takes a second pass only when it occurs.
#[inline]
pub(super) fn try_zip<A: Copy, B: Copy, T: Default>(
    left: &[A],
    right: &[B],
    wrap: fn(Vec<T>) -> Values,
    each: impl Fn(A, B) -> Option<T>,
) -> Column {
    let mut failed = false;
    let values = zip(left, right, |left, right| {
        let result = each(left, right);
        failed |= result.is_none();
        result.unwrap_or_default()
    });
    let valid = failed.then(|| zip(left, right, |left, right| each(left, right).is_some()));
    Column { values: wrap(values), valid }
}

#[inline]
pub(super) fn try_map<A: Copy, T: Default>(
    values: &[A],
    wrap: fn(Vec<T>) -> Values,
    each: impl Fn(A) -> Option<T>,
) -> Column {
    try_zip(values, &[()], wrap, |value, ()| each(value))
}

/// Makes `result` NULL wherever `operand` is.
pub(super) fn inherit_nulls(result: &mut Column, operand: &Column) {
    match (&mut result.valid, &operand.valid) {
        (_, None) => {}
        (None, Some(other)) => result.valid = Some(other.clone()),
        (Some(own), Some(other)) => {
            own.iter_mut().zip(other).for_each(|(own, other)| *own &= other)
        }
    }
}

/// Which rows are not NULL.
pub(super) fn validity(column: &Column) -> Vec<bool> {
    column.valid.clone().unwrap_or_else(|| vec![true; column.len()])
}

/// Which rows of a boolean column are `wanted`, and not NULL.
pub(super) fn rows_that_are(wanted: bool, column: &Column) -> Vec<bool> {
    let Values::Bool(values) = &column.values else { mistyped() };
    zip(values, column.valid.as_deref().unwrap_or(&[true]), |value, valid| {
        valid & (value == wanted)
    })
}

/// A column that drops `valid` if no row is NULL, which spares later loops a test per row.
pub(super) fn with_validity(values: Values, valid: Vec<bool>) -> Column {
    Column { values, valid: valid.contains(&false).then_some(valid) }
}

/// The rows of `column` that `picks` name.
pub(crate) fn gather(column: Column, picks: &[u32]) -> Column {
    fn take<T: Copy>(values: &[T], picks: &[u32]) -> Vec<T> {
        map(picks, |pick| values[pick as usize])
    }
    let values = match column.values {
        Values::Bool(all) => Values::Bool(take(&all, picks)),
        Values::Int(all) => Values::Int(take(&all, picks)),
        Values::Float(all) => Values::Float(take(&all, picks)),
        Values::Time(all) => Values::Time(take(&all, picks)),
        Values::Text(all) => Values::Text(Texts { codes: take(&all.codes, picks), ..all }),
    };
    Column { values, valid: column.valid.map(|valid| take(&valid, picks)) }
}

/// Repeats a constant's single row `rows` times. Any other column is returned as it is.
pub(super) fn spread(column: &Arc<Column>, rows: usize) -> Arc<Column> {
    if column.len() == rows {
        return Arc::clone(column);
    }
    Arc::new(gather(Column::clone(column), &vec![0; rows]))
}

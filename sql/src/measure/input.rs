//! How a measure reads its columns: the type is matched once per batch, and NULLs are left out.

use std::sync::Arc;

use super::Hit;
use super::states::Measure;
use crate::batch::{Column, Values};

pub(super) trait Input {
    /// What one row gives.
    type Item<'a>;

    /// Visits the hits whose row is not NULL. A column of another type counts as all NULL.
    fn each(hits: &[Hit], columns: &[Arc<Column>], visit: impl FnMut(Hit, Self::Item<'_>));
}

pub(super) type Item<'a, M> = <<M as Measure>::Input as Input>::Item<'a>;

#[inline(always)]
pub(super) fn each_valid(hits: &[Hit], column: &Column, mut visit: impl FnMut(Hit, usize)) {
    let valid = column.valid.as_deref();
    for &hit in hits {
        let row = hit.row as usize;
        if valid.is_none_or(|valid| valid[row]) {
            visit(hit, row);
        }
    }
}

/// Only that a row is there: every row, if there is no column.
impl Input for () {
    type Item<'a> = ();

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, ())) {
        match columns.first() {
            Some(column) => each_valid(hits, column, |hit, _| visit(hit, ())),
            None => hits.iter().for_each(|&hit| visit(hit, ())),
        }
    }
}

/// A BIGINT, a TIMESTAMP in microseconds, or a BOOLEAN as 0 or 1.
impl Input for i64 {
    type Item<'a> = i64;

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, i64)) {
        let column = &columns[0];
        match &column.values {
            Values::Int(all) | Values::Time(all) => {
                each_valid(hits, column, |hit, row| visit(hit, all[row]));
            }
            Values::Bool(all) => each_valid(hits, column, |hit, row| visit(hit, all[row].into())),
            Values::Float(_) | Values::Text(_) => {}
        }
    }
}

/// Any number, as a DOUBLE.
impl Input for f64 {
    type Item<'a> = f64;

    #[inline]
    fn each(hits: &[Hit], columns: &[Arc<Column>], mut visit: impl FnMut(Hit, f64)) {
        let column = &columns[0];
        match &column.values {
            Values::Float(all) => each_valid(hits, column, |hit, row| visit(hit, all[row])),
            Values::Int(all) => each_valid(hits, column, |hit, row| visit(hit, all[row] as f64)),
            Values::Bool(_) | Values::Text(_) | Values::Time(_) => {}
        }
    }
}

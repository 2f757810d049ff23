//! The order of rows.

use std::cmp::Ordering;
use std::sync::Arc;

use cougar_sql::batch::{Column, Values};
use cougar_sql::expr::Expr;

use crate::chunk::Chunk;

#[derive(Clone, PartialEq)]
pub(crate) struct SortKey {
    pub expr: Expr,
    pub is_descending: bool,
    pub has_nulls_first: bool,
}

impl SortKey {
    #[inline]
    pub fn compare(&self, left: &Column, a: usize, right: &Column, b: usize) -> Ordering {
        let has_null = !left.is_valid(a) || !right.is_valid(b);
        let ascending = compare_cells(left, a, right, b);
        let is_reversed = if has_null { self.has_nulls_first } else { self.is_descending };
        if is_reversed { ascending.reverse() } else { ascending }
    }
}

/// Compares the rows of one chunk.
pub(crate) struct RowOrder<'a>(Vec<(&'a SortKey, Arc<Column>)>);

impl<'a> RowOrder<'a> {
    pub fn new(keys: &'a [SortKey], chunk: &Chunk) -> Self {
        Self(keys.iter().map(|key| (key, chunk.eval(&key.expr))).collect())
    }

    #[inline]
    pub fn compare(&self, a: u32, b: u32) -> Ordering {
        let mut orders = self.0.iter().map(|(key, it)| key.compare(it, a as usize, it, b as usize));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// Two cells of one type. NULL comes last, and text goes by its bytes.
#[inline]
pub(crate) fn compare_cells(left: &Column, a: usize, right: &Column, b: usize) -> Ordering {
    if !left.is_valid(a) || !right.is_valid(b) {
        return right.is_valid(b).cmp(&left.is_valid(a));
    }
    match (&left.values, &right.values) {
        (Values::Bool(left), Values::Bool(right)) => left[a].cmp(&right[b]),
        (Values::Int(left), Values::Int(right)) | (Values::Time(left), Values::Time(right)) => {
            left[a].cmp(&right[b])
        }
        (Values::Float(left), Values::Float(right)) => (left[a] + 0.0).total_cmp(&(right[b] + 0.0)),
        (Values::Text(left), Values::Text(right)) => {
            left.dictionary.bytes(left.codes[a]).cmp(right.dictionary.bytes(right.codes[b]))
        }
        _ => unreachable!("both sides are bound to one type"),
    }
}

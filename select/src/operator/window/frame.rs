//! Which rows of its partition a window function sees.

use std::ops::Range;

use cougar_sql::expr::Expr;

use super::{Position, Sorted};
use crate::chunk;

#[derive(Clone)]
pub(crate) struct Frame {
    pub start: Bound,
    pub end: Bound,
}

/// One end of a frame, which is included. Distances are negative before the current row.
#[derive(Clone)]
pub(crate) enum Bound {
    Unbounded,
    Rows(i64),
    /// In runs of peers, as in GROUPS. CURRENT ROW in a RANGE is zero of them.
    Peers(i64),
    /// In a RANGE: where the ORDER BY's `key` reaches the current row's `limit`.
    Value {
        key: Expr,
        limit: Expr,
        is_preceding: bool,
    },
}

impl Frame {
    pub(super) fn exprs(&mut self) -> Vec<&mut Expr> {
        let exprs = [&mut self.start, &mut self.end].map(|bound| match bound {
            Bound::Value { key, limit, .. } => vec![key, limit],
            _ => Vec::new(),
        });
        exprs.into_iter().flatten().collect()
    }

    /// Each row's frame, with the first row of its partition.
    pub(super) fn of_each_row(
        &self,
        sorted: &Sorted<'_>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (start, end) = (self.start.finder(sorted, false), self.end.finder(sorted, true));
        sorted.positions().map(move |at| {
            let start = start(&at);
            (at.partition.start, start..end(&at).max(start))
        })
    }
}

impl Bound {
    /// What gives a frame's first row, or else the one after its last.
    fn finder(&self, sorted: &Sorted<'_>, is_end: bool) -> impl Fn(&Position) -> usize {
        let (columns, rows) = match self {
            Self::Value { key, limit, .. } => {
                (sorted.chunk.eval_all([key, limit]), chunk::picks(0..sorted.chunk.rows))
            }
            _ => Default::default(),
        };
        let moved = move |from: usize, by: i64, within: &Range<usize>| {
            let to = (from + usize::from(is_end)).saturating_add_signed(by as isize);
            to.clamp(within.start, within.end)
        };
        let edge =
            |at: &Position, is_end| if is_end { at.partition.end } else { at.partition.start };
        move |at| match self {
            Self::Unbounded => edge(at, is_end),
            Self::Rows(by) => moved(at.row, *by, &at.partition),
            Self::Peers(by) => sorted.first_of(moved(at.run, *by, &at.runs)),
            // The limit lies beyond all that the type can hold.
            Self::Value { is_preceding, .. }
                if columns[0].is_valid(at.row) && !columns[1].is_valid(at.row) =>
            {
                edge(at, !is_preceding)
            }
            Self::Value { .. } => {
                let is_before = |row: &u32| {
                    let order =
                        sorted.order_by[0].compare(&columns[0], *row as usize, &columns[1], at.row);
                    order.is_lt() || is_end && order.is_eq()
                };
                at.partition.start + rows[at.partition.clone()].partition_point(is_before)
            }
        }
    }
}

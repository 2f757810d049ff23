//! `first_value`, `last_value` and `lag`, which take OVER but are not aggregates.

use std::sync::Arc;

use super::{Accumulator, Cell, Ring, Sliding, cell_column};
use crate::batch::Column;
use crate::value::DataType;

/// The value in a frame's first or last row, NULL or not. Over a frame of one row, this is `lag`.
pub fn first_or_last(last: bool, data_type: DataType) -> Arc<dyn Sliding> {
    Arc::new(End { last, data_type })
}

#[derive(Debug, Clone, PartialEq)]
struct End {
    last: bool,
    data_type: DataType,
}

impl Accumulator for End {
    type Item = Option<Cell>;
    type State = ();
    type Output = Option<Cell>;
    const TAKES_NULLS: bool = true;

    fn items(&self, arguments: &[Arc<Column>], _: usize) -> Vec<Option<Cell>> {
        let cells = Cell::all(&arguments[0], usize::MAX).into_iter().enumerate();
        cells.map(|(row, cell)| arguments[0].is_valid(row).then_some(cell)).collect()
    }

    fn enter(&self, (): &mut (), _: &Option<Cell>) {}

    fn leave(&self, (): &mut (), _: &mut Ring<Option<Cell>>, _: usize) {}

    fn result(&self, (): &mut (), ring: &Ring<Option<Cell>>, framed: usize) -> Option<Cell> {
        let last = framed.checked_sub(1)?;
        ring[if self.last { last } else { 0 }].1.clone()
    }

    fn column(&self, cells: Vec<Option<Cell>>) -> Column {
        cell_column(cells, self.data_type)
    }

    fn extra_bytes(cell: &Option<Cell>) -> usize {
        if let Some(text @ Cell::Text(_)) = cell { text.extra_bytes() } else { 0 }
    }
}

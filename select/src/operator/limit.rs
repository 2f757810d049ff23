//! LIMIT and OFFSET.

use crate::chunk::picks;
use crate::execution::{Execution, Halt, Sink};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Limit {
    pub offset: usize,
    pub count: Option<usize>,
}

impl Limit {
    /// How many of its input's rows it can use.
    pub fn end(&self) -> Option<usize> {
        Some(self.count?.saturating_add(self.offset))
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        if self.count == Some(0) {
            return Ok(());
        }
        let (end, mut seen, mut is_full) = (self.end().unwrap_or(usize::MAX), 0, false);
        let outcome = execution.each_chunk(&plan.inputs[0], |chunk| {
            let place = |row: usize| row.saturating_sub(seen).min(chunk.rows);
            execution.emit(&chunk, &plan.needed, &picks(place(self.offset)..place(end)), sink)?;
            seen += chunk.rows;
            is_full = seen >= end;
            if is_full { Err(Halt::Enough) } else { Ok(()) }
        });
        if is_full { Ok(()) } else { outcome }
    }
}

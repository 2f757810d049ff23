//! INTERSECT and EXCEPT: the second input is counted, and the first streams past the counts.

use crate::chunk::{Chunk, NO_ROW};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};
use crate::key_table::KeyTable;
use crate::plan::Plan;

/// The forms without ALL have a DISTINCT on their first input.
#[derive(Clone)]
pub(crate) struct SetOperation {
    /// Both inputs have these columns.
    pub ids: Vec<Id>,
    pub is_intersection: bool,
}

impl SetOperation {
    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let types = self.ids.iter().map(|id| execution.columns[*id].of_type.data_type());
        let (mut table, mut counts, mut held) =
            (KeyTable::new(types), Vec::new(), execution.held());
        let keys = |chunk: &Chunk| Vec::from_iter(self.ids.iter().map(|id| chunk.get(*id).clone()));
        execution.each_chunk(&plan.inputs[1], |chunk| {
            let numbers = table.insert(&keys(&chunk), chunk.rows);
            counts.resize(table.len(), 0_u64);
            numbers.into_iter().for_each(|number| counts[number as usize] += 1);
            let bytes = table.heap_bytes() + counts.capacity() * size_of::<u64>();
            Ok(execution.hold(&mut held, bytes)?)
        })?;
        execution.each_chunk(&plan.inputs[0], |chunk| {
            let mut kept = Vec::new();
            for (row, number) in (0..).zip(table.find(&keys(&chunk), chunk.rows)) {
                let is_paired = number != NO_ROW && counts[number as usize] > 0;
                if is_paired {
                    counts[number as usize] -= 1;
                }
                kept.extend((is_paired == self.is_intersection).then_some(row));
            }
            execution.emit(&chunk, &plan.needed, &kept, sink)
        })
    }
}

//! Reads a lookup table, as it was when the statement was planned.

use std::sync::Arc;

use cougar_sql::lookup::Rows;

use crate::chunk::{self, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct TableScan {
    pub rows: Arc<Rows>,
    pub ids: Vec<Id>,
}

impl TableScan {
    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let mut held = execution.held();
        execution.hold(&mut held, self.rows.len() * size_of::<u32>())?;
        for (columns, live) in self.rows.by_run() {
            let mut run = Chunk::new(live.len());
            self.ids.iter().zip(columns).for_each(|(id, column)| run.set(*id, column.clone()));
            for piece in chunk::pieces(live.len()) {
                execution.push(run.take(&plan.needed, &live[piece]), sink)?;
            }
        }
        Ok(())
    }
}

//! VALUES, and listings of the catalog.

use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;

use crate::chunk::{CHUNK_ROWS, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};

#[derive(Clone)]
pub(crate) struct Values {
    pub ids: Vec<Id>,
    pub rows: Vec<Vec<Expr>>,
}

impl Values {
    pub fn run(&self, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        for rows in self.rows.chunks(CHUNK_ROWS) {
            let mut chunk = Chunk::new(rows.len());
            for (place, id) in self.ids.iter().enumerate() {
                let cells = rows.iter().map(|row| row[place].eval_row(&[]));
                let data_type = execution.columns[*id].of_type.data_type();
                chunk.set(*id, Column::from_values(data_type, cells));
            }
            execution.push(chunk, sink)?;
        }
        Ok(())
    }
}

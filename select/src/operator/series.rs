//! `generate_series`.

use cougar_aggregator::scan::QueryError;
use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;
use cougar_sql::value::Value;

use crate::chunk::{CHUNK_ROWS, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};

#[derive(Clone)]
pub(crate) struct Series {
    pub id: Id,
    pub start: Expr,
    pub stop: Expr,
    /// The value that follows the one in column `id`.
    pub next: Expr,
}

impl Series {
    pub fn run(&self, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let (start, stop) = (self.start.eval_row(&[]), self.stop.eval_row(&[]));
        let step = self.next.clone().renumbered(|_| 0);
        let next = |value: &Value| {
            Some(step.eval_row(std::slice::from_ref(value))).filter(|next| !next.is_null())
        };
        let Some(second) = next(&start).filter(|_| !stop.is_null()) else { return Ok(()) };
        let direction = second.order(&start);
        if direction.is_eq() {
            return Err(QueryError::Invalid("the step of generate_series is zero".into()).into());
        }
        // A step that has become too small to move a DOUBLE ends the series.
        let advance = |value: &Value| next(value).filter(|next| next.order(value) == direction);
        let all = std::iter::successors(Some(start), advance);
        let mut all = all.take_while(|value| value.order(&stop) != direction).peekable();
        while all.peek().is_some() {
            let column = Column::from_values(self.start.data_type(), all.by_ref().take(CHUNK_ROWS));
            let mut chunk = Chunk::new(column.len());
            chunk.set(self.id, column);
            execution.push(chunk, sink)?;
        }
        Ok(())
    }
}

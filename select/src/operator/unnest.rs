//! `unnest`: a row for each element of a JSON array, beside the row that has the array.

use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;
use cougar_sql::expr::function::json;
use cougar_sql::value::{DataType, Value};

use crate::chunk::{CHUNK_ROWS, Chunk};
use crate::columns::Id;
use crate::execution::{Execution, Halt, Sink};
use crate::plan::Plan;

#[derive(Clone)]
pub(crate) struct Unnest {
    pub list: Expr,
    /// Each is a field of the element, or else the element itself.
    pub columns: Vec<(Id, Option<&'static str>)>,
    /// The column of WITH ORDINALITY.
    pub place: Option<Id>,
    /// Whether a row with no elements is kept.
    pub is_outer: bool,
}

/// A row of the input, and one of its elements with its place from 1.
type Pair<'a> = (u32, Option<(usize, &'a str)>);

impl Unnest {
    pub fn defines(&self) -> Vec<Id> {
        self.columns.iter().map(|(id, _)| *id).chain(self.place).collect()
    }

    pub fn run(&self, plan: &Plan, execution: &Execution<'_>, sink: Sink<'_>) -> Result<(), Halt> {
        let own = self.defines();
        let passed = Vec::from_iter(plan.needed.iter().copied().filter(|id| !own.contains(id)));
        execution.pipe(&plan.inputs[0], sink, |chunk, sink| {
            let (lists, mut pairs) = (chunk.eval(&self.list), Vec::new());
            let cougar_sql::batch::Values::Text(texts) = &lists.values else { return Ok(()) };
            let mut flush = |pairs: &mut Vec<Pair<'_>>| {
                let rows = Vec::from_iter(pairs.iter().map(|(row, _)| *row));
                let mut made = chunk.take(&passed, &rows);
                self.add_columns(&mut made, &std::mem::take(pairs), execution);
                execution.push(made, sink)
            };
            for row in 0..chunk.rows {
                let text = if lists.is_valid(row) { texts.get(row) } else { "" };
                // What is not an array has no elements, as a failed cast gives NULL.
                let elements = json::elements(text);
                let nothing = (elements.is_empty() && self.is_outer).then_some(None);
                for element in (1..).zip(elements).map(Some).chain(nothing) {
                    pairs.push((row as u32, element));
                    if pairs.len() == CHUNK_ROWS {
                        flush(&mut pairs)?;
                    }
                }
            }
            flush(&mut pairs)
        })
    }

    fn add_columns(&self, chunk: &mut Chunk, pairs: &[Pair<'_>], execution: &Execution<'_>) {
        let elements = pairs.iter().map(|(_, element)| *element);
        for (id, field) in &self.columns {
            let texts = elements.clone().map(|element| {
                json::text(field.map_or(Some(element?.1), |field| json::member(element?.1, field))?)
            });
            let texts = texts.map(|text| text.map_or(Value::Null, |it| Value::Text(it.into())));
            chunk.set(*id, Column::from_values(DataType::Text, texts));
            let data_type = execution.columns[*id].of_type.data_type();
            let typed = Expr::column(*id, DataType::Text).cast(data_type);
            chunk.set(*id, chunk.eval(&typed.expect("text casts to every type")));
        }
        if let Some(id) = self.place {
            let places =
                elements.map(|it| it.map_or(Value::Null, |(at, _)| Value::Int(at as i128)));
            chunk.set(id, Column::from_values(DataType::Int, places));
        }
    }
}

//! Rows on their way between operators, and the copying of them.

use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use cougar_aggregator::scan::QueryError;
use cougar_sql::batch::{Column, Texts, Values};
use cougar_sql::expr::Expr;
use cougar_sql::value::{DataType, Value};

use crate::columns::{Columns, Id};

/// Few enough to stay in the cache, and to bound what one expression can allocate.
pub(crate) const CHUNK_ROWS: usize = 1_024;

/// Picked in place of a row, it gives NULL.
pub(crate) const NO_ROW: u32 = u32::MAX;

#[derive(Clone)]
pub(crate) struct Chunk {
    /// By id. Those that it does not have are empty.
    columns: Vec<Arc<Column>>,
    pub rows: usize,
}

impl Chunk {
    pub fn new(rows: usize) -> Self {
        Self { columns: Vec::new(), rows }
    }

    pub fn get(&self, id: Id) -> &Arc<Column> {
        &self.columns[id]
    }

    pub fn set(&mut self, id: Id, column: impl Into<Arc<Column>>) {
        if id >= self.columns.len() {
            self.columns.resize(id + 1, Arc::new(empty(DataType::Bool)));
        }
        self.columns[id] = column.into();
    }

    pub fn eval(&self, expr: &Expr) -> Arc<Column> {
        expr.eval(&self.columns, self.rows)
    }

    pub fn eval_all<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Arc<Column>> {
        exprs.into_iter().map(|expr| self.eval(expr)).collect()
    }

    /// The rows in which `condition` is true.
    pub fn matching(&self, condition: Option<&Expr>) -> Vec<u32> {
        let holds = condition.map(|condition| self.eval(condition));
        let all = 0..self.rows as u32;
        all.filter(|row| holds.as_ref().is_none_or(|it| it.is_true(*row as usize))).collect()
    }

    /// These rows of these columns.
    pub fn take(&self, ids: &[Id], picks: &[u32]) -> Self {
        let mut taken = Self::new(picks.len());
        ids.iter().for_each(|id| taken.set(*id, take(self.get(*id), picks)));
        taken
    }

    pub fn heap_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.heap_bytes()).sum()
    }
}

/// Chunks end to end, for an operator that has to see all its rows.
pub(crate) struct Buffer {
    columns: Vec<(Id, Column)>,
    pub rows: usize,
}

impl Buffer {
    pub fn new(ids: &[Id], columns: &Columns) -> Self {
        let column = |id: &Id| (*id, empty(columns[*id].of_type.data_type()));
        Self { columns: ids.iter().map(column).collect(), rows: 0 }
    }

    pub fn append(&mut self, chunk: &Chunk, picks: &[u32]) {
        self.columns.iter_mut().for_each(|(id, column)| extend(column, chunk.get(*id), picks));
        self.rows += picks.len();
    }

    /// Leaves it empty.
    pub fn drain(&mut self) -> Chunk {
        let mut chunk = Chunk::new(std::mem::take(&mut self.rows));
        for (id, column) in &mut self.columns {
            chunk.set(*id, std::mem::replace(column, empty(column.data_type())));
        }
        chunk
    }

    pub fn heap_bytes(&self) -> usize {
        self.columns.iter().map(|(_, column)| column.heap_bytes()).sum()
    }
}

pub(crate) fn picks(rows: Range<usize>) -> Vec<u32> {
    (rows.start as u32..rows.end as u32).collect()
}

/// `0..rows`, a chunk at a time.
pub(crate) fn pieces(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(CHUNK_ROWS).map(move |start| start..rows.min(start + CHUNK_ROWS))
}

pub(crate) fn empty(data_type: DataType) -> Column {
    Column { valid: None, ..Column::nulls(data_type, 0) }
}

pub(crate) fn take(from: &Column, picks: &[u32]) -> Column {
    let mut taken = empty(from.data_type());
    extend(&mut taken, from, picks);
    taken
}

/// Appends rows of a column of the same type.
pub(crate) fn extend(into: &mut Column, from: &Column, picks: &[u32]) {
    fn copy<T: Copy + Default>(into: &mut Vec<T>, from: &[T], picks: &[u32]) {
        into.extend(picks.iter().map(|pick| from.get(*pick as usize).copied().unwrap_or_default()));
    }
    let before = into.len();
    match (&mut into.values, &from.values) {
        (Values::Bool(into), Values::Bool(from)) => copy(into, from, picks),
        (Values::Float(into), Values::Float(from)) => copy(into, from, picks),
        (Values::Int(into), Values::Int(from)) | (Values::Time(into), Values::Time(from)) => {
            copy(into, from, picks)
        }
        (Values::Text(into), Values::Text(from)) => extend_texts(into, from, picks),
        _ => unreachable!("a column has one type throughout a plan"),
    }
    let valid = picks.iter().map(|pick| *pick != NO_ROW && from.is_valid(*pick as usize));
    if into.valid.is_some() || valid.clone().any(|is_valid| !is_valid) {
        into.valid.get_or_insert_with(|| vec![true; before]).extend(valid);
    }
}

/// Copies each text once, however many rows have it.
fn extend_texts(into: &mut Texts, from: &Texts, picks: &[u32]) {
    let mut copied = AHashMap::with_capacity(picks.len().min(from.dictionary.len()));
    into.codes.extend(picks.iter().map(|pick| {
        from.codes.get(*pick as usize).map_or(0, |code| {
            *copied.entry(*code).or_insert_with(|| into.dictionary.push(from.dictionary.get(*code)))
        })
    }));
}

/// Appends an aggregate's result, which may be a list, or wider than a column's integers.
pub(crate) fn push_result(column: &mut Column, result: Value) -> Result<(), QueryError> {
    match result {
        Value::Int(wide) if i64::try_from(wide).is_err() => {
            return Err(QueryError::Invalid(format!(
                "the total {wide} does not fit a BIGINT; cast what is summed to DOUBLE"
            )));
        }
        _ => column.push(&result.into_cell()),
    }
    Ok(())
}

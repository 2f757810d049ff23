//! Picking rows and columns out of batches.
//!
//! A column that a rule does not need is replaced by the batch's times. That keeps every index in
//! place, and costs nothing to copy, hold or store.

use std::sync::Arc;

use ahash::AHashMap;
use cougar_sql::batch::{Batch, Column, Strings, Texts, Values};
use cougar_sql::expr::Expr;
use cougar_sql::value::Field;

/// A row of one of several batches.
#[derive(Clone, Copy)]
pub(crate) struct RowRef {
    pub source: u32,
    pub row: u32,
}

/// Only the `needed` ones of `fields`. One that the batch is too old to have is NULL.
pub(crate) fn narrow(batch: &Batch, fields: &[Field], needed: &[usize]) -> Batch {
    let mut columns = vec![batch.times.clone(); fields.len()];
    for &index in needed {
        let missing = || Arc::new(Column::nulls(fields[index].data_type, batch.rows()));
        columns[index] = batch.columns.get(index).map_or_else(missing, Arc::clone);
    }
    Batch { times: batch.times.clone(), columns }
}

pub(crate) fn evaluate(exprs: &[Expr], batch: &Batch) -> Vec<Arc<Column>> {
    exprs.iter().map(|expr| expr.eval(&batch.columns, batch.rows())).collect()
}

pub(crate) fn rows_where(condition: &Expr, batch: &Batch) -> Vec<u32> {
    let holds = condition.eval(&batch.columns, batch.rows());
    let Values::Bool(flags) = &holds.values else { return Vec::new() };
    let flagged = (0..).zip(flags).filter_map(|(row, flag)| flag.then_some(row));
    flagged.filter(|row| holds.is_valid(*row as usize)).collect()
}

/// The rows that meet `condition`, if there are any.
pub(crate) fn filter(batch: Batch, condition: Option<&Expr>) -> Option<Batch> {
    match condition.map(|condition| rows_where(condition, &batch)) {
        Some(rows) if rows.is_empty() => None,
        Some(rows) if rows.len() < batch.rows() => Some(take(&batch, &rows)),
        _ => Some(batch),
    }
}

pub(crate) fn slice(batch: &Batch, rows: std::ops::Range<usize>) -> Batch {
    if rows.len() == batch.rows() {
        return batch.clone();
    }
    take(batch, &Vec::from_iter(rows.start as u32..rows.end as u32))
}

pub(crate) fn take(batch: &Batch, rows: &[u32]) -> Batch {
    gather_from(&[batch], rows.iter().map(|row| RowRef { source: 0, row: *row }))
}

/// The sources have the same columns.
pub(crate) fn gather(sources: &[&Batch], picks: &[RowRef]) -> Batch {
    gather_from(sources, picks.iter().copied())
}

fn gather_from(sources: &[&Batch], picks: impl ExactSizeIterator<Item = RowRef> + Clone) -> Batch {
    let across = |column: &dyn Fn(&Batch) -> &Column| {
        let columns: Vec<&Column> = sources.iter().map(|source| column(source)).collect();
        Arc::new(gather_column(&columns, picks.clone()))
    };
    let times = across(&|source| &source.times);
    let columns = (0..sources[0].columns.len()).map(|index| {
        let is_times = |source: &&Batch| Arc::ptr_eq(&source.columns[index], &source.times);
        if sources.iter().all(is_times) {
            times.clone()
        } else {
            across(&|source| &source.columns[index])
        }
    });
    Batch { columns: columns.collect(), times }
}

fn gather_column(
    sources: &[&Column],
    picks: impl ExactSizeIterator<Item = RowRef> + Clone,
) -> Column {
    fn values<T: Copy>(sources: Vec<&[T]>, picks: impl Iterator<Item = RowRef>) -> Vec<T> {
        match sources[..] {
            [only] => picks.map(|pick| only[pick.row as usize]).collect(),
            _ => picks.map(|pick| sources[pick.source as usize][pick.row as usize]).collect(),
        }
    }
    macro_rules! typed {
        ($variant:ident) => {{
            let all = sources.iter().map(|source| match &source.values {
                Values::$variant(all) => all.as_slice(),
                _ => &[],
            });
            Values::$variant(values(all.collect(), picks.clone()))
        }};
    }
    let values = match &sources[0].values {
        Values::Bool(_) => typed!(Bool),
        Values::Int(_) => typed!(Int),
        Values::Float(_) => typed!(Float),
        Values::Time(_) => typed!(Time),
        // Keeping the dictionary lets later work be done once for each value.
        Values::Text(only) if sources.len() == 1 && picks.len() >= only.dictionary.len() / 2 => {
            let codes = values(vec![&only.codes], picks.clone());
            Values::Text(Texts { dictionary: only.dictionary.clone(), codes })
        }
        Values::Text(_) => Values::Text(gather_texts(sources, picks.clone())),
    };
    let has_nulls = sources.iter().any(|source| source.valid.is_some());
    let is_valid = |pick: RowRef| sources[pick.source as usize].is_valid(pick.row as usize);
    Column { values, valid: has_nulls.then(|| picks.map(is_valid).collect()) }
}

fn gather_texts(sources: &[&Column], picks: impl Iterator<Item = RowRef>) -> Texts {
    /// A text of up to this length is cheaper to copy again than to look up.
    const SHORT_BYTES: usize = 24;
    let (mut dictionary, mut copied) = (Strings::default(), AHashMap::new());
    let codes = picks.map(|RowRef { source, row }| {
        let Values::Text(texts) = &sources[source as usize].values else {
            return dictionary.push("");
        };
        match texts.get(row as usize) {
            short if short.len() <= SHORT_BYTES => dictionary.push(short),
            long => *copied
                .entry((source, texts.codes[row as usize]))
                .or_insert_with(|| dictionary.push(long)),
        }
    });
    Texts { codes: codes.collect(), dictionary }
}

/// Includes the overhead of each allocation, which dominates in a batch of one row.
pub(crate) fn memory_bytes(batch: &Batch) -> usize {
    let own = batch.columns.iter().filter(|column| !Arc::ptr_eq(column, &batch.times));
    let columns =
        own.chain([&batch.times]).map(|column| column.heap_bytes() + size_of::<Column>() + 32);
    columns.sum::<usize>() + size_of::<Batch>() + size_of_val(&batch.columns[..])
}

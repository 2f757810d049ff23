//! Says which group of a result each row of a block joins.

use std::ops::Range;
use std::sync::Arc;

use cougar_sql::batch::Column;
use cougar_sql::codec::Corrupt;
use cougar_sql::expr::Expr;
use cougar_sql::measure::SKIP;
use cougar_sql::value::DataType;

use super::block::{Block, KeyColumn};
use crate::calendar::Steps;
use crate::downsample::Tiers;
use crate::key;
use crate::span::Span;
use crate::table::{GroupHasher, Table};

pub(crate) struct Regroup {
    /// Those of the columns that the expressions are over. A segment may have only some of them.
    pub key_types: Vec<DataType>,
    pub filter: Option<Expr>,
    pub by: Vec<Expr>,
    /// A row goes where the start of its coarse bucket does.
    pub tiers: Tiers,
    pub buckets: Buckets,
}

/// The buckets of a result.
pub(crate) enum Buckets {
    One,
    Seconds(i64),
    Steps(Steps),
}

/// Where one column of the result's keys comes from.
enum Cells<'a> {
    Stored(&'a KeyColumn),
    Computed(Arc<Column>),
}

impl Buckets {
    #[inline]
    fn at(&self, second: i64) -> Span {
        match self {
            Self::One => Span::ALL,
            Self::Seconds(width) => Span::bucket(second, *width),
            Self::Steps(steps) => steps.at(second),
        }
    }
}

impl Regroup {
    /// The group in `table` of each of the block's rows, or `SKIP`, up to the last that has one. Only `rows`
    /// in `span` do. `places` says which of the key's columns the block has.
    pub(super) fn find_groups(
        &self,
        (block, places): (&Block, &[usize]),
        (rows, span): (Range<usize>, Span),
        table: &mut Table,
    ) -> Result<Vec<u32>, Corrupt> {
        // Expressions are worked out for the wanted keys alone, which a look-up makes very few.
        let keys = block.keys_of(&rows);
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let stored = |place: usize| {
            let found = places.iter().position(|own| *own == place);
            found.map(|at| &block.columns[at]).ok_or(Corrupt("it lacks one of the view's keys"))
        };
        let unused = Arc::new(Column::nulls(DataType::Bool, 0));
        let mut columns = vec![unused; self.key_types.len()];
        let mut evaluate = |expr: &Expr| {
            for place in expr.columns() {
                if columns[place].is_empty() {
                    let KeyColumn { cells, codes } = stored(place)?;
                    let column = key::to_column(cells, &codes[keys.clone()], self.key_types[place]);
                    columns[place] = Arc::new(column?);
                }
            }
            Ok(expr.eval(&columns, keys.len()))
        };
        let filter = self.filter.as_ref().map(&mut evaluate).transpose()?;
        let by = self.by.iter().map(|by| match by.as_column() {
            Some(place) => stored(place).map(Cells::Stored),
            None => evaluate(by).map(Cells::Computed),
        });
        let by = by.collect::<Result<Vec<_>, _>>()?;

        let (hasher, mut groups) = (GroupHasher::new(), vec![SKIP; rows.end]);
        let (mut name, mut key_bytes, mut named) = (Vec::new(), 0, None);
        let (mut bucket, mut group, mut end) = (Span::NONE, SKIP, 0);
        let fine_from = self.tiers.end();
        for (row, key) in keys.enumerate() {
            if filter.as_ref().is_some_and(|filter| !filter.is_true(row)) {
                continue;
            }
            let is_like = |other: usize| {
                by.iter()
                    .all(|by| matches!(by, Cells::Stored(it) if it.codes[key] == it.codes[other]))
            };
            if !named.is_some_and(is_like) {
                name.clear();
                for cells in &by {
                    match cells {
                        Cells::Stored(column) => name.extend_from_slice(column.cell(key)),
                        Cells::Computed(it) => {
                            key::encode(std::slice::from_ref(it), row, &mut name)
                        }
                    }
                }
                (key_bytes, named, group) = (name.len(), Some(key), SKIP);
            }
            let own = block.rows_of(key);
            let own = own.start.max(rows.start)..own.end.min(rows.end);
            for (at, &second) in own.clone().zip(block.buckets.get(own).unwrap_or_default()) {
                if !span.contains(second) {
                    continue;
                }
                let second = if second < fine_from { self.tiers.floor(second) } else { second };
                if !bucket.contains(second) {
                    (bucket, group) = (self.buckets.at(second), SKIP);
                }
                // Rows are sorted, so most join the same group as the row before.
                if group == SKIP {
                    name.truncate(key_bytes);
                    key::encode_bucket(bucket.start, &mut name);
                    group = table.id(&name, hasher.hash(&name));
                }
                (groups[at], end) = (group, at + 1);
            }
        }
        groups.truncate(end);
        table.grow_states();
        Ok(groups)
    }
}

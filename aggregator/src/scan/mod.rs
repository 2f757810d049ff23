//! The one way to read a view: a typed [`Scan`] that streams batches of groups from an [`Input`].
//!
//! A scan filters by key and time, regroups, and merges states. It leaves them unfinished, so whoever
//! is above it can merge further. Its memory is bounded by working through one slice of keys at a time.

mod allowance;
mod coverage;
mod error;
mod input;
mod look_up;
mod partial;
mod stream;

use std::sync::Arc;

pub use allowance::{Allowance, Cancellation, ScanMemory};
use cougar_sql::batch::Column;
use cougar_sql::codec::Corrupt;
use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;
pub use coverage::{Coverage, Gaps};
pub use error::QueryError;
pub(crate) use error::REMEDY;
pub use input::{Data, Input};
pub use look_up::LookUp;
pub use stream::{Groups, Stream};

use crate::calendar::Steps;
use crate::catalog::View;
use crate::key::{self, Keys};
use crate::segment::fold::{Regroup, Rekeyed, SegmentRange, Slice};
use crate::span::Span;

/// A slice's table stays about this small, so that it works in the CPU's cache.
const MAX_SLICE_BYTES: usize = 32 << 20;

pub struct Scan {
    pub view: Arc<View>,
    /// Over the view's keys, as is `group_by`.
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    /// Buckets that start in this are read.
    pub range: Span,
    /// Without steps, all the buckets of a group merge.
    pub steps: Option<Steps>,
    /// The states to merge, by their places in the view, in ascending order.
    pub states: Vec<usize>,
}

impl Scan {
    fn key_types(&self) -> Vec<DataType> {
        self.view.keys.iter().map(|key| key.expr.data_type()).collect()
    }

    /// Ranges of keys whose rows never merge with another's, each of which fits in memory if any does.
    fn slices(
        &self,
        wanted: &[Slice],
        ranges: &[SegmentRange<'_>],
        memory_bytes: usize,
    ) -> Vec<Slice> {
        let slice_bytes = MAX_SLICE_BYTES.min(memory_bytes / 4);
        match &self.key_types()[..self.streamed_keys()] {
            [] => vec![Slice::all()],
            leading => Slice::cut(wanted, ranges, slice_bytes, |(key, _)| {
                (key::prefix(key, leading).unwrap_or_default(), i64::MIN)
            }),
        }
    }

    /// How many of the view's leading keys are among `group_by`. Rows that differ in those
    /// never merge, so the scan can be answered for one range of them at a time.
    fn streamed_keys(&self) -> usize {
        let kept = |key: &usize| self.group_by.iter().any(|by| by.as_column() == Some(*key));
        (0..self.view.keys.len()).take_while(kept).count()
    }

    /// The ranges of keys that can pass the filter, judged by what it pins the leading keys to.
    fn wanted_keys(&self) -> Vec<Slice> {
        self.pinned_keys().0.into_iter().map(Slice::with_prefix).collect()
    }

    /// The starts of those keys, and whether they are whole keys.
    fn pinned_keys(&self) -> (Vec<Vec<u8>>, bool) {
        /// Each range costs a block in every segment, so very many are slower than one scan.
        const MAX_RANGES: usize = 256;
        let mut prefixes = vec![Vec::new()];
        for (column, data_type) in self.key_types().iter().enumerate() {
            let values = self.filter.as_ref().and_then(|filter| filter.allowed_values(column));
            let Some(values) = values.filter(|values| values.len() * prefixes.len() <= MAX_RANGES)
            else {
                return (prefixes, false);
            };
            let values = [Arc::new(Column::from_values(*data_type, values))];
            let pairs = prefixes
                .iter()
                .flat_map(|prefix| (0..values[0].len()).map(move |row| (prefix, row)));
            prefixes = Vec::from_iter(pairs.map(|(prefix, row)| {
                let mut longer = prefix.clone();
                key::encode(&values, row, &mut longer);
                longer
            }));
            prefixes.sort_unstable();
            prefixes.dedup();
        }
        (prefixes, true)
    }
}

impl Regroup for Scan {
    fn keys(&self, keys: &Keys) -> Result<Rekeyed, Corrupt> {
        // When `group_by` is the view's leading keys in order, the new key is the start of the old one.
        let leading =
            self.group_by.iter().enumerate().all(|(place, by)| by.as_column() == Some(place));
        let key_types = self.key_types();
        let evaluates = !leading || self.filter.is_some();
        let columns = if evaluates { key::to_columns(keys, &key_types)? } else { Vec::new() };
        let filter = self.filter.as_ref().map(|filter| filter.eval(&columns, keys.len()));
        if leading && self.group_by.len() == key_types.len() {
            return Ok(Rekeyed { keys: None, filter });
        }
        let mut rekeyed = Keys::with_capacity(keys.len(), 0);
        if leading {
            for key in keys.iter() {
                rekeyed.push(key::prefix(key, &key_types[..self.group_by.len()])?);
            }
        } else {
            let by: Vec<_> = self.group_by.iter().map(|by| by.eval(&columns, keys.len())).collect();
            for row in 0..keys.len() {
                key::encode(&by, row, &mut rekeyed.bytes);
                rekeyed.finish();
            }
        }
        Ok(Rekeyed { keys: Some(rekeyed), filter })
    }

    fn bucket(&self, start: i64) -> Span {
        self.steps.as_ref().map_or(Span::ALL, |steps| steps.at(start))
    }
}

//! The one way to read a view: a typed [`Scan`] that streams batches of groups from an [`Input`].
//!
//! A scan filters by key and time, regroups, and merges states. It leaves them unfinished, so whoever
//! is above it can merge further. Its memory is bounded by working through one slice of keys at a time.

mod allowance;
mod coverage;
mod error;
mod extent;
mod input;
mod look_up;
mod merged;
mod parallel;
mod stream;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use allowance::{Allowance, Cancellation, ScanMemory};
use cougar_sql::batch::Column;
use cougar_sql::expr::Expr;
pub use coverage::{Coverage, Gaps};
pub use error::QueryError;
pub(crate) use error::REMEDY;
pub use input::{Data, Input};
pub use look_up::LookUp;
pub use merged::Merged;
pub use stream::{Groups, Stream};

use crate::calendar::Steps;
use crate::catalog::View;
use crate::downsample::Tiers;
use crate::key;
use crate::segment::Shape;
use crate::segment::fold::Fold;
use crate::segment::regroup::{Buckets, Regroup};
use crate::segment::slice::Slice;
use crate::span::{self, Span};
use crate::tenant::Tenant;

/// A slice's table stays about this small, so that it works in the CPU's cache.
const MAX_SLICE_BYTES: usize = 32 << 20;

pub struct Scan {
    pub view: Arc<View>,
    /// The rows that the caller may see, if it is a tenant. `filter` lets no others through.
    visible: Option<Expr>,
    /// Over the view's keys, as is `group_by`.
    filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    /// Buckets that start in this are read.
    pub range: Span,
    /// Without steps, all the buckets of a group merge.
    pub steps: Option<Steps>,
    /// The states to merge, by their places in the view, in ascending order.
    pub states: Vec<usize>,
}

impl Scan {
    /// Of all time, with no groups or states yet. This is the one place where a tenant is kept to its rows.
    pub fn new(
        view: Arc<View>,
        tenant: Option<&Tenant>,
        filter: Option<Expr>,
    ) -> Result<Self, String> {
        let visible = tenant.map(|tenant| tenant.filter(&view)).transpose()?.flatten();
        let filter = match (visible.clone(), filter) {
            (Some(visible), Some(asked)) => Some(visible.and(asked)?),
            (visible, asked) => visible.or(asked),
        };
        let (group_by, states) = Default::default();
        Ok(Self { view, visible, filter, group_by, range: Span::ALL, steps: None, states })
    }

    /// Whether the view has rows that its caller must learn nothing of.
    pub fn hides_rows(&self) -> bool {
        self.visible.is_some()
    }

    /// How its groups fall short of the events, for a reader of the measures at these places. `write` gives
    /// a second as text.
    pub fn warnings(
        &self,
        input: &Input,
        measures: impl IntoIterator<Item = usize>,
        write: impl Fn(i64) -> String,
    ) -> Vec<String> {
        let (coverage, keys) = (&input.coverage, BTreeSet::from_iter(self.keys_read()));
        let mut warnings = coverage.warnings(&self.view, (keys, measures), self.range, &write);
        let ranges = (self.buckets(), input.span);
        warnings.extend(coverage.tiers.warnings(ranges, self.steps.as_ref(), &write));
        warnings.extend(self.repeats_warning());
        warnings
    }

    /// The seconds of the buckets that it reads.
    pub fn buckets(&self) -> Span {
        let ceil = |second| match second {
            open if open <= Span::ALL.start => open,
            _ => span::ceil(second, self.view.bucket_seconds),
        };
        Span { start: ceil(self.range.start), end: ceil(self.range.end) }
    }

    fn keys_read(&self) -> impl Iterator<Item = usize> {
        self.filter.iter().chain(&self.group_by).flat_map(Expr::columns)
    }

    /// Says so if it adds up the elements of an `unnest` key, under each of which an event has counted.
    fn repeats_warning(&self) -> Option<String> {
        let key = self.view.unnested_key()?;
        let values = self.filter.as_ref().and_then(|filter| filter.allowed_values(key));
        let is_apart = values.is_some_and(|values| values.len() <= 1)
            || self.group_by.iter().any(|by| by.as_column() == Some(key));
        let minds = |state: &usize| !self.view.states[*state].call().ignores_repeats();
        (!is_apart && self.states.iter().any(minds)).then(|| {
            let name = &self.view.keys[key].name;
            format!(
                "an event counts once for each {name} that it has; group by {name}, or pick one"
            )
        })
    }

    /// Ranges of keys whose rows never merge with another's, each of which fits in memory if any does. No
    /// more than so many `keys` decide where one ends.
    fn slices(&self, fold: &Fold<'_>, keys: usize, memory_bytes: usize) -> Vec<Slice> {
        match &self.view.key_types()[..self.streamed_keys().min(keys)] {
            [] => vec![Slice::all()],
            leading => fold.slices(MAX_SLICE_BYTES.min(memory_bytes / 4), |(key, _)| {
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

    /// Whether a roll-up has the keys and states that the scan needs.
    fn is_answered_by(&self, shape: &Shape) -> bool {
        self.keys_read().all(|key| shape.keys.contains(&key))
            && self.states.iter().all(|it| !shape.left_out.contains(&self.view.states[*it].id))
    }

    /// How rows that have these of the view's keys must start to pass the filter, and whether those starts
    /// are whole keys.
    fn pinned_keys(&self, keys: &[usize]) -> (Vec<Vec<u8>>, bool) {
        /// Each range costs a block in every segment, so very many are slower than one scan.
        const MAX_RANGES: usize = 256;
        let mut prefixes = vec![Vec::new()];
        for (key, named) in keys.iter().map_while(|key| Some((key, self.view.keys.get(*key)?))) {
            let values = self.filter.as_ref().and_then(|filter| filter.allowed_values(*key));
            let Some(values) = values.filter(|values| values.len() * prefixes.len() <= MAX_RANGES)
            else {
                return (prefixes, false);
            };
            let values = [Arc::new(Column::from_values(named.expr.data_type(), values))];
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

    fn regroup(&self, tiers: &Tiers) -> Regroup {
        Regroup {
            key_types: self.view.key_types(),
            filter: self.filter.clone(),
            by: self.group_by.clone(),
            tiers: tiers.clone(),
            buckets: self.steps.clone().map_or(Buckets::One, Buckets::Steps),
        }
    }

    /// A partial result's keys must start with the view's streamed keys, so that its slices come in order.
    /// Where `group_by` does not start with those, they are put in front of it.
    fn partial_keys(&self) -> Vec<Expr> {
        let streamed = self.streamed_keys();
        let in_order = (0..streamed).all(|place| self.group_by[place].as_column() == Some(place));
        let added = self.view.key_types().into_iter().take(if in_order { 0 } else { streamed });
        let added = added.enumerate().map(|(place, data_type)| Expr::column(place, data_type));
        added.chain(self.group_by.iter().cloned()).collect()
    }

    /// From partial results' rows to the final one's: takes the added keys off again.
    fn regroup_partials(&self) -> Regroup {
        let key_types = Vec::from_iter(self.partial_keys().iter().map(Expr::data_type));
        let kept = key_types.iter().enumerate().skip(key_types.len() - self.group_by.len());
        let by = kept.map(|(place, data_type)| Expr::column(place, *data_type)).collect();
        Regroup {
            key_types,
            filter: None,
            by,
            tiers: Tiers::default(),
            buckets: Buckets::Seconds(1),
        }
    }
}

//! Running totals of a view's counts, sums and histograms, for Prometheus.
//!
//! Prometheus takes any fall of a counter for a reset. So these are kept beside the buckets, and neither
//! retention nor a backfill touches them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;
use cougar_sql::batch::Column;
use cougar_sql::value::{DataType, Value};
use serde::{Deserialize, Serialize};

use crate::catalog::{Named, State, View};
use crate::erasure::Erasure;
use crate::key::{self, Keys};

/// For one view in one partition. Keys that come later share one series.
const MAX_SERIES: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;

/// A measure that can be exported.
pub struct Exported<'a> {
    pub measure: &'a Named,
    pub state: &'a State,
    /// Of the state, in its view.
    place: usize,
    is_count: bool,
    /// `Some` for a histogram.
    pub bounds: Option<Vec<f64>>,
}

impl<'a> Exported<'a> {
    pub fn all(view: &'a View) -> impl Iterator<Item = Self> {
        view.measures.iter().filter_map(|measure| {
            let place = measure.expr.as_column()?;
            let state = view.states.get(place)?;
            let function = state.call().function();
            let bounds = match function {
                ("count" | "sum", false) => None,
                ("histogram", _) => Some(state.call().numbers().collect()),
                _ => return None,
            };
            Some(Self { measure, state, place, is_count: function.0 == "count", bounds })
        })
    }

    /// A count or a sum has one number. A histogram has a count up to each bound, one above them, and a sum.
    pub fn width(&self) -> usize {
        self.bounds.as_ref().map_or(1, |bounds| bounds.len() + 2)
    }

    fn add(&self, numbers: &mut [f64], input: Option<&Arc<Column>>, row: usize) {
        let number = match input {
            Some(column) if !column.is_valid(row) => return,
            Some(column) if !self.is_count => column.value(row).as_f64().unwrap_or_default(),
            _ => 1.0,
        };
        if let Some(bounds) = &self.bounds {
            numbers[bounds.partition_point(|bound| *bound < number)] += 1.0;
        }
        numbers[self.width() - 1] += number;
    }
}

/// The keys' values as text, without any NULLs at the end. A key can then be added, or become TEXT.
pub type Labels = Vec<Option<String>>;

/// By state id.
type Numbers = Vec<(u64, Vec<f64>)>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "StoredTotals", from = "StoredTotals")]
pub struct Totals {
    /// `None` is for all the keys that there was no room for.
    series: BTreeMap<Option<Labels>, Numbers>,
    bytes: usize,
}

/// Numbers are stored as their bits, since one that came back a hair lower would read as a reset.
#[derive(Serialize, Deserialize)]
struct StoredTotals(Vec<(Option<Labels>, Vec<StoredNumbers>)>);

type StoredNumbers = (u64, Vec<u64>);

impl From<Totals> for StoredTotals {
    fn from(totals: Totals) -> Self {
        let store = |(id, all): (u64, Vec<f64>)| (id, all.into_iter().map(f64::to_bits).collect());
        let series = totals.series.into_iter();
        Self(
            series
                .map(|(labels, numbers)| (labels, numbers.into_iter().map(store).collect()))
                .collect(),
        )
    }
}

impl From<StoredTotals> for Totals {
    fn from(StoredTotals(series): StoredTotals) -> Self {
        let load = |(id, all): StoredNumbers| (id, all.into_iter().map(f64::from_bits).collect());
        Self::of(
            series
                .into_iter()
                .map(|(labels, numbers)| (labels, numbers.into_iter().map(load).collect())),
        )
    }
}

/// A state's inputs in a batch, and its FILTER.
pub(crate) type StateInput<'a> = (Option<&'a Arc<Column>>, Option<&'a Arc<Column>>);

impl Totals {
    fn of(series: impl IntoIterator<Item = (Option<Labels>, Numbers)>) -> Self {
        let series = BTreeMap::from_iter(series);
        Self { bytes: series.iter().map(|(labels, numbers)| size(labels, numbers)).sum(), series }
    }

    /// Those of one batch. `hits` has each counted row with its place in `groups`.
    pub(crate) fn of_batch<'a>(
        view: &View,
        groups: &Keys,
        hits: impl Iterator<Item = (u32, u32)> + Clone,
        input_of: impl Fn(usize) -> StateInput<'a>,
    ) -> Self {
        let (mut places, mut keys) = (AHashMap::new(), Vec::new());
        let series_of = Vec::from_iter(groups.iter().map(|group| {
            let key = key::split_bucket(group).0;
            *places.entry(key).or_insert_with(|| {
                keys.push(key);
                keys.len() - 1
            })
        }));
        let mut series = vec![Numbers::new(); keys.len()];
        for exported in Exported::all(view) {
            let ((input, filter), width) = (input_of(exported.place), exported.width());
            if series.first().is_none_or(|it| it.iter().any(|(id, _)| *id == exported.state.id)) {
                continue;
            }
            let mut numbers = vec![0.0; keys.len() * width];
            let hits = hits.clone().map(|(row, group)| (row as usize, series_of[group as usize]));
            for (row, place) in hits.filter(|(row, _)| filter.is_none_or(|it| it.is_true(*row))) {
                exported.add(&mut numbers[place * width..][..width], input, row);
            }
            for (own, numbers) in series.iter_mut().zip(numbers.chunks(width)) {
                own.push((exported.state.id, numbers.into()));
            }
        }
        let types = view.key_types();
        Self::of(keys.into_iter().map(|key| Some(labels(key, &types))).zip(series))
    }

    /// Adds `more`, within the limit on series.
    pub fn add(&mut self, more: &Self) {
        self.add_where(more, |totals| totals.series.len() < MAX_SERIES && totals.bytes < MAX_BYTES);
    }

    /// Adds another partition's. Do so in one order, or rounding could make a total fall.
    pub fn merge(&mut self, other: &Self) {
        self.add_where(other, |_| true);
    }

    fn add_where(&mut self, more: &Self, has_room: impl Fn(&Self) -> bool) {
        for (labels, numbers) in &more.series {
            let fits = self.series.contains_key(labels) || has_room(self);
            let labels = if fits { labels } else { &None };
            let Some(own) = self.series.get_mut(labels) else {
                self.bytes += size(labels, numbers);
                self.series.insert(labels.clone(), numbers.clone());
                continue;
            };
            for (id, numbers) in numbers {
                match own.iter_mut().find(|(known, _)| known == id) {
                    Some((_, own)) => {
                        own.iter_mut().zip(numbers).for_each(|(own, more)| *own += more)
                    }
                    None => own.push((*id, numbers.clone())),
                }
            }
        }
    }

    /// Without the states that `view` no longer exports.
    #[must_use]
    pub fn kept_by(&self, view: &View) -> Self {
        let is_kept = |(id, _): &&(u64, _)| view.states.iter().any(|state| state.id == *id);
        let series = self.series.iter().filter(|_| view.export);
        Self::of(series.map(|(labels, numbers)| {
            (labels.clone(), numbers.iter().filter(is_kept).cloned().collect())
        }))
    }

    /// Without the series whose keys a DELETE names.
    #[must_use]
    pub fn without(&self, erasure: &Erasure) -> Self {
        let is_erased = |labels: &Labels| {
            erasure.keys.iter().all(|(place, values)| {
                let label = labels.get(*place).cloned().flatten().map_or(Value::Null, Value::Text);
                values.matches(&Arc::new(Column::from_values(DataType::Text, [label])))[0]
            })
        };
        let mut series = self.series.clone();
        series.retain(|labels, _| !labels.as_ref().is_some_and(is_erased));
        Self::of(series)
    }

    /// Each series that has this state, with its numbers.
    pub fn of_state(&self, state: u64) -> impl Iterator<Item = (Option<&Labels>, &[f64])> {
        self.series.iter().filter_map(move |(labels, numbers)| {
            Some((labels.as_ref(), &numbers.iter().find(|(id, _)| *id == state)?.1[..]))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes
    }
}

fn labels(key: &[u8], types: &[DataType]) -> Labels {
    let mut values = Vec::new();
    key::decode(key, types, &mut values).expect("it has just been encoded");
    while values.pop_if(|value| value.is_null()).is_some() {}
    values.iter().map(|value| (!value.is_null()).then(|| value.to_string())).collect()
}

fn size(labels: &Option<Labels>, numbers: &Numbers) -> usize {
    const OVERHEAD_BYTES: usize = 48;
    let labels = labels.iter().flatten().map(|label| label.as_ref().map_or(0, String::len));
    let parts = labels.chain(numbers.iter().map(|(_, all)| size_of_val(&all[..])));
    2 * OVERHEAD_BYTES + parts.map(|bytes| OVERHEAD_BYTES + bytes).sum::<usize>()
}

//! A view's definition: what to group by, what to gather, and what to report of it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use cougar_sql::batch::Batch;
use cougar_sql::expr::Expr;
use cougar_sql::lookup::{Lookup, Table, Tables};
use cougar_sql::measure::Aggregate;
use cougar_sql::value::{DataType, MICROS_PER_SECOND, Value};
use cougar_sql::{Measure, Named};
use serde::{Deserialize, Serialize};

use crate::downsample::{Downsample, Tiers};
use crate::segment::amend::Form;
use crate::span::{self, Span};

#[derive(Debug, Clone)]
pub struct View {
    pub id: u64,
    pub name: String,
    /// The present definition, as a statement that would create it.
    pub sql: String,
    /// The id of the stream that it reads.
    pub stream: u64,
    pub bucket_seconds: i64,
    pub retention_seconds: Option<i64>,
    /// The finest first.
    pub downsample: Vec<Downsample>,
    /// Whether it keeps [running totals](crate::export).
    pub export: bool,
    /// Its joins. Their columns come before the stream's, so that no index moves when that gains one.
    pub lookups: Vec<Lookup>,
    /// With joins: how many columns the stream had, since a later one could hide a table's by its name.
    pub(super) stream_width: Option<usize>,
    pub filter: Option<Expr>,
    /// Over the stream's columns, in GROUP BY order.
    pub keys: Vec<Named>,
    pub states: Vec<State>,
    /// Over the results of `states`, by index.
    pub measures: Vec<Named>,
    pub lineage: Lineage,
}

/// What a view's history has been through, that its SQL does not tell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// The last version of the catalog that erased any of its groups, or changed their form.
    pub amended: u64,
    /// How many of its last keys it gained after it was made.
    pub(super) added_keys: usize,
    /// What its earlier definitions may have made coarser.
    pub(super) downsampled: Tiers,
    /// The distinct counts whose input has gone from BIGINT to DOUBLE, by id.
    pub(super) widened: BTreeSet<u64>,
}

/// What one call of an aggregate gathers. Identical calls in a view share one.
#[derive(Debug, Clone)]
pub struct State {
    /// Kept by CREATE OR REPLACE for as long as the same call stays.
    pub id: u64,
    pub aggregate: Aggregate,
    /// Over the stream's columns, as is `filter`.
    pub inputs: Vec<Expr>,
    pub filter: Option<Expr>,
    pub(super) call: Measure,
}

impl State {
    pub fn call(&self) -> &Measure {
        &self.call
    }

    /// Whether it reads a column that a batch of `width` columns lacks.
    pub fn reads_past(&self, width: usize) -> bool {
        reads_past(self.inputs.iter().chain(&self.filter), width)
    }
}

fn reads_past<'a>(expressions: impl Iterator<Item = &'a Expr>, width: usize) -> bool {
    expressions.flat_map(Expr::columns).any(|column| column >= width)
}

impl View {
    /// Two catalogs mean the same by a view if this is equal.
    pub fn identity(&self) -> (u64, &str, u64) {
        (self.id, &self.sql, self.lineage.amended)
    }

    pub fn key_types(&self) -> Vec<DataType> {
        self.keys.iter().map(|key| key.expr.data_type()).collect()
    }

    /// Gives a view that has just been planned, and has its ids, its past.
    pub(super) fn inherit(&mut self, mut lineage: Lineage) {
        lineage.widened.retain(|id| self.states.iter().any(|state| state.id == *id));
        for state in self.states.iter_mut().filter(|state| lineage.widened.contains(&state.id)) {
            let inputs = std::mem::take(&mut state.inputs).into_iter();
            state.inputs = inputs.map(|it| it.clone().into_identity().unwrap_or(it)).collect();
        }
        self.lineage = lineage;
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.lookups.iter().map(|lookup| &lookup.table)
    }

    /// The place of the key that is `unnest` of a list.
    pub fn unnested_key(&self) -> Option<usize> {
        self.keys.iter().position(|key| key.expr.is_unnested())
    }

    /// How many columns its joins put before the stream's.
    pub fn joined_width(&self) -> usize {
        self.tables().map(|table| Lookup::width(table)).sum()
    }

    /// The batch that its expressions are over.
    pub fn join<'a>(&self, events: &'a Batch, tables: &Tables) -> Cow<'a, Batch> {
        if self.lookups.is_empty() {
            return Cow::Borrowed(events);
        }
        let needed = Vec::from_iter(self.expressions().flat_map(Expr::columns));
        let mut columns = vec![events.times.clone(); self.joined_width()];
        columns.extend_from_slice(&events.columns);
        let mut batch = Batch { times: events.times.clone(), columns };
        self.lookups.iter().for_each(|lookup| lookup.fill(&mut batch, tables, &needed));
        Cow::Owned(batch)
    }

    /// All that it works out from an event.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.grouping().chain(self.states.iter().flat_map(|it| it.inputs.iter().chain(&it.filter)))
    }

    /// All that decides whether an event counts, and in which group.
    fn grouping(&self) -> impl Iterator<Item = &Expr> {
        let keys = self.keys.iter().map(|key| &key.expr);
        self.lookups.iter().flat_map(Lookup::expressions).chain(&self.filter).chain(keys)
    }

    /// Whether its WHERE reads a column that a batch of `width` columns lacks.
    pub fn filters_past(&self, width: usize) -> bool {
        reads_past(self.filter.iter(), width)
    }

    /// As [`filters_past`](Self::filters_past), for its joins and keys too.
    pub fn groups_past(&self, width: usize) -> bool {
        reads_past(self.grouping(), width)
    }

    /// The buckets that retention keeps at this time.
    pub fn retained(&self, now_micros: i64) -> Span {
        let oldest = |retention| (now_micros / MICROS_PER_SECOND).saturating_sub(retention);
        let mut reached =
            self.downsample.iter().filter(|it| Some(it.after_seconds) < self.retention_seconds);
        let widest = reached.next_back().map_or(self.bucket_seconds, |it| it.bucket_seconds);
        let start = self.retention_seconds.map(|kept| span::floor(oldest(kept), widest));
        Span { start: start.unwrap_or(i64::MIN).max(Span::ALL.start), ..Span::ALL }
    }

    /// Which buckets its option makes coarser at this time.
    pub fn tiers(&self, now_micros: i64) -> Tiers {
        Tiers::at(&self.downsample, now_micros / MICROS_PER_SECOND)
    }

    /// Which buckets any partition may have made coarser by the time that it hears of a change made now.
    pub(super) fn coarsest(&self, now_micros: i64) -> Tiers {
        const MARGIN_MICROS: i64 = 600 * MICROS_PER_SECOND;
        let mut tiers = self.tiers(now_micros + MARGIN_MICROS);
        tiers.merge(&self.lineage.downsampled);
        tiers
    }

    /// None if `measure` is exact. Errors add up, as they do in a product or a ratio.
    pub fn relative_error(&self, measure: &Named) -> Option<f64> {
        let states = measure.expr.columns().into_iter().map(|state| &self.states[state]);
        states.filter_map(|state| state.aggregate.relative_error()).reduce(|a, b| a + b)
    }

    /// For building just these states. Its measures are then of no use.
    pub fn with_only(&self, states: &[u64]) -> Self {
        let mut view = self.clone();
        view.states.retain(|state| states.contains(&state.id));
        view.export = false;
        view
    }

    /// For events that came before its keys from this place on were added.
    pub fn with_null_keys_from(&self, place: usize) -> Self {
        let mut view = self.clone();
        for key in view.keys.iter_mut().skip(place) {
            key.expr = Expr::constant(Value::Null, key.expr.data_type());
        }
        view
    }

    /// Whether the two are one view with the same keys and states, so that a table of either suits both.
    pub fn has_tables_like(&self, other: &Self) -> bool {
        let id = |state: &State| state.id;
        self.id == other.id
            && self.states.iter().map(id).eq(other.states.iter().map(id))
            && (self.lineage.amended == other.lineage.amended || Form::of(self) == Form::of(other))
    }

    /// The part that differs, if `other` does more than split this one's groups by further keys.
    pub(super) fn regrouped_by(&self, other: &Self) -> Option<&'static str> {
        let parts = [
            ("stream", self.stream == other.stream),
            ("bucket", self.bucket_seconds == other.bucket_seconds),
            ("JOIN", self.lookups == other.lookups),
            ("WHERE", self.filter == other.filter),
            ("keys", other.keys.starts_with(&self.keys)),
        ];
        parts.into_iter().find(|(_, same)| !same).map(|(part, _)| part)
    }

    /// Whether the two mean the same, however they are written.
    pub(super) fn matches(&self, other: &Self) -> bool {
        self.regrouped_by(other).is_none()
            && self.keys.len() == other.keys.len()
            && self.retention_seconds == other.retention_seconds
            && self.downsample == other.downsample
            && self.export == other.export
            && self.measures == other.measures
            && self
                .states
                .iter()
                .map(|state| &state.call)
                .eq(other.states.iter().map(|state| &state.call))
    }
}

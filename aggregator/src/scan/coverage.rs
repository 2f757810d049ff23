//! Which of a view's buckets may lack events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::catalog::{Named, View};
use crate::downsample::Tiers;
use crate::span::{Span, SpanSet};

/// The default is that every bucket has every event.
///
/// What was missed is kept as a bound, with all the buckets before it. Buckets that were in the future
/// when that was set are kept singly, so that one event dated tomorrow does not spoil today.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Earlier buckets may be short.
    pub view: Option<i64>,
    /// States that were added later, by id. They are NULL in any row that merges an earlier bucket.
    pub states: BTreeMap<u64, i64>,
    /// The single buckets, for each of those.
    #[serde(default, skip_serializing_if = "SpanSet::is_empty")]
    pub view_buckets: SpanSet,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub state_buckets: BTreeMap<u64, SpanSet>,
    /// States that read a column which some events came without. They counted it as NULL, and keep their values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub narrow: BTreeMap<u64, Gaps>,
    /// Keys that were added later, by place. They are NULL for the events that came before.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys: BTreeMap<usize, Gaps>,
    /// The single buckets before this are what repairs have left, and were not dated ahead.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_below: Option<i64>,
    /// Which buckets are coarser than the view's own.
    #[serde(default, skip_serializing_if = "Tiers::is_empty")]
    pub tiers: Tiers,
    /// Whether some of these gaps are being filled from the log. Only a snapshot's has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filling: bool,
}

/// What a view, or one of its measures, may lack.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gaps {
    pub complete_from: Option<i64>,
    pub buckets: SpanSet,
}

impl Coverage {
    /// Becomes the coverage of its own data and `other`'s together.
    pub fn merge(&mut self, other: &Self) {
        self.miss_in_view(&other.of_view());
        self.tiers.merge(&other.tiers);
        self.is_filling |= other.is_filling;
        self.split_below = self.split_below.max(other.split_below);
        for (key, gaps) in &other.keys {
            self.keys.entry(*key).or_default().merge(gaps);
        }
        for (state, gaps) in &other.narrow {
            self.narrow.entry(*state).or_default().merge(gaps);
        }
        for (state, bound) in &other.states {
            self.states.entry(*state).and_modify(|own| *own = *bound.max(own)).or_insert(*bound);
        }
        for (state, buckets) in &other.state_buckets {
            self.state_buckets.entry(*state).or_default().extend(buckets.iter());
        }
    }

    pub fn miss_in_view(&mut self, gaps: &Gaps) {
        self.view = self.view.max(gaps.complete_from);
        self.view_buckets.extend(gaps.buckets.iter());
    }

    pub fn miss_in_state(&mut self, state: u64, gaps: &Gaps) {
        let bound = gaps.complete_from.max(self.states.get(&state).copied());
        self.states.extend(bound.map(|bound| (state, bound)));
        if !gaps.buckets.is_empty() {
            self.state_buckets.entry(state).or_default().extend(gaps.buckets.iter());
        }
    }

    /// Notes that the buckets in `span` have every event, in a view whose others start in `rest`.
    pub fn fill(&mut self, span: Span, rest: Span) {
        let mut view = self.of_view();
        self.split_below = self.split_below.max(view.fill(span));
        (self.view, self.view_buckets) = (view.complete_from, view.buckets);
        // A key or a state lacks nothing where the view itself has nothing.
        let span =
            if rest.start >= span.start { Span { start: Span::ALL.start, ..span } } else { span };
        let mut states = BTreeMap::<u64, Gaps>::new();
        for (id, bound) in std::mem::take(&mut self.states) {
            states.entry(id).or_default().complete_from = Some(bound);
        }
        for (id, buckets) in std::mem::take(&mut self.state_buckets) {
            states.entry(id).or_default().buckets = buckets;
        }
        for gaps in
            states.values_mut().chain(self.narrow.values_mut()).chain(self.keys.values_mut())
        {
            self.split_below = self.split_below.max(gaps.fill(span));
        }
        states.iter().for_each(|(id, gaps)| self.miss_in_state(*id, gaps));
    }

    /// From when nothing is missing, but for events that were dated ahead.
    pub fn complete_from(&self, gaps: &Gaps) -> Option<i64> {
        let left = gaps.buckets.iter().rfind(|span| Some(span.start) < self.split_below);
        gaps.complete_from.max(left.map(|span| span.end))
    }

    /// Forgets the states that `view` no longer has.
    pub fn retain_states(&mut self, view: &View) {
        let is_kept = |id: &u64| view.states.iter().any(|state| state.id == *id);
        self.states.retain(|id, _| is_kept(id));
        self.state_buckets.retain(|id, _| is_kept(id));
        self.narrow.retain(|id, _| is_kept(id));
    }

    pub fn of_view(&self) -> Gaps {
        Gaps { complete_from: self.view, buckets: self.view_buckets.clone() }
    }

    /// Where one measure of `view` is NULL, and where it has only gone without a column.
    pub fn of_measure(&self, view: &View, measure: &Named) -> [Gaps; 2] {
        let [mut null, mut narrow] = [Gaps::default(), Gaps::default()];
        for id in measure.expr.columns().into_iter().map(|state| view.states[state].id) {
            let buckets = self.state_buckets.get(&id).cloned().unwrap_or_default();
            null.merge(&Gaps { complete_from: self.states.get(&id).copied(), buckets });
            self.narrow.get(&id).into_iter().for_each(|gaps| narrow.merge(gaps));
        }
        [null, narrow]
    }

    /// What may be lacking in `range` from `view`, and from its keys and measures at these places.
    pub(super) fn warnings(
        &self,
        view: &View,
        (keys, measures): (BTreeSet<usize>, impl IntoIterator<Item = usize>),
        range: Span,
        write: impl Fn(i64) -> String,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |name: &str, gaps: Gaps, [before, within]: [&str; 2]| {
            if let Some(bound) = gaps.complete_from.filter(|bound| range.start < *bound) {
                let time = write(self.complete_from(&gaps).unwrap_or(bound));
                warnings.push(format!("{name} is complete from {time} (complete_from); {before}"));
            }
            if let Some(buckets) = gaps.buckets_in(range).reduce(Span::union) {
                let [from, to] = [buckets.start, buckets.end].map(&write);
                warnings.push(if Some(buckets.start) < self.split_below {
                    format!("{name} is incomplete between {from} and {to}; `cougar backfill` can fill that")
                } else {
                    format!("{name} missed events that were dated ahead, between {from} and {to}; {within}")
                });
            }
        };
        let of_view = ["earlier buckets may lack events", "their buckets lack them"];
        let of_null = [
            "it is null in rows that reach earlier",
            "it is null in rows that reach their buckets",
        ];
        let of_narrow = [
            "earlier events came without a column that it reads",
            "they came without a column that it reads",
        ];
        warn("the view", self.of_view(), of_view);
        for (key, gaps) in
            keys.into_iter().filter_map(|it| Some((&view.keys[it], self.keys.get(&it)?)))
        {
            let of_key = ["it is null for earlier events", "it is null for them"];
            warn(&format!("the key {}", key.name), gaps.clone(), of_key);
        }
        for measure in measures.into_iter().map(|place| &view.measures[place]) {
            let [null, narrow] = self.of_measure(view, measure);
            warn(&measure.name, null, of_null);
            warn(&measure.name, narrow, of_narrow);
        }
        warnings
    }
}

impl Gaps {
    /// The gaps that events in these `seconds` leave in `view`, when they are missed at `now_micros`.
    pub fn new(seconds: &SpanSet, view: &View, now_micros: i64) -> Self {
        let mut gaps = Self::default();
        for span in seconds.iter() {
            let buckets = span.in_buckets(view.bucket_seconds);
            if span.start <= Span::of_micros(now_micros).start {
                gaps.complete_from = Some(buckets.end);
            } else {
                gaps.buckets.insert(buckets);
            }
        }
        gaps
    }

    /// Just the buckets of these `seconds`. The coverage that takes them must be split above them.
    pub fn within(seconds: &SpanSet, view: &View) -> Self {
        let buckets = seconds.iter().map(|span| span.in_buckets(view.bucket_seconds)).collect();
        Self { complete_from: None, buckets }
    }

    pub fn merge(&mut self, other: &Self) {
        self.complete_from = self.complete_from.max(other.complete_from);
        self.buckets.extend(other.buckets.iter());
    }

    /// Closes them in `span`. Returns the bound, if that leaves some of what was under it.
    fn fill(&mut self, span: Span) -> Option<i64> {
        let bound = self.complete_from.take_if(|bound| span.start < *bound);
        if let Some(end) = bound {
            self.complete_from = Some(span.start).filter(|start| *start > Span::ALL.start);
            self.buckets.insert(Span { start: span.end, end });
        }
        self.buckets.remove(span);
        bound.filter(|bound| span.end < *bound)
    }

    /// The single buckets in `range` that the bound does not cover.
    pub fn buckets_in(&self, range: Span) -> impl Iterator<Item = Span> {
        let start = range.start.max(self.complete_from.unwrap_or(i64::MIN));
        self.buckets.within(Span { start, ..range })
    }
}

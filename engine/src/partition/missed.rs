//! Events that a view cannot count as its definition says: those that have left the log, and those that
//! were read before their stream had a column that it uses, or before a table that it joins was made.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::View;
use cougar_aggregator::scan::{Coverage, Gaps};
use cougar_aggregator::span::{Span, SpanSet};
use cougar_sql::batch::Batch;

/// Their seconds.
#[derive(Default)]
pub struct Missed {
    pub lost: SpanSet,
    /// Those without a column, by the id of each state that reads it, or under `None` if the keys or WHERE do.
    narrow: BTreeMap<Option<u64>, SpanSet>,
}

impl Missed {
    /// Adds the events of a batch that lacks some of its stream's columns, wherever `view` reads those.
    pub fn add_narrow(&mut self, view: &View, batch: &Batch) {
        let width = view.joined_width() + batch.columns.len();
        let states =
            view.states.iter().filter(|state| state.reads_past(width)).map(|it| Some(it.id));
        let affected =
            Vec::from_iter(view.groups_past(width).then_some(None).into_iter().chain(states));
        self.add(view, batch, affected);
    }

    /// Adds the events of a batch that came before a table that `view` joins.
    pub fn add_unjoined(&mut self, view: &View, batch: &Batch) {
        self.add(view, batch, vec![None]);
    }

    fn add(&mut self, view: &View, batch: &Batch, affected: Vec<Option<u64>>) {
        if affected.is_empty() {
            return;
        }
        let can_filter = view.lookups.is_empty() && !view.filters_past(batch.columns.len());
        let filter = view.filter.as_ref().filter(|_| can_filter);
        let kept = filter.map(|filter| filter.eval(&batch.columns, batch.rows()));
        let rows = batch.micros().iter().enumerate();
        let rows = rows.filter(|(row, _)| kept.as_ref().is_none_or(|kept| kept.is_true(*row)));
        let mut seconds = Vec::from_iter(rows.map(|(_, micros)| Span::of_micros(*micros)));
        seconds.dedup();
        let seconds = SpanSet::from_iter(seconds);
        for reader in affected {
            self.narrow.entry(reader).or_default().extend(seconds.iter());
        }
    }

    /// The gaps that they leave in a view that `is_new`, or else in the states that `view` adds to an old one.
    pub fn gaps(&self, view: &View, is_new: bool, now_micros: i64) -> Coverage {
        let (mut coverage, gaps) =
            (Coverage::default(), |seconds| Gaps::new(seconds, view, now_micros));
        if is_new {
            coverage.miss_in_view(&gaps(&self.lost));
        } else {
            view.states
                .iter()
                .for_each(|state| coverage.miss_in_state(state.id, &gaps(&self.lost)));
        }
        for (reader, seconds) in &self.narrow {
            match reader.filter(|_| !is_new) {
                Some(state) => drop(coverage.narrow.insert(state, gaps(seconds))),
                None => coverage.miss_in_view(&gaps(seconds)),
            }
        }
        coverage
    }
}

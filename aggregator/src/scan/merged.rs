//! Merges a scan's groups further, into groups that only the caller can work out.

use std::sync::Arc;

use cougar_sql::measure::{Hit, States};
use cougar_sql::value::Value;

use super::Groups;
use super::stream::Layout;

pub struct Merged {
    layout: Arc<Layout>,
    /// Beside those of a batch's table. Only the ones that are needed are there.
    states: Vec<Option<Box<dyn States>>>,
}

impl Merged {
    /// For the states at these `places` in the view, in batches of the same scan as `like`.
    pub fn new(like: &Groups, places: &[usize]) -> Self {
        let is_needed =
            |at: usize| like.layout.columns.get(at).is_none_or(|it| places.contains(&it.place));
        let states =
            like.aggregates().enumerate().map(|(at, it)| is_needed(at).then(|| it.states()));
        Self { layout: like.layout.clone(), states: states.collect() }
    }

    /// Merges each hit's row of `batch` into its group, which is one of so many `groups`.
    pub fn add(&mut self, batch: &Groups, hits: &[Hit], groups: usize) {
        for (own, other) in self.states.iter_mut().zip(&batch.table.states) {
            if let Some(own) = own {
                own.resize(groups);
                own.merge(&**other, hits);
            }
        }
    }

    /// As [`Groups::result`], for a group that has been added to.
    pub fn result(&self, group: u32, place: usize) -> Value {
        self.layout
            .result(place, |at| self.states[at].as_ref().map_or(Value::Null, |it| it.finish(group)))
    }

    pub fn heap_bytes(&self) -> usize {
        self.states.iter().flatten().map(|states| states.heap_bytes()).sum()
    }
}

//! Rolling windows over one group's steps, in a few merges for each step whatever the window's length.
//!
//! States cannot subtract, so a window is kept in two parts: the older steps as ready-made suffixes,
//! and the newer as one running state. When the older part runs out, the newer becomes it.

use std::ops::Range;

use cougar_sql::measure::{Aggregate, Hit, States};
use cougar_sql::value::Value;

pub struct Rolling<'a> {
    aggregate: &'a Aggregate,
    table: &'a dyn States,
    /// The group's ids in `table`, in time order.
    steps: &'a [u32],
    /// Entry `n` merges the steps from `older.start + n` to the end of `older`.
    suffixes: Box<dyn States>,
    older: Range<usize>,
    /// Merges the steps from the end of `older` to `end`.
    newer: Box<dyn States>,
    end: usize,
}

impl<'a> Rolling<'a> {
    pub fn new(aggregate: &'a Aggregate, table: &'a dyn States, steps: &'a [u32]) -> Self {
        let (suffixes, newer) = (aggregate.states(), aggregate.states());
        Self { aggregate, table, steps, suffixes, older: 0..0, newer, end: 0 }
    }

    /// The result over these steps, of which there is at least one. Neither end may move back.
    /// `check` is told the memory that the suffixes take as they grow.
    pub fn over<E>(
        &mut self,
        steps: Range<usize>,
        mut check: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<Value, E> {
        if steps.start >= self.older.end {
            let mut suffix = self.empty(1);
            self.suffixes = self.empty(steps.len());
            for step in steps.clone().rev() {
                suffix.merge(self.table, &[Hit { row: self.steps[step], group: 0 }]);
                self.suffixes
                    .merge(&*suffix, &[Hit { row: 0, group: (step - steps.start) as u32 }]);
                check(self.suffixes.heap_bytes())?;
            }
            (self.older, self.newer, self.end) = (steps.clone(), self.empty(1), steps.end);
        }
        for row in &self.steps[self.end..steps.end] {
            self.newer.merge(self.table, &[Hit { row: *row, group: 0 }]);
        }
        self.end = steps.end;
        let mut whole = self.empty(1);
        whole.merge(
            &*self.suffixes,
            &[Hit { row: (steps.start - self.older.start) as u32, group: 0 }],
        );
        whole.merge(&*self.newer, &[Hit { row: 0, group: 0 }]);
        Ok(whole.finish(0))
    }

    fn empty(&self, groups: usize) -> Box<dyn States> {
        let mut states = self.aggregate.states();
        states.resize(groups);
        states
    }
}

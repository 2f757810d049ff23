//! What a rule's SELECT means, as plain data for the state machines.
//!
//! Events pass their input's filter, are put in time order, and go through an [`OperatorPlan`] and then
//! each [`Stage`]: one for each SELECT, from the innermost out. Whatever would need unbounded state
//! is refused while it is planned.

mod input;
mod program;
mod scope;
mod select;
mod terms;
mod window;

pub use input::{Branch, Input, Source};
pub use program::Instruction;
pub use select::Inputs;
pub use select::grouping::{Grouping, WindowKind};
pub use select::join::{Join, JoinKind};
pub use select::pattern::{Definition, Pattern, Skip};
pub(crate) use select::{Options, plan};
pub use terms::{Pick, Register, Term};
pub use window::{Axis, Window, WindowCall};

use cougar_sql::Named;
use cougar_sql::expr::Expr;

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// One, or the two sides of a join, which may be the same stream.
    pub inputs: Vec<Input>,
    pub operator: OperatorPlan,
    /// At least one.
    pub stages: Vec<Stage>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OperatorPlan {
    Events,
    /// Gives the left side's columns, then the right's.
    Join(Join),
    /// Gives the partition's columns, then the measures.
    Pattern(Box<Pattern>),
    Grouping(Grouping),
}

/// One SELECT. `qualify` and `columns` see its `width` incoming columns, then each call's result.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Stage {
    pub width: usize,
    pub filter: Option<Expr>,
    pub windows: Vec<Window>,
    pub calls: Vec<WindowCall>,
    pub qualify: Option<Expr>,
    pub columns: Vec<Named>,
    /// If an event also gets a row as it leaves a frame: the incoming columns that then show when.
    pub on_expiry: Option<Vec<usize>>,
}

/// The output column that times a rule's rows.
pub const TIME_COLUMN: &str = "ts";

impl Plan {
    /// The events of one input, with no stage yet.
    fn of(input: Input) -> Self {
        Self { inputs: vec![input], operator: OperatorPlan::Events, stages: Vec::new() }
    }

    /// Its inputs, and all that they are made from.
    pub fn all_inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().flat_map(Input::parts)
    }

    pub fn columns(&self) -> &[Named] {
        self.stages.last().map_or(&[], |stage| &stage.columns)
    }

    /// The output column that times a row. Without one, a row has the time of its event.
    pub fn time(&self) -> Option<usize> {
        self.columns().iter().position(|column| column.name == TIME_COLUMN)
    }

    /// Whether a row has the time of an event behind it, and not one that is worked out. `time_of` gives a
    /// stream's time column.
    pub fn keeps_time(&self, time_of: impl Fn(u64) -> Option<usize>) -> bool {
        let Some(time) = self.time() else { return true };
        let incoming = |column: usize, stage: &Stage| {
            stage.columns[column].expr.as_column().filter(|it| *it < stage.width)
        };
        let Some(column) = self.stages.iter().rev().try_fold(time, incoming) else { return false };
        match (&self.operator, column.checked_sub(self.inputs[0].fields.len())) {
            (OperatorPlan::Pattern(pattern), _) => pattern.is_time_of_a_row(column),
            (OperatorPlan::Grouping(Grouping { kind, .. }), _) => {
                column == Grouping::END
                    || (column, *kind) == (Grouping::START, WindowKind::Tumbling)
            }
            (_, None) => self.inputs[0].is_time(column, &time_of),
            (_, Some(right)) => self.inputs.get(1).is_some_and(|it| it.is_time(right, &time_of)),
        }
    }

    /// The columns of an input that are still needed after its filter.
    pub fn needed(&self, input: usize) -> Vec<usize> {
        let (first, width) = (&self.stages[0], self.inputs[input].fields.len());
        let reads = |exprs: &mut dyn Iterator<Item = &Expr>| -> Vec<usize> {
            exprs.flat_map(Expr::columns).collect()
        };
        let mut needed = match &self.operator {
            OperatorPlan::Events => reads(&mut first.expressions()),
            OperatorPlan::Pattern(pattern) => {
                reads(&mut pattern.partition.iter().chain(&pattern.arguments))
            }
            OperatorPlan::Grouping(grouping) => reads(&mut grouping.expressions().iter()),
            OperatorPlan::Join(join) => {
                let offset = if input == 0 { 0 } else { self.inputs[0].fields.len() };
                let paired = reads(&mut first.expressions().chain(&join.residual));
                let own = paired.into_iter().filter_map(|column| column.checked_sub(offset));
                own.chain(reads(&mut join.keys[input].iter())).collect()
            }
        };
        if self.operator == OperatorPlan::Events {
            needed.extend(first.windows.iter().filter_map(|window| window.axis.column()));
        }
        needed.retain(|column| *column < width);
        needed.sort_unstable();
        needed.dedup();
        needed
    }

    /// Whether a row must wait for all the others of its own time, as under RANGE.
    pub fn waits_for_peers(&self) -> bool {
        let mut windows = self.stages.iter().flat_map(|stage| &stage.windows);
        windows.any(|window| window.axis == Axis::Time)
    }

    pub(crate) fn grouping(&self) -> Option<&Grouping> {
        if let OperatorPlan::Grouping(grouping) = &self.operator { Some(grouping) } else { None }
    }

    /// Whether each of its windows is one of `other`'s too, so that either could emit it.
    pub(crate) fn has_windows_of(&self, other: &Self) -> bool {
        self.grouping().zip(other.grouping()).is_some_and(|(own, theirs)| {
            (own.kind, own.length_micros) == (theirs.kind, theirs.length_micros)
                && (own.kind == WindowKind::Tumbling
                    || (&own.keys, &self.inputs) == (&theirs.keys, &other.inputs))
        })
    }

    /// How far in time a row can lie from the events that it depends on. `None` if they are counted
    /// instead, and so may be of any age.
    pub fn reach_micros(&self) -> Option<i64> {
        // Where a match may start depends on where the last one ended, and a session has any length.
        let is_timed = !matches!(
            self.operator,
            OperatorPlan::Pattern(_)
                | OperatorPlan::Grouping(Grouping { kind: WindowKind::Session, .. })
        ) && self.calls().all(|(window, _)| window.axis == Axis::Time);
        is_timed.then(|| self.timed_reach_micros())
    }

    /// As [`reach_micros`](Self::reach_micros), for just those of its bounds that are times.
    pub fn timed_reach_micros(&self) -> i64 {
        let operator = match &self.operator {
            OperatorPlan::Events => 0,
            OperatorPlan::Join(join) => join.from_micros.abs().saturating_add(join.to_micros.abs()),
            OperatorPlan::Pattern(pattern) => pattern.within_micros.unwrap_or(0),
            OperatorPlan::Grouping(grouping) => grouping.length_micros,
        };
        let timed = self.calls().filter(|(window, _)| window.axis == Axis::Time);
        timed.fold(operator, |reach, (_, call)| reach.saturating_add(call.farthest))
    }

    fn calls(&self) -> impl Iterator<Item = (&Window, &WindowCall)> {
        (self.stages.iter())
            .flat_map(|stage| stage.calls.iter().map(|call| (&stage.windows[call.window], call)))
    }
}

impl Stage {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let partitions = self.windows.iter().flat_map(|window| &window.partition);
        let calls = self.calls.iter().flat_map(|call| call.arguments.iter().chain(&call.filter));
        let columns = self.columns.iter().map(|column| &column.expr);
        self.filter.iter().chain(partitions).chain(calls).chain(&self.qualify).chain(columns)
    }
}

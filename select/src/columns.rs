//! Every column that a statement reads or makes.
//!
//! Each has one id throughout the plan, and expressions refer to it by that. So an expression means the
//! same wherever the optimiser moves it.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use cougar_aggregator::catalog::View;
use cougar_sql::Measure;
use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;

use crate::Type;

pub(crate) type Id = usize;

#[derive(Default)]
pub(crate) struct Columns(Vec<ColumnInfo>);

pub(crate) struct ColumnInfo {
    /// For messages and EXPLAIN. Names in the SQL resolve by their scope.
    pub name: String,
    pub of_type: Type,
    pub relative_error: Option<f64>,
    /// If it is a measure's list as JSON: the fields of an element.
    pub element: Option<Element>,
    pub measure: Option<ViewMeasure>,
    /// Whether it is a view's bucket or an event's time, which `first` and `last` go by.
    pub is_time: bool,
}

pub(crate) type Element = Vec<(&'static str, Type)>;

/// A measure of one reading of a view.
#[derive(Clone)]
pub(crate) struct ViewMeasure {
    pub view: Arc<View>,
    /// Among the view's measures.
    pub place: usize,
    /// The hidden column that says where each row's unfinished states are.
    pub states: Id,
}

impl Columns {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, name: &str, of_type: Type) -> Id {
        let name = name.to_owned();
        self.0.push(ColumnInfo {
            name,
            of_type,
            relative_error: None,
            element: None,
            measure: None,
            is_time: false,
        });
        self.0.len() - 1
    }

    /// A column for the values of `expr`.
    pub fn add_like(&mut self, name: &str, expr: &Expr) -> Id {
        let id = self.add(name, Type::of(expr));
        self[id].relative_error = self.relative_error([expr]);
        self[id].element = expr.as_column().and_then(|same| self[same].element.clone());
        id
    }

    pub fn expr(&self, id: Id) -> Expr {
        let of_type = self[id].of_type;
        Expr::column(id, of_type.data_type()).with_time_kind(of_type.time_kind())
    }

    /// Of a value that is worked out from `exprs`. Errors add up, as they do in a product or a ratio.
    pub fn relative_error<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Option<f64> {
        let read = exprs.into_iter().flat_map(Expr::columns);
        read.filter_map(|id| self[id].relative_error).reduce(|a, b| a + b)
    }
}

impl Index<Id> for Columns {
    type Output = ColumnInfo;

    fn index(&self, id: Id) -> &ColumnInfo {
        &self.0[id]
    }
}

impl IndexMut<Id> for Columns {
    fn index_mut(&mut self, id: Id) -> &mut ColumnInfo {
        &mut self.0[id]
    }
}

impl ViewMeasure {
    /// The call that it is, if it is one call and no more.
    pub fn call(&self) -> Option<&Measure> {
        Some(self.view.states[self.view.measures[self.place].expr.as_column()?].call())
    }

    /// Whether the measure of two groups together is the sum of theirs.
    pub fn adds_up(&self) -> bool {
        let adds = |state: usize| {
            matches!(self.view.states[state].call().function(), ("count" | "sum", false))
        };
        let measure = &self.view.measures[self.place].expr;
        measure.columns().into_iter().all(adds) && measure.is_linear_in(|_| true)
    }
}

/// The fields of the list that `call` gives, if it gives one.
pub(crate) fn element_of(call: &Measure) -> Option<Element> {
    let types = Vec::from_iter(call.inputs().iter().map(Expr::data_type));
    match call.function().0 {
        "topk" => {
            let weight = types.get(1).copied().unwrap_or(DataType::Int).into();
            Some(vec![("value", types[0].into()), ("count", weight), ("error", weight)])
        }
        // The last bound is "+Inf", which no DOUBLE can hold.
        "histogram" => Some(vec![("le", Type::Text), ("count", Type::Bigint)]),
        _ => None,
    }
}

//! The tree of operators.

use cougar_sql::expr::Expr;

use crate::columns::Id;
use crate::operator::*;

#[derive(Clone)]
pub(crate) struct Plan {
    pub operator: Operator,
    pub inputs: Vec<Plan>,
    /// Those of its columns that are read above it, once it has been pruned. Chunks may lack the others.
    pub needed: Vec<Id>,
}

#[derive(Clone)]
pub(crate) enum Operator {
    View(Box<ViewScan>),
    Events(EventScan),
    Table(TableScan),
    Values(Values),
    Series(Series),
    Filter(Expr),
    /// Adds columns to those of its input.
    Project(Vec<(Id, Expr)>),
    Join(Join),
    Unnest(Unnest),
    Aggregate(Aggregate),
    Window(Window),
    Sort(Sort),
    Limit(Limit),
    /// UNION ALL of inputs that all have these columns.
    Union(Vec<Id>),
    SetOperation(SetOperation),
}

impl Plan {
    pub fn new(operator: Operator, inputs: impl Into<Vec<Self>>) -> Self {
        Self { operator, inputs: inputs.into(), needed: Vec::new() }
    }

    /// The one row of a SELECT with no FROM.
    pub fn unit() -> Self {
        Self::new(Operator::Values(Values { ids: Vec::new(), rows: vec![Vec::new()] }), [])
    }

    pub fn under(self, operator: Operator) -> Self {
        Self::new(operator, [self])
    }

    pub fn filtered(self, conditions: impl IntoIterator<Item = Expr>) -> Self {
        Expr::all_of(conditions)
            .into_iter()
            .fold(self, |plan, all| plan.under(Operator::Filter(all)))
    }

    pub fn provides(&self, id: Id) -> bool {
        self.operator.defines().contains(&id)
            || self.operator.passes_columns() && self.inputs.iter().any(|input| input.provides(id))
    }

    /// Visits each operator before its inputs.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.inputs.iter().for_each(|input| input.visit(visit));
    }

    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.inputs.iter_mut().for_each(|input| input.visit_mut(visit));
    }
}

impl Operator {
    /// The columns that begin here.
    pub fn defines(&self) -> Vec<Id> {
        match self {
            Self::View(scan) => scan.defines(),
            Self::Events(scan) => scan.defines(),
            Self::Values(Values { ids, .. })
            | Self::Table(TableScan { ids, .. })
            | Self::Union(ids)
            | Self::SetOperation(SetOperation { ids, .. }) => ids.clone(),
            Self::Series(series) => vec![series.id],
            Self::Project(columns) => columns.iter().map(|(id, _)| *id).collect(),
            Self::Unnest(unnest) => unnest.defines(),
            Self::Aggregate(aggregate) => aggregate.defines(),
            Self::Window(window) => window.calls.iter().map(|call| call.id).collect(),
            Self::Filter(_) | Self::Join(_) | Self::Sort(_) | Self::Limit(_) => Vec::new(),
        }
    }

    /// Whether its inputs' columns are also its own.
    pub fn passes_columns(&self) -> bool {
        !matches!(self, Self::Aggregate(_) | Self::Union(_) | Self::SetOperation(_))
    }

    /// What it works out over its inputs' rows.
    pub fn exprs(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Values(values) => values.rows.iter_mut().flatten().collect(),
            Self::Series(series) => vec![&mut series.start, &mut series.stop, &mut series.next],
            Self::Filter(condition) => vec![condition],
            Self::Project(columns) => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Self::Join(join) => join.exprs(),
            Self::Unnest(unnest) => vec![&mut unnest.list],
            Self::Aggregate(aggregate) => aggregate.exprs(),
            Self::Window(window) => window.exprs(),
            Self::Sort(sort) => sort.keys.iter_mut().map(|key| &mut key.expr).collect(),
            Self::View(_)
            | Self::Events(_)
            | Self::Table(_)
            | Self::Limit(_)
            | Self::Union(_)
            | Self::SetOperation(_) => Vec::new(),
        }
    }
}

/// A subquery in an expression. None is correlated, so each runs once, before the plan that has it.
#[derive(Clone)]
pub(crate) struct Subquery {
    pub plan: Plan,
    /// Its one column, unless it is under EXISTS.
    pub output: Option<Id>,
    /// What stands for its result until it has run.
    pub marker: Id,
    /// Whether it is the right side of IN, and not one value.
    pub is_set: bool,
}

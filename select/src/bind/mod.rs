//! From a syntax tree to a plan that is right but not yet fast.
//!
//! This recurses as deep as the tree is, so call it only from within `read_query`, which provides the stack.

mod aggregate;
mod builtin;
mod from;
mod grouping;
mod listing;
mod names;
mod parameter;
mod query;
mod scope;
mod select;
mod set_operation;
mod subquery;
mod system;
mod table_function;
mod window;

use std::rc::Rc;

use cougar_aggregator::catalog::Catalog;
use cougar_sql::expr::Expr;
use cougar_sql::syntax::query::Reading;
use cougar_sql::{SqlError, ast};

pub(crate) use self::listing::rows;
use self::names::Names;
use crate::columns::{Columns, Id};
use crate::plan::{Operator, Plan, Subquery};
use crate::{Request, Type};

/// A WITH query counts each time that it is used, so these stop a short text from making a vast plan.
const MAX_RELATIONS: usize = 256;
const MAX_COLUMNS: usize = 10_000;

/// What one statement's parts share while they are bound.
pub(crate) struct Binder<'a> {
    catalog: &'a Catalog,
    request: &'a Request,
    now_micros: i64,
    pub columns: Columns,
    /// Each after those that it uses.
    pub subqueries: Vec<Subquery>,
    /// The type that each parameter's place calls for, as far as that shows.
    pub parameter_types: Vec<Option<Type>>,
    /// Whether only the types are wanted, so that parameters need no values.
    pub is_describing: bool,
    /// Whether the error that stopped it is for want of a role.
    pub is_forbidden: bool,
    /// The WITH queries in sight. Each is bound anew wherever it is named.
    with: Vec<Rc<ast::Cte>>,
    /// The columns of the queries around a subquery, to explain why it cannot read them.
    outer: Vec<Names>,
    relations: usize,
}

/// A bound query.
pub(crate) struct Relation {
    pub plan: Plan,
    pub outputs: Vec<Output>,
}

#[derive(Clone)]
pub(crate) struct Output {
    pub name: String,
    pub id: Id,
    /// If it is a constant, which in a UNION may take the other side's type.
    constant: Option<Expr>,
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a Catalog, request: &'a Request, now_micros: i64) -> Self {
        Self {
            catalog,
            request,
            now_micros,
            columns: Columns::default(),
            subqueries: Vec::new(),
            parameter_types: Vec::from_iter(request.parameters.iter().map(|it| it.declared)),
            is_describing: false,
            is_forbidden: false,
            with: Vec::new(),
            outer: Vec::new(),
            relations: 0,
        }
    }

    pub fn statement(&mut self, reading: &Reading) -> Result<Relation, SqlError> {
        match reading {
            Reading::Query(query) | Reading::Explain(query) => query::bind(self, query),
            Reading::Show(what) => listing::show(self, what),
            Reading::Describe(name) => listing::describe(self, name),
        }
    }

    /// Counts one more relation against the limits.
    fn count_relation(&mut self) -> Result<(), SqlError> {
        self.relations += 1;
        if self.relations > MAX_RELATIONS {
            return Err(SqlError::new(format!(
                "this reads over {MAX_RELATIONS} tables and subqueries, counting a WITH query each \
                 time that it is used; simplify it"
            )));
        }
        self.check_columns()
    }

    fn check_columns(&self) -> Result<(), SqlError> {
        if self.columns.len() > MAX_COLUMNS {
            return Err(SqlError::new(format!(
                "this makes over {MAX_COLUMNS} columns; simplify it"
            )));
        }
        Ok(())
    }

    /// Adds to `plan` a column for each expression that is not one already, and puts that in its place.
    fn project<'e>(
        &mut self,
        plan: Plan,
        exprs: impl IntoIterator<Item = (&'e str, &'e mut Expr)>,
    ) -> Plan {
        let mut added: Vec<(Id, Expr)> = Vec::new();
        for (name, expr) in exprs {
            if expr
                .as_column()
                .is_some_and(|id| self.columns.expr(id) == *expr && plan.provides(id))
            {
                continue;
            }
            let known = added.iter().find(|(_, known)| known == expr).map(|(id, _)| *id);
            let id = known.unwrap_or_else(|| self.columns.add_like(name, expr));
            let definition = std::mem::replace(expr, self.columns.expr(id));
            added.extend(known.is_none().then_some((id, definition)));
        }
        if added.is_empty() { plan } else { plan.under(Operator::Project(added)) }
    }
}

impl Output {
    pub fn new(name: impl Into<String>, id: Id) -> Self {
        Self { name: name.into(), id, constant: None }
    }
}

/// The error for the first of these forms that a statement has.
fn refuse<const N: usize>(
    at: &impl ast::Spanned,
    forms: [(bool, &str); N],
) -> Result<(), SqlError> {
    match forms.into_iter().find(|(is_used, _)| *is_used) {
        Some((_, form)) => Err(unsupported(at, form)),
        None => Ok(()),
    }
}

fn unsupported(at: &impl ast::Spanned, form: &str) -> SqlError {
    SqlError::at(at.span().start, format!("{form} is not supported; docs/select.md lists what is"))
}

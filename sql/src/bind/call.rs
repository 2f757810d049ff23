//! Calls: of scalar functions, which the binder handles, and of aggregates, which a scope does.

use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::expr::{Expr, TimeKind, function};
use crate::measure::{self, Aggregate, Argument};
use crate::{Name, Scope, SqlError, bind, condition, start};

/// A call in one of the forms that Cougar has.
#[derive(Clone)]
pub struct Call<'a> {
    pub name: Name,
    pub distinct: bool,
    /// Whether the argument is `*`. There are then no others.
    pub star: bool,
    pub arguments: Vec<&'a ast::Expr>,
    pub filter: Option<&'a ast::Expr>,
    pub over: Option<&'a ast::WindowType>,
}

/// A bound call of an aggregate. Equal ones gather the same state.
#[derive(Debug, Clone)]
pub struct Measure {
    pub aggregate: Aggregate,
    pub filter: Option<Expr>,
    name: String,
    distinct: bool,
    arguments: Vec<Expr>,
}

impl PartialEq for Measure {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.distinct, &self.arguments, &self.filter)
            == (&other.name, other.distinct, &other.arguments, &other.filter)
    }
}

impl Measure {
    /// The function's name, and whether it has DISTINCT.
    pub fn function(&self) -> (&str, bool) {
        (&self.name, self.distinct)
    }

    /// Whether its result is the same however often a row comes.
    pub fn ignores_repeats(&self) -> bool {
        let others = "min max first last arg_min arg_max bool_or bool_and approx_count_distinct";
        self.distinct || others.split(' ').any(|name| name == self.name)
    }

    /// Whether it counts different values.
    pub fn counts_distinct(&self) -> bool {
        self.distinct || self.name == "approx_count_distinct"
    }

    /// The kind of its result, if that is a time.
    pub fn time_kind(&self) -> TimeKind {
        TimeKind::common(self.arguments.first())
    }

    /// Its arguments after the first that are constant numbers, such as a histogram's bounds.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.arguments.iter().skip(1).filter_map(|argument| argument.as_constant()?.as_f64())
    }

    /// The arguments that vary by row, in the order that the aggregate takes them.
    pub fn inputs(&self) -> Vec<Expr> {
        self.aggregate.inputs().iter().map(|index| self.arguments[*index].clone()).collect()
    }
}

impl<'a> Call<'a> {
    pub fn new(function: &'a ast::Function) -> Result<Self, SqlError> {
        let ident = function.name.0.last().and_then(|part| part.as_ident());
        let name = Name::from(ident.ok_or_else(|| SqlError::new("expected a function's name"))?);
        if let Some(ours) = super::elsewhere::equivalent(&name.text) {
            return Err(name.error(format!("there is no function \"{}\"; use {ours}", name.text)));
        }
        let refusal =
            || name.error(format!("{} takes plain arguments; list them with commas", name.text));
        let FunctionArguments::List(list) = &function.args else { return Err(refusal()) };
        if !list.clauses.is_empty()
            || !function.within_group.is_empty()
            || function.null_treatment.is_some()
        {
            return Err(refusal());
        }
        let star = matches!(list.args[..], [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        let arguments = list.args.iter().filter(|_| !star).map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(refusal()),
        });
        Ok(Self {
            arguments: arguments.collect::<Result<_, _>>()?,
            distinct: list.duplicate_treatment == Some(DuplicateTreatment::Distinct),
            filter: function.filter.as_deref(),
            over: function.over.as_ref(),
            star,
            name,
        })
    }

    pub fn is_aggregate(&self) -> bool {
        measure::names().any(|name| name == self.name.text)
    }

    fn bind_arguments(&self, scope: &mut dyn Scope) -> Result<Vec<Expr>, SqlError> {
        self.arguments.iter().map(|argument| bind(argument, scope)).collect()
    }

    /// Binds an aggregate, whose arguments and FILTER are over `events`. OVER is the caller's.
    pub fn measure(&self, events: &mut dyn Scope) -> Result<Measure, SqlError> {
        let arguments = self.bind_arguments(events)?;
        let describe = |argument: &Expr| Argument {
            data_type: argument.data_type(),
            constant: argument.as_constant().cloned(),
        };
        let described: Vec<Argument> = arguments.iter().map(describe).collect();
        let aggregate = measure::bind(&self.name.text, self.distinct, &described)
            .map_err(|cause| self.name.error(cause))?;
        let filter = self.filter.map(|filter| condition(filter, events)).transpose()?;
        Ok(Measure {
            aggregate,
            filter,
            name: self.name.text.clone(),
            distinct: self.distinct,
            arguments,
        })
    }

    pub(super) fn scalar(&self, scope: &mut dyn Scope) -> Result<Expr, SqlError> {
        let name = &self.name.text;
        if self.over.is_some() {
            return Err(self
                .name
                .error("OVER works only in a rule; for rolling totals, query with `window`"));
        }
        if self.is_aggregate() {
            return Err(self.name.error(format!(
                "the aggregate {name} cannot be used here; select it as a measure, and use that one's name"
            )));
        }
        if name == "unnest" {
            return Err(self.name.error("unnest can only be the whole of one of a view's keys"));
        }
        let Some(function) = function::named(name) else {
            return Err(self.name.unknown("function", function::names().chain(measure::names())));
        };
        if self.distinct || self.filter.is_some() {
            let at = self.filter.map_or(self.name.at, start);
            return Err(SqlError::at(
                at,
                format!("{name} is not an aggregate; remove DISTINCT and FILTER"),
            ));
        }
        let arguments = self.arguments.iter().enumerate().map(|(place, argument)| match place {
            0 if name == "date_bin" => super::time::stride(argument, scope),
            _ => bind(argument, scope),
        });
        function.call(arguments.collect::<Result<_, _>>()?).map_err(|cause| self.name.error(cause))
    }
}

//! Calls of aggregate functions, over groups or over a window.

use std::collections::BTreeSet;

use cougar_sql::ast::{self, FunctionArgumentClause, FunctionArguments};
use cougar_sql::expr::{Arithmetic, Built, Expr, function};
use cougar_sql::value::Value;
use cougar_sql::{Call, Measure, Name, SqlError, bind as bind_expr, condition, measure};

use super::scope::{Allowed, Expressions};
use super::{query, window};
use crate::Type;
use crate::columns::{Id, ViewMeasure, element_of};
use crate::operator::{AggregateCall, AggregateFunction};

/// Those that only a SELECT has.
const OWN: [&str; 4] = ["measure", "agg", "grouping", "string_agg"];
/// PostgreSQL's that follow from `stddev`.
const SPREADS: [&str; 5] = ["stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop"];

pub(super) fn is_function(name: &str) -> bool {
    OWN.contains(&name) || SPREADS.contains(&name) || measure::names().any(|known| known == name)
}

/// Any call with OVER comes here too.
pub(super) fn bind(
    scope: &mut Expressions<'_, '_>,
    name: &Name,
    function: &ast::Function,
) -> Result<Expr, SqlError> {
    let (function, order_by) = without_order(name, function);
    let call = Call::new(&function)?;
    match &*name.text {
        text if SPREADS.contains(&text) => spread(scope, call),
        _ if call.over.is_some() => window::bind(scope, &call),
        "measure" | "agg" => of_measure(scope, &call),
        "grouping" => {
            let arguments = over_rows(scope, |scope| arguments(scope, &call))?;
            let id = scope.binder.columns.add("grouping", Type::Bigint);
            add(scope, id, AggregateFunction::Grouping(Vec::new()), arguments, &call)
        }
        "string_agg" => {
            let (arguments, order) = over_rows(scope, |scope| {
                Ok((
                    arguments(scope, &call)?,
                    query::sort_keys(&order_by, |it| bind_expr(it, scope))?,
                ))
            })?;
            let texts: Result<Vec<_>, _> =
                arguments.into_iter().map(|it| Type::Text.coerce(it)).collect();
            let texts = texts.ok().filter(|texts| texts.len() == 2).ok_or_else(|| {
                name.error(
                    "string_agg takes two texts; write string_agg(text, separator [ORDER BY ...])",
                )
            })?;
            let id = scope.binder.columns.add("string_agg", Type::Text);
            add(scope, id, AggregateFunction::Concatenate(order), texts, &call)
        }
        _ => ordinary(scope, &call),
    }
}

/// Takes the ORDER BY out of a `string_agg`, since no other call can have one.
fn without_order(name: &Name, function: &ast::Function) -> (ast::Function, Vec<ast::OrderByExpr>) {
    let (mut function, mut order_by) = (function.clone(), Vec::new());
    if let ("string_agg", FunctionArguments::List(list)) = (&*name.text, &mut function.args)
        && let [FunctionArgumentClause::OrderBy(keys)] = &mut list.clauses[..]
    {
        order_by = std::mem::take(keys);
        list.clauses.clear();
    }
    (function, order_by)
}

fn over_rows<'s, 'a, T>(
    scope: &mut Expressions<'s, 'a>,
    bind: impl FnOnce(&mut Expressions<'s, 'a>) -> Result<T, SqlError>,
) -> Result<T, SqlError> {
    scope.within(Allowed::Scalars, "an aggregate's arguments", bind)
}

pub(super) fn arguments(
    scope: &mut Expressions<'_, '_>,
    call: &Call<'_>,
) -> Result<Vec<Expr>, SqlError> {
    call.arguments.iter().map(|argument| bind_expr(argument, scope)).collect()
}

fn add(
    scope: &mut Expressions<'_, '_>,
    id: Id,
    function: AggregateFunction,
    arguments: Vec<Expr>,
    call: &Call<'_>,
) -> Result<Expr, SqlError> {
    let filter = over_rows(scope, |scope| call.filter.map(|it| condition(it, scope)).transpose())?;
    scope.aggregates.push(AggregateCall {
        id,
        function,
        arguments,
        filter,
        is_distinct: call.distinct,
    });
    Ok(scope.binder.columns.expr(id))
}

fn of_measure(scope: &mut Expressions<'_, '_>, call: &Call<'_>) -> Result<Expr, SqlError> {
    let arguments = over_rows(scope, |scope| arguments(scope, call))?;
    let columns = &scope.binder.columns;
    let found = match &arguments[..] {
        [only] if !call.distinct => {
            only.as_column().and_then(|id| Some((id, columns[id].measure.clone()?)))
        }
        _ => None,
    };
    let Some((id, measure)) = found else {
        let known = scope.names.iter().filter(|column| columns[column.id].measure.is_some());
        let known = Vec::from_iter(known.map(|column| column.name.as_str()).take(16));
        return Err(call.name.error(match known[..] {
            [] => {
                "MEASURE merges a view's measure, and this FROM has none; over a subquery that has \
                   grouped them, use sum, avg or max"
                    .into()
            }
            _ => format!(
                "MEASURE takes the name of one of the view's measures: {}",
                known.join(", ")
            ),
        }));
    };
    merge(scope, (id, measure), false, call)
}

fn merge(
    scope: &mut Expressions<'_, '_>,
    (column, measure): (Id, ViewMeasure),
    is_null_if_empty: bool,
    call: &Call<'_>,
) -> Result<Expr, SqlError> {
    let columns = &mut scope.binder.columns;
    let id = columns.add_like(&columns[column].name.clone(), &columns.expr(column));
    let states = vec![columns.expr(measure.states)];
    add(scope, id, AggregateFunction::Measure { measure, is_null_if_empty }, states, call)
}

/// One of the functions that views have.
fn ordinary(scope: &mut Expressions<'_, '_>, call: &Call<'_>) -> Result<Expr, SqlError> {
    let name = &*call.name.text;
    // Only count has a form of its own for DISTINCT. The others are given each value once.
    let is_counted = call.distinct && name == "count";
    let plain = Call { distinct: is_counted, filter: None, ..call.clone() };
    let bound = over_rows(scope, |scope| plain.measure(scope))?;
    let id = result_column(scope, &call.name, &bound)?;
    let (inputs, columns) = (inputs(scope, &call.name, &bound)?, &scope.binder.columns);
    // Merging states gives the same as these would over the rows, and lets the scan use its roll-ups.
    if let Some(column) = inputs.first().and_then(Expr::as_column).filter(|_| !call.distinct)
        && let Some(measure) = columns[column].measure.clone()
        && let Some(own) = measure.call().map(Measure::function)
        && matches!(
            (name, own),
            ("sum", ("count" | "sum", false)) | ("min", ("min", _)) | ("max", ("max", _))
        )
    {
        return merge(scope, (column, measure), true, call);
    }
    let ignores_repeats = bound.ignores_repeats();
    let function = AggregateFunction::Rows { aggregate: bound.aggregate, ignores_repeats };
    add(
        scope,
        id,
        function,
        inputs,
        &Call { distinct: call.distinct && !is_counted, ..call.clone() },
    )
}

/// The columns that `bound` takes. For `first` and `last`, that includes the one time in sight.
fn inputs(
    scope: &Expressions<'_, '_>,
    name: &Name,
    bound: &Measure,
) -> Result<Vec<Expr>, SqlError> {
    let (mut inputs, columns) = (bound.inputs(), &scope.binder.columns);
    if bound.aggregate.reads_time() {
        let times = scope.names.iter().map(|it| it.id).filter(|id| columns[*id].is_time);
        let [time] = Vec::from_iter(BTreeSet::from_iter(times))[..] else {
            return Err(name.error(format!(
                "{} needs a FROM with one view's or stream's time; write arg_min(x, by) or arg_max(x, by)",
                name.text
            )));
        };
        inputs.push(columns.expr(time));
    }
    Ok(inputs)
}

/// A column for the result of `bound`, unless that would be a wrong number.
pub(super) fn result_column(
    scope: &mut Expressions<'_, '_>,
    name: &Name,
    bound: &Measure,
) -> Result<Id, SqlError> {
    let (inputs, columns) = (bound.inputs(), &mut scope.binder.columns);
    let is_direct = |id: Id| scope.names.iter().any(|column| column.id == id && column.is_direct);
    let is_apart =
        |id: Id| is_direct(id) && columns[id].measure.as_ref().is_some_and(|it| !it.adds_up());
    if let ("sum" | "avg", [input]) = (&*name.text, &inputs[..])
        && let Some(id) = input.columns().into_iter().find(|id| is_apart(*id))
        && input.passes_on(is_apart)
    {
        return Err(name.error(format!(
            "{measure} does not add up across rows, so {}({measure}) would mislead; write \
             MEASURE({measure}), which merges the rows' states, or take the {0} over a subquery",
            name.text,
            measure = columns[id].name,
        )));
    }
    let of_type = match inputs.first() {
        Some(input) if input.data_type() == bound.aggregate.data_type() => Type::of(input),
        _ => bound.aggregate.data_type().into(),
    };
    let id = columns.add(&name.text, of_type);
    let inherited = columns.relative_error(inputs.iter().filter(|_| name.text != "count"));
    columns[id].relative_error =
        inherited.into_iter().chain(bound.aggregate.relative_error()).reduce(|a, b| a + b);
    columns[id].element = element_of(bound);
    Ok(id)
}

fn spread(scope: &mut Expressions<'_, '_>, call: Call<'_>) -> Result<Expr, SqlError> {
    let mut called = |name: &str| {
        let call = Call { name: Name { text: name.into(), at: call.name.at }, ..call.clone() };
        if call.over.is_some() { window::bind(scope, &call) } else { ordinary(scope, &call) }
    };
    let (name, deviation) = (&*call.name.text, called("stddev")?);
    let count = name.ends_with("_pop").then(|| called("count")).transpose()?;
    let number = |value| Type::Bigint.constant(Value::Int(value));
    let built = || -> Built {
        let deviation = match count {
            // One row has no sample deviation, and a deviation of zero as a population.
            Some(count) => {
                let fewer = count.clone().arithmetic(Arithmetic::Subtract, number(1))?;
                let factor =
                    function::call("sqrt", vec![fewer.arithmetic(Arithmetic::Divide, count)?])?;
                function::call("coalesce", vec![deviation, number(0)])?
                    .arithmetic(Arithmetic::Multiply, factor)?
            }
            None => deviation,
        };
        if name.starts_with("var") {
            function::call("power", vec![deviation, number(2)])
        } else {
            Ok(deviation)
        }
    };
    built().map_err(|cause| call.name.error(cause))
}

//! `generate_series` and `unnest`.

use cougar_sql::ast::{self, BinaryOperator, Expr as Node, FunctionArg, FunctionArgExpr, Ident};
use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;
use cougar_sql::{Call, Name, SqlError, bind};

use super::names::Names;
use super::scope::Expressions;
use super::{Binder, Output, Relation, from};
use crate::Type;
use crate::operator::{Series, Unnest};
use crate::plan::{Operator, Plan};

pub(super) const NAMES: [&str; 2] = ["generate_series", "unnest"];

pub(super) fn plain_arguments<'a>(
    name: &Name,
    written: &'a [FunctionArg],
) -> Result<Vec<&'a Node>, SqlError> {
    let plain = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(node)) => Ok(node),
        _ => Err(name.error(format!("{} takes plain arguments; list them with commas", name.text))),
    };
    written.iter().map(plain).collect()
}

/// Its one column is called `column`.
pub(super) fn series(
    binder: &mut Binder<'_>,
    name: &Name,
    arguments: &[&Node],
    column: &str,
) -> Result<Relation, SqlError> {
    let usage =
        |cause: &str| name.error(format!("in generate_series(start, stop [, step]): {cause}"));
    let ([start, stop, step @ ..], 2 | 3) = (arguments, arguments.len()) else {
        return Err(usage("wrong number of arguments"));
    };
    let mut scope = Expressions::new(binder, Names::default(), "generate_series");
    let mut ends = vec![bind(start, &mut scope)?, bind(stop, &mut scope)?];
    let step = match step.first() {
        Some(step) => (*step).clone(),
        None => Node::value(ast::Value::Number("1".into(), false)),
    };
    // The step is an INTERVAL, which is no value, or text that stands for one, or a number.
    let number = bind(&step, &mut scope).ok().filter(|step| step.data_type().is_number());
    let is_of_times = number.is_none();
    ends.extend(number);
    let of_type = match Type::common(ends.clone()) {
        Ok(Type::Text | Type::Date) if is_of_times => Type::Timestamp,
        Ok(common) if is_of_times == (common.data_type() == DataType::Time) => common,
        _ => return Err(usage("give numbers, or two times and an INTERVAL")),
    };
    let id = binder.columns.add(column, of_type);
    let outputs = vec![Output::new(column, id)];
    let own = from::named(&[Output::new("the last value", id)], None, false)?;
    let last = Node::Identifier(Ident::with_quote('"', "the last value"));
    let next = Node::BinaryOp { left: last.into(), op: BinaryOperator::Plus, right: step.into() };
    let next = bind(&next, &mut Expressions::new(binder, own, "generate_series"))?;
    let end = |place: usize| of_type.coerce(ends[place].clone()).map_err(|cause| usage(&cause));
    let series = Series { id, start: end(0)?, stop: end(1)?, next };
    Ok(Relation { plan: Plan::new(Operator::Series(series), []), outputs })
}

/// Over `plan`, whose columns have these `names`. A plain element's column is called `column`.
pub(super) fn unnest(
    binder: &mut Binder<'_>,
    (plan, names): (Plan, &Names),
    (name, arguments): (&Name, &[&Node]),
    (column, has_places, is_outer): (&str, bool, bool),
) -> Result<Relation, SqlError> {
    let usage = || name.error("unnest takes one JSON array as TEXT, such as a topk or a histogram");
    let [list] = arguments else { return Err(usage()) };
    let list = bind(list, &mut Expressions::new(binder, names.clone(), "unnest"))?;
    let (list, all) = (Type::Text.coerce(list).map_err(|_| usage())?, &mut binder.columns);
    let (mut columns, mut outputs) = (Vec::new(), Vec::new());
    let fields = match list.as_column().and_then(|id| all[id].element.clone()) {
        Some(fields) => fields.into_iter().map(|(field, of_type)| (Some(field), of_type)).collect(),
        None => vec![(None, Type::Text)],
    };
    for (field, of_type) in fields {
        let id = all.add(field.unwrap_or(column), of_type);
        all[id].relative_error = all.relative_error([&list]).filter(|_| field == Some("count"));
        columns.push((id, field));
        outputs.push(Output::new(field.unwrap_or(column), id));
    }
    let place = has_places.then(|| all.add("ordinality", Type::Bigint));
    outputs.extend(place.map(|id| Output::new("ordinality", id)));
    Ok(Relation {
        plan: plan.under(Operator::Unnest(Unnest { list, columns, place, is_outer })),
        outputs,
    })
}

/// `SELECT generate_series(1, 10)` is so common that it is allowed by itself.
pub(super) fn as_item(
    scope: &mut Expressions<'_, '_>,
    name: &Name,
    function: &ast::Function,
) -> Result<Expr, SqlError> {
    let Some(others) = scope.series.as_mut().filter(|it| it.is_empty() && name.text != "unnest")
    else {
        return Err(name.error(format!(
            "{0} makes rows; put it in FROM, as in FROM t, {0}(...) x",
            name.text
        )));
    };
    let Relation { plan, outputs } =
        series(scope.binder, name, &Call::new(function)?.arguments, &name.text)?;
    others.push(plan);
    scope.mentions.push((outputs[0].id, name.clone()));
    Ok(scope.binder.columns.expr(outputs[0].id))
}

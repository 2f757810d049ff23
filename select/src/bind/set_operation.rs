//! UNION, INTERSECT, EXCEPT and VALUES, whose columns each take one type from several places.

use cougar_sql::ast::{self, SetExpr, SetOperator, SetQuantifier, Spanned};
use cougar_sql::expr::Expr;
use cougar_sql::{SqlError, bind as bind_expr};

use super::names::Names;
use super::scope::Expressions;
use super::{Binder, Output, Relation, query, unsupported};
use crate::Type;
use crate::columns::Id;
use crate::operator::{Aggregate, SetOperation, Values};
use crate::plan::{Operator, Plan};

pub(super) fn bind(
    binder: &mut Binder<'_>,
    sides: [&SetExpr; 2],
    operator: &SetOperator,
    quantifier: &SetQuantifier,
) -> Result<Relation, SqlError> {
    binder.count_relation()?;
    let is_distinct = match quantifier {
        SetQuantifier::All => false,
        SetQuantifier::Distinct | SetQuantifier::None => true,
        _ => return Err(unsupported(sides[1], "BY NAME")),
    };
    let [left, right] = [query::body(binder, sides[0])?, query::body(binder, sides[1])?];
    let mismatch = |cause| SqlError::at(sides[1].span().start, format!("in {operator}: {cause}"));
    if left.outputs.len() != right.outputs.len() {
        let counts = [&left, &right].map(|side| side.outputs.len());
        return Err(mismatch(format!(
            "one side has {} columns and the other {}",
            counts[0], counts[1]
        )));
    }
    let (mut outputs, mut projections) = (Vec::new(), [Vec::new(), Vec::new()]);
    for pair in left.outputs.iter().zip(&right.outputs) {
        let exprs = <[&Output; 2]>::from(pair)
            .map(|it| it.constant.clone().unwrap_or_else(|| binder.columns.expr(it.id)));
        let (id, exprs) = unified(binder, &pair.0.name, exprs.into()).map_err(mismatch)?;
        projections.iter_mut().zip(exprs).for_each(|(columns, expr)| columns.push((id, expr)));
        outputs.push(Output::new(&pair.0.name, id));
    }
    let [first, second] = projections.map(Operator::Project);
    let (first, second) = (left.plan.under(first), right.plan.under(second));
    let ids = Vec::from_iter(outputs.iter().map(|output| output.id));
    if *operator == SetOperator::Union {
        let all = Relation { plan: Plan::new(Operator::Union(ids), [first, second]), outputs };
        return Ok(if is_distinct { distinct(binder, all) } else { all });
    }
    // Nothing above reads the first input's own columns, so its DISTINCT can keep their ids.
    let keys = ids.iter().map(|id| (*id, binder.columns.expr(*id))).collect();
    let first =
        if is_distinct { first.under(Operator::Aggregate(Aggregate::new(keys))) } else { first };
    let operation = SetOperation { ids, is_intersection: *operator == SetOperator::Intersect };
    Ok(Relation { plan: Plan::new(Operator::SetOperation(operation), [first, second]), outputs })
}

pub(super) fn distinct(
    binder: &mut Binder<'_>,
    Relation { plan, mut outputs }: Relation,
) -> Relation {
    let mut keys = Vec::new();
    for output in &mut outputs {
        let key = binder.columns.expr(output.id);
        *output = Output::new(&output.name, binder.columns.add_like(&output.name, &key));
        keys.push((output.id, key));
    }
    Relation { plan: plan.under(Operator::Aggregate(Aggregate::new(keys))), outputs }
}

pub(super) fn values(binder: &mut Binder<'_>, values: &ast::Values) -> Result<Relation, SqlError> {
    let mut columns = vec![Vec::new(); values.rows.first().map_or(0, |row| row.content.len())];
    let mut scope = Expressions::new(binder, Names::default(), "VALUES");
    for row in &values.rows {
        if row.content.len() != columns.len() {
            let message =
                format!("the first row of VALUES has {} values, and so must this", columns.len());
            return Err(SqlError::at(row.opening_token.0.span.start, message));
        }
        for (column, node) in columns.iter_mut().zip(&row.content) {
            column.push(bind_expr(node, &mut scope)?);
        }
    }
    let (mut outputs, mut rows) = (Vec::new(), vec![Vec::new(); values.rows.len()]);
    for (place, cells) in columns.into_iter().enumerate() {
        let name = format!("column{}", place + 1);
        let (id, cells) = unified(binder, &name, cells).map_err(|cause| {
            SqlError::at(values.span().start, format!("in {name} of VALUES: {cause}"))
        })?;
        rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        outputs.push(Output::new(name, id));
    }
    let ids = outputs.iter().map(|output| output.id).collect();
    Ok(Relation { plan: Plan::new(Operator::Values(Values { ids, rows }), []), outputs })
}

/// A column that can hold each of `exprs`, and them in its type.
fn unified(
    binder: &mut Binder<'_>,
    name: &str,
    exprs: Vec<Expr>,
) -> Result<(Id, Vec<Expr>), String> {
    let (of_type, columns) = (Type::common(exprs.clone())?, &mut binder.columns);
    let id = columns.add(name, of_type);
    let errors = exprs.iter().filter_map(|expr| columns.relative_error([expr]));
    columns[id].relative_error = errors.reduce(f64::max);
    let elements = exprs.iter().map(|expr| columns[expr.as_column()?].element.clone());
    columns[id].element = elements.reduce(|a, b| a.filter(|a| Some(a) == b.as_ref())).flatten();
    Ok((id, exprs.into_iter().map(|expr| of_type.coerce(expr)).collect::<Result<_, _>>()?))
}

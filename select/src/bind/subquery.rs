//! Subqueries in expressions, and the lists of `= ANY`.

use cougar_sql::ast::{self, BinaryOperator, Expr as Node, InTarget};
use cougar_sql::expr::Expr;
use cougar_sql::value::Value;
use cougar_sql::{SqlError, bind as bind_expr, start};

use super::scope::Expressions;
use super::{Output, Relation, parameter, query, set_operation, unsupported};
use crate::Type;
use crate::operator::Limit;
use crate::plan::{Operator, Subquery};

pub(super) fn bind(scope: &mut Expressions<'_, '_>, node: &Node) -> Result<Option<Expr>, SqlError> {
    let (bound, is_negated) = match node {
        Node::Subquery(query) => (value(scope, query)?, false),
        Node::Exists { subquery, negated } => (exists(scope, subquery)?, *negated),
        Node::In { expr, target: InTarget::Subquery(query), negated, .. } => {
            (among_rows(scope, expr, query)?, *negated)
        }
        Node::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
            (among(scope, left, right)?, false)
        }
        Node::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
            (among(scope, left, right)?, true)
        }
        Node::AnyOp { .. } | Node::AllOp { .. } => {
            let message =
                "only = ANY and <> ALL are supported; compare with a subquery's min or max";
            return Err(SqlError::at(start(node), message));
        }
        Node::Tuple(_) => return Err(unsupported(node, "a row of values, such as (a, b),")),
        Node::Array(_) => return Err(unsupported(node, "an ARRAY outside = ANY (...)")),
        _ => return Ok(None),
    };
    let bound = if is_negated { bound.not() } else { Ok(bound) };
    bound.map(Some).map_err(|cause| SqlError::at(start(node), cause))
}

fn relation(scope: &mut Expressions<'_, '_>, query: &ast::Query) -> Result<Relation, SqlError> {
    scope.binder.outer.push(scope.names.clone());
    let relation = query::bind(scope.binder, query);
    scope.binder.outer.pop();
    relation
}

fn only_column(relation: &Relation, query: &ast::Query) -> Result<Output, SqlError> {
    match &relation.outputs[..] {
        [only] => Ok(only.clone()),
        all => Err(SqlError::at(
            ast::Spanned::span(query).start,
            format!("this subquery must select one column, and has {}", all.len()),
        )),
    }
}

/// Notes the subquery, and gives what stands for its result: a column like `like`.
fn deferred(
    scope: &mut Expressions<'_, '_>,
    relation: Relation,
    like: &Expr,
    is_set: bool,
) -> Expr {
    let (binder, output) = (&mut *scope.binder, relation.outputs.first().map(|output| output.id));
    let name =
        format!("{}(subquery {})", if is_set { "ANY " } else { "" }, binder.subqueries.len() + 1);
    let marker = binder.columns.add_like(&name, like);
    binder.subqueries.push(Subquery { plan: relation.plan, output, marker, is_set });
    binder.columns.expr(marker)
}

fn value(scope: &mut Expressions<'_, '_>, query: &ast::Query) -> Result<Expr, SqlError> {
    let relation = relation(scope, query)?;
    let column = scope.binder.columns.expr(only_column(&relation, query)?.id);
    Ok(deferred(scope, relation, &column, false))
}

fn exists(scope: &mut Expressions<'_, '_>, query: &ast::Query) -> Result<Expr, SqlError> {
    let first =
        relation(scope, query)?.plan.under(Operator::Limit(Limit { offset: 0, count: Some(1) }));
    let like = Type::Boolean.constant(Value::Null);
    Ok(deferred(scope, Relation { plan: first, outputs: Vec::new() }, &like, false))
}

fn among_rows(
    scope: &mut Expressions<'_, '_>,
    left: &Node,
    query: &ast::Query,
) -> Result<Expr, SqlError> {
    let (operand, relation) = (bind_expr(left, scope)?, relation(scope, query)?);
    let (output, binder) = (only_column(&relation, query)?, &mut *scope.binder);
    let (mismatch, member) =
        (|cause| SqlError::at(start(left), cause), binder.columns.expr(output.id));
    let common = Type::common(vec![operand.clone(), member.clone()]).map_err(mismatch)?;
    let mut member = common.coerce(member).map_err(mismatch)?;
    let plan = binder.project(relation.plan, [(output.name.as_str(), &mut member)]);
    let outputs = Vec::from_iter(member.as_column().map(|id| Output::new(&output.name, id)));
    let members = set_operation::distinct(binder, Relation { plan, outputs });
    let marker = deferred(scope, members, &member, true);
    common.coerce(operand).and_then(|operand| operand.in_pending(marker)).map_err(mismatch)
}

fn among(scope: &mut Expressions<'_, '_>, left: &Node, right: &Node) -> Result<Expr, SqlError> {
    let list = match right {
        Node::Nested(inner) => return among(scope, left, inner),
        Node::Subquery(query) => return among_rows(scope, left, query),
        Node::Array(array) => {
            array.elem.iter().map(|it| bind_expr(it, scope)).collect::<Result<_, _>>()?
        }
        _ => {
            let items = bind_expr(right, scope)?.as_constant().and_then(parameter::list);
            items.ok_or_else(|| {
                SqlError::at(
                    start(right),
                    "ANY takes a subquery, an ARRAY[...], or a constant such as '{a,b}'",
                )
            })?
        }
    };
    let operand = bind_expr(left, scope)?;
    let found = if list.is_empty() {
        Ok(Type::Boolean.constant(Value::Bool(false)))
    } else {
        operand.in_list(list)
    };
    found.map_err(|cause| SqlError::at(start(left), cause))
}

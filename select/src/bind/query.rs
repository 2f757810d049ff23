//! A whole query: WITH before its body, and ORDER BY and LIMIT after it.

use std::rc::Rc;

use cougar_sql::ast::{self, LimitClause, OrderByKind, OrderBySort, SetExpr};
use cougar_sql::expr::Expr;
use cougar_sql::value::Value;
use cougar_sql::{Name, SqlError, bind as bind_expr, start};

use super::names::Names;
use super::scope::Expressions;
use super::select::{self, Item};
use super::{Binder, Relation, from, parameter, refuse, set_operation, unsupported};
use crate::Type;
use crate::operator::{Limit, Sort};
use crate::order::SortKey;
use crate::plan::Operator;

pub(super) fn bind(binder: &mut Binder<'_>, query: &ast::Query) -> Result<Relation, SqlError> {
    binder.count_relation()?;
    refuse(
        query,
        [
            (query.with.as_ref().is_some_and(|with| with.recursive), "WITH RECURSIVE"),
            (
                !query.locks.is_empty() || query.for_clause.is_some(),
                "a FOR clause, as in FOR UPDATE,",
            ),
            (query.settings.is_some() || query.format_clause.is_some(), "SETTINGS or FORMAT"),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
            (query.fetch.as_ref().is_some_and(|fetch| fetch.percent), "FETCH with PERCENT"),
        ],
    )?;
    let (in_sight, with) = (binder.with.len(), query.with.iter().flat_map(|with| &with.cte_tables));
    let names = Vec::from_iter(with.clone().map(|it| Name::from(&it.alias.name)));
    Name::all_different(&names, "WITH query", "rename one")?;
    for named in with {
        // One that is never used is never bound, but must not seem to have written anything.
        check_reads(&named.query.body)?;
        binder.with.push(Rc::new(named.clone()));
    }
    let order_by = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
        None => &[][..],
        Some(OrderByKind::Expressions(keys)) => keys,
        Some(OrderByKind::All(_)) => return Err(unsupported(query, "ORDER BY ALL")),
    };
    let (mut relation, keys) = match &*query.body {
        SetExpr::Select(select) => select::bind(binder, select, order_by)?,
        body => {
            let relation = self::body(binder, body)?;
            ordered(binder, relation, order_by)?
        }
    };
    let mut limit = limit(binder, query)?;
    let has_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties);
    if has_ties && keys.is_empty() {
        return Err(SqlError::new("WITH TIES needs an ORDER BY, to say which rows tie"));
    } else if !keys.is_empty() {
        relation.plan =
            relation.plan.under(Operator::Sort(Sort { keys, first: limit.end(), has_ties }));
    }
    limit.count.take_if(|count| has_ties && *count > 0);
    if limit.offset > 0 || limit.count.is_some() {
        relation.plan = relation.plan.under(Operator::Limit(limit));
    }
    binder.with.truncate(in_sight);
    Ok(relation)
}

pub(super) fn body(binder: &mut Binder<'_>, body: &SetExpr) -> Result<Relation, SqlError> {
    check_reads(body)?;
    match body {
        SetExpr::Select(select) => Ok(select::bind(binder, select, &[])?.0),
        SetExpr::Query(query) => bind(binder, query),
        SetExpr::Values(values) => set_operation::values(binder, values),
        SetExpr::SetOperation { left, op, set_quantifier, right } => {
            set_operation::bind(binder, [left, right], op, set_quantifier)
        }
        _ => Err(SqlError::new("TABLE is not supported; write SELECT * FROM and the name")),
    }
}

fn check_reads(body: &SetExpr) -> Result<(), SqlError> {
    match body {
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
            Err(SqlError::at(ast::Spanned::span(body).start, "a query cannot write; it only reads"))
        }
        _ => Ok(()),
    }
}

/// The ORDER BY of anything but a plain SELECT sees only its columns.
fn ordered(
    binder: &mut Binder<'_>,
    Relation { plan, outputs }: Relation,
    order_by: &[ast::OrderByExpr],
) -> Result<(Relation, Vec<SortKey>), SqlError> {
    let item =
        |it: &super::Output| Item { name: it.name.clone(), expr: binder.columns.expr(it.id) };
    let items = Vec::from_iter(outputs.iter().map(item));
    let mut scope = Expressions::new(binder, from::named(&outputs, None, false)?, "this ORDER BY");
    let mut keys = sort_keys(order_by, |node| select::item_or_expr(node, &items, &mut scope))?;
    let plan = binder.project(plan, keys.iter_mut().map(|key| ("order", &mut key.expr)));
    Ok((Relation { plan, outputs }, keys))
}

pub(super) fn sort_keys(
    order_by: &[ast::OrderByExpr],
    mut bind: impl FnMut(&ast::Expr) -> Result<Expr, SqlError>,
) -> Result<Vec<SortKey>, SqlError> {
    let key = |key: &ast::OrderByExpr| {
        let by_operator = matches!(key.options.sort, Some(OrderBySort::Using(_)));
        refuse(
            key,
            [(by_operator, "ORDER BY with USING"), (key.with_fill.is_some(), "WITH FILL")],
        )?;
        let is_descending = key.options.sort == Some(OrderBySort::Desc);
        let has_nulls_first = key.options.nulls_first.unwrap_or(is_descending);
        Ok(SortKey { expr: bind(&key.expr)?, is_descending, has_nulls_first })
    };
    order_by.iter().map(key).collect()
}

fn limit(binder: &mut Binder<'_>, query: &ast::Query) -> Result<Limit, SqlError> {
    let (count, offset) = match &query.limit_clause {
        None => (None, None),
        Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
            (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
        }
        Some(other) => return Err(unsupported(other, "a LIMIT other than LIMIT n OFFSET m")),
    };
    let mut rows = |node: Option<&ast::Expr>| node.map_or(Ok(None), |node| row_count(binder, node));
    let count = match &query.fetch {
        None => rows(count)?,
        Some(fetch) if count.is_some() => return Err(unsupported(fetch, "FETCH beside LIMIT")),
        Some(ast::Fetch { quantity: None, .. }) => Some(1),
        Some(fetch) => rows(fetch.quantity.as_ref())?,
    };
    Ok(Limit { count, offset: rows(offset)?.unwrap_or(0) })
}

/// A constant number of rows, or NULL.
pub(super) fn row_count(
    binder: &mut Binder<'_>,
    node: &ast::Expr,
) -> Result<Option<usize>, SqlError> {
    parameter::expect(binder, node, Type::Bigint);
    let count =
        bind_expr(node, &mut Expressions::new(binder, Names::default(), "a number of rows"))?;
    match Type::Bigint.coerce(count).as_ref().ok().and_then(Expr::as_constant) {
        Some(Value::Null) => Ok(None),
        Some(&Value::Int(count)) if count >= 0 => Ok(Some(count.min(i64::MAX.into()) as usize)),
        _ => Err(SqlError::at(
            start(node),
            "a number of rows is needed here: a whole constant, 0 or more",
        )),
    }
}

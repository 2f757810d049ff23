//! One SELECT, in the order in which its clauses take effect.

use cougar_sql::ast::{self, Distinct, Expr as Node, SelectItem, SelectItemQualifiedWildcardKind};
use cougar_sql::expr::{Comparison, Expr};
use cougar_sql::value::Value;
use cougar_sql::{Name, SqlError, bind as bind_expr, condition, start};

use super::grouping::Grouping;
use super::scope::{Allowed, Expressions};
use super::{Binder, Output, Relation, from, query, refuse, set_operation, unsupported, window};
use crate::Type;
use crate::operator::Join;
use crate::order::SortKey;
use crate::plan::{Operator, Plan};

/// PostgreSQL's own limit, which its clients rely on.
const MAX_ITEMS: usize = 1_664;

/// A column of the result, over the columns of FROM and the results of aggregate and window calls.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    pub expr: Expr,
}

/// Also gives `order_by` as keys over the relation's plan.
pub(super) fn bind(
    binder: &mut Binder<'_>,
    select: &ast::Select,
    order_by: &[ast::OrderByExpr],
) -> Result<(Relation, Vec<SortKey>), SqlError> {
    refuse_other_dialects(select)?;
    let (mut plan, names) = from::bind(binder, &select.from)?;
    let mut scope = Expressions::new(binder, names, "WHERE");
    let test = |node: &Option<Node>, scope: &mut Expressions<'_, '_>| {
        node.as_ref().map(|node| condition(node, scope)).transpose()
    };
    plan = plan.filtered(test(&select.selection, &mut scope)?);

    (scope.allowed, scope.named_windows) = (Allowed::Windows, &select.named_window);
    scope.mentions.clear();
    scope.series = select.from.is_empty().then(Vec::new);
    let mut items = items(&select.projection, &mut scope)?;
    for series in scope.series.take().into_iter().flatten() {
        plan = Plan::new(Operator::Join(Join::default()), [plan, series]);
    }
    let grouping = Grouping::bind(&select.group_by, &items, &mut scope)?;
    scope.show_aliases(&items, &grouping);
    (scope.allowed, scope.clause) = (Allowed::Aggregates, "HAVING");
    let mut having = test(&select.having, &mut scope)?;
    scope.allowed = Allowed::Windows;
    let mut qualify = test(&select.qualify, &mut scope)?;
    let mut keys = query::sort_keys(order_by, |node| item_or_expr(node, &items, &mut scope))?;
    let mut distinct_on = match &select.distinct {
        Some(Distinct::On(nodes)) => nodes
            .iter()
            .map(|node| item_or_expr(node, &items, &mut scope))
            .collect::<Result<_, _>>()?,
        _ => Vec::new(),
    };

    let mut windows = std::mem::take(&mut scope.windows);
    if grouping.is_written || having.is_some() || !scope.aggregates.is_empty() {
        let above = (items.iter_mut().map(|item| &mut item.expr))
            .chain(having.iter_mut().chain(&mut qualify).chain(&mut distinct_on))
            .chain(keys.iter_mut().map(|key| &mut key.expr))
            .chain(windows.iter_mut().flat_map(|window| window.exprs()));
        plan =
            plan.under(Operator::Aggregate(grouping.finish(&mut scope, above)?)).filtered(having);
    }
    plan =
        windows.into_iter().fold(plan, |plan, it| window::add(binder, plan, it)).filtered(qualify);
    if !distinct_on.is_empty() {
        let (window, number) = window::row_numbers(binder, distinct_on, keys.clone());
        let is_first = number.compare(Comparison::Equal, Type::Bigint.constant(Value::Int(1)));
        plan = window::add(binder, plan, window).filtered(is_first);
    }

    let constants =
        Vec::from_iter(items.iter().map(|it| it.expr.as_constant().map(|_| it.expr.clone())));
    let named = items.iter_mut().map(|item| (item.name.as_str(), &mut item.expr));
    plan = binder.project(plan, named.chain(keys.iter_mut().map(|key| ("order", &mut key.expr))));
    binder.check_columns()?;
    let output = |(item, constant): (Item, _)| Output {
        id: item.expr.as_column().expect("it has been projected"),
        name: item.name,
        constant,
    };
    let relation =
        Relation { plan, outputs: items.into_iter().zip(constants).map(output).collect() };
    if select.distinct != Some(Distinct::Distinct) {
        return Ok((relation, keys));
    }
    let selected = Vec::from_iter(relation.outputs.iter().map(|output| Some(output.id)));
    let relation = set_operation::distinct(binder, relation);
    for (key, written) in keys.iter_mut().zip(order_by) {
        let place =
            selected.iter().position(|id| *id == key.expr.as_column()).ok_or_else(|| {
                SqlError::at(
                    start(&written.expr),
                    "with DISTINCT, ORDER BY can use only what is selected",
                )
            })?;
        key.expr = binder.columns.expr(relation.outputs[place].id);
    }
    Ok((relation, keys))
}

fn refuse_other_dialects(select: &ast::Select) -> Result<(), SqlError> {
    let spreads = !select.cluster_by.is_empty() || !select.distribute_by.is_empty();
    refuse(
        &select.select_token.0,
        [
            (select.into.is_some(), "SELECT INTO, which writes,"),
            (select.top.is_some(), "TOP"),
            (select.exclude.is_some(), "EXCLUDE"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.lateral_views.is_empty(), "LATERAL VIEW"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (spreads || !select.sort_by.is_empty(), "CLUSTER BY, DISTRIBUTE BY or SORT BY"),
            (select.projection.is_empty(), "a SELECT of no columns"),
        ],
    )
}

fn items(written: &[SelectItem], scope: &mut Expressions<'_, '_>) -> Result<Vec<Item>, SqlError> {
    let mut items = Vec::new();
    for item in written {
        match item {
            SelectItem::UnnamedExpr(node) => {
                items.push(Item { expr: bind_expr(node, scope)?, name: default_name(node) })
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                items.push(Item { expr: bind_expr(expr, scope)?, name: Name::from(alias).text })
            }
            SelectItem::Wildcard(options) => items.extend(scope.all_columns(None, options)?),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => items.extend(scope.all_columns(Some(&from::name_parts(table)?.1), options)?),
            _ => return Err(unsupported(item, "this kind of item")),
        }
        if items.len() > MAX_ITEMS {
            return Err(unsupported(item, &format!("a SELECT of over {MAX_ITEMS} columns")));
        }
    }
    Ok(items)
}

/// As in PostgreSQL, except that `MEASURE(hits)` is called `hits`.
fn default_name(node: &Node) -> String {
    match node {
        Node::Identifier(name) => Name::from(name).text,
        Node::CompoundIdentifier(parts) if let Some(last) = parts.last() => Name::from(last).text,
        Node::Nested(inner) | Node::Cast { expr: inner, .. } => default_name(inner),
        Node::Function(function) => match cougar_sql::Call::new(function) {
            Ok(call) if matches!(&*call.name.text, "measure" | "agg") => {
                default_name(call.arguments[0])
            }
            _ => from::name_parts(&function.name).map(|(_, name)| name.text).unwrap_or_default(),
        },
        Node::Subquery(query)
            if let ast::SetExpr::Select(select) = &*query.body
                && let [item] = &select.projection[..] =>
        {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => Name::from(alias).text,
                SelectItem::UnnamedExpr(node) => default_name(node),
                _ => "?column?".into(),
            }
        }
        Node::Case { .. } => "case".into(),
        Node::Exists { .. } => "exists".into(),
        Node::Extract { .. } => "extract".into(),
        Node::Position { .. } => "position".into(),
        Node::Substring { .. } => "substring".into(),
        Node::AtTimeZone { .. } => "timezone".into(),
        _ => "?column?".into(),
    }
}

/// In ORDER BY and DISTINCT ON, a bare name or number is first taken for one of the items.
pub(super) fn item_or_expr(
    node: &Node,
    items: &[Item],
    scope: &mut Expressions<'_, '_>,
) -> Result<Expr, SqlError> {
    match referred_item(node, items)? {
        Some(item) => Ok(item.expr.clone()),
        None => bind_expr(node, scope),
    }
}

pub(super) fn referred_item<'a>(
    node: &Node,
    items: &'a [Item],
) -> Result<Option<&'a Item>, SqlError> {
    match node {
        Node::Identifier(name) => item_named(&name.into(), items),
        Node::Value(written) if !matches!(written.value, ast::Value::Placeholder(_)) => {
            let place = written.value.to_string().parse::<usize>().ok();
            let item = place.and_then(|place| items.get(place.checked_sub(1)?));
            item.map(Some).ok_or_else(|| {
                let message = format!(
                    "a constant here is the position of a selected column; write one from 1 to {}, or a name",
                    items.len()
                );
                SqlError::at(start(node), message)
            })
        }
        _ => Ok(None),
    }
}

pub(super) fn item_named<'a>(name: &Name, items: &'a [Item]) -> Result<Option<&'a Item>, SqlError> {
    let mut named = items.iter().filter(|item| item.name == name.text);
    let first = named.next();
    if named.any(|other| first.is_some_and(|first| first.expr != other.expr)) {
        let message = format!(
            "more than one selected column is called \"{}\"; rename one with AS",
            name.text
        );
        return Err(name.error(message));
    }
    Ok(first)
}

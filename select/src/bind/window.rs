//! Calls with OVER.

use cougar_sql::ast::{
    self, BinaryOperator, Expr as Node, NamedWindowExpr, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};
use cougar_sql::expr::Expr;
use cougar_sql::value::Value;
use cougar_sql::{Call, Name, SqlError, bind as bind_expr, measure, start};

use super::scope::{Allowed, Expressions};
use super::{Binder, aggregate, query};
use crate::Type;
use crate::columns::Id;
use crate::operator::{Bound, Frame, Window, WindowCall, WindowFunction};
use crate::order::SortKey;
use crate::plan::{Operator, Plan};

/// Each as users write it.
const FUNCTIONS: [&str; 11] = [
    "row_number()",
    "rank()",
    "dense_rank()",
    "percent_rank()",
    "cume_dist()",
    "ntile(n)",
    "lag(x [, distance [, default]])",
    "lead(x [, distance [, default]])",
    "first_value(x)",
    "last_value(x)",
    "nth_value(x, n)",
];

/// Each is a sort of all the rows.
const MAX_WINDOWS: usize = 32;

fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().filter_map(|usage| usage.split('(').next())
}

pub(super) fn is_function(name: &str) -> bool {
    names().any(|known| known == name)
}

pub(super) fn bind(scope: &mut Expressions<'_, '_>, call: &Call<'_>) -> Result<Expr, SqlError> {
    let spec = match call.over {
        Some(WindowType::WindowSpec(spec)) => completed(spec, scope.named_windows)?,
        Some(WindowType::NamedWindow(name)) => named(name, scope.named_windows)?,
        None => unreachable!("only calls with OVER come here"),
    };
    let (partition_by, order_by, bound) =
        scope.within(Allowed::Aggregates, "a window function", |scope| {
            let partition_by: Result<Vec<_>, _> =
                spec.partition_by.iter().map(|it| bind_expr(it, scope)).collect();
            let order_by = query::sort_keys(&spec.order_by, |node| bind_expr(node, scope))?;
            let frame = frame(scope, &spec, &order_by, &call.name)?;
            Ok::<_, SqlError>((partition_by?, order_by, function(scope, call, frame)?))
        })?;
    let (result, windows) = (scope.binder.columns.expr(bound.id), &mut scope.windows);
    match windows.iter().position(|it| it.partition_by == partition_by && it.order_by == order_by) {
        Some(place) => windows[place].calls.push(bound),
        None if windows.len() == MAX_WINDOWS => {
            return Err(call
                .name
                .error(format!("this has over {MAX_WINDOWS} different windows; use fewer")));
        }
        None => {
            windows.push(Window { partition_by, order_by, calls: vec![bound], is_streaming: false })
        }
    }
    Ok(result)
}

/// Puts `window` over `plan`. What it sorts by and takes becomes columns first, so that their memory counts.
pub(super) fn add(binder: &mut Binder<'_>, plan: Plan, mut window: Window) -> Plan {
    let computed = window.exprs().into_iter().filter(|expr| expr.as_constant().is_none());
    binder.project(plan, computed.map(|expr| ("window", expr))).under(Operator::Window(window))
}

/// `row_number()` over a window of its own.
pub(super) fn row_numbers(
    binder: &mut Binder<'_>,
    partition_by: Vec<Expr>,
    order_by: Vec<SortKey>,
) -> (Window, Expr) {
    let (id, function) =
        (binder.columns.add("row_number", Type::Bigint), WindowFunction::RowNumber);
    let frame = Frame { start: Bound::Unbounded, end: Bound::Unbounded };
    let calls = vec![WindowCall { id, function, arguments: Vec::new(), filter: None, frame }];
    (Window { partition_by, order_by, calls, is_streaming: false }, binder.columns.expr(id))
}

/// A window of the WINDOW clause, which may build on those before it.
fn named(name: &ast::Ident, known: &[ast::NamedWindowDefinition]) -> Result<WindowSpec, SqlError> {
    let (name, names) =
        (Name::from(name), Vec::from_iter(known.iter().map(|it| Name::from(&it.0).text)));
    let place = names.iter().position(|known| *known == name.text);
    let place = place.ok_or_else(|| name.unknown("window", names.iter().map(String::as_str)))?;
    match &known[place].1 {
        NamedWindowExpr::WindowSpec(spec) => completed(spec, &known[..place]),
        NamedWindowExpr::NamedWindow(other) => named(other, &known[..place]),
    }
}

fn completed(
    spec: &WindowSpec,
    known: &[ast::NamedWindowDefinition],
) -> Result<WindowSpec, SqlError> {
    let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
    let mut base = named(name, known)?;
    let sorts_twice = !spec.order_by.is_empty() && !base.order_by.is_empty();
    if !spec.partition_by.is_empty() || sorts_twice || base.window_frame.is_some() {
        return Err(Name::from(name)
            .error("a window can only add an ORDER BY or a frame to the one that it names"));
    }
    base.order_by.extend(spec.order_by.iter().cloned());
    Ok(WindowSpec { window_frame: spec.window_frame.clone(), ..base })
}

fn function(
    scope: &mut Expressions<'_, '_>,
    call: &Call<'_>,
    frame: Frame,
) -> Result<WindowCall, SqlError> {
    let name = &call.name;
    let Some(usage) = names().position(|known| known == name.text).map(|place| FUNCTIONS[place])
    else {
        return match &*name.text {
            "measure" | "agg" => Err(name.error(
                "MEASURE with OVER is not supported; put it inside a window function, as in \
                 sum(MEASURE(hits)) OVER (), or for rolling uniques join the view to a series of days",
            )),
            "first" | "last" => Err(name.error(format!("with OVER, write {}_value", name.text))),
            _ if call.is_aggregate() => {
                let bound = call.measure(scope)?;
                let (id, arguments) = (aggregate::result_column(scope, name, &bound)?, bound.inputs());
                let function = WindowFunction::Aggregate(bound.aggregate);
                Ok(WindowCall { id, function, arguments, filter: bound.filter, frame })
            }
            _ => Err(name.unknown("window function", names().chain(measure::names()))),
        };
    };
    if call.distinct || call.star || call.filter.is_some() {
        return Err(
            name.error(format!("{} takes no DISTINCT, * or FILTER; write {usage}", name.text))
        );
    }
    let arguments = aggregate::arguments(scope, call)?;
    let (id, function, arguments) = ranking(scope.binder, &name.text, arguments)
        .map_err(|cause| name.error(format!("in {usage}: {cause}")))?;
    Ok(WindowCall { id, function, arguments, filter: None, frame })
}

/// A function that is not an aggregate: its column, and its arguments with their defaults.
fn ranking(
    binder: &mut Binder<'_>,
    name: &str,
    arguments: Vec<Expr>,
) -> Result<(Id, WindowFunction, Vec<Expr>), String> {
    let (whole, one) =
        (|it: &Expr| Type::Bigint.coerce(it.clone()), Type::Bigint.constant(Value::Int(1)));
    let (function, arguments) = match (name, &arguments[..]) {
        ("row_number", []) => (WindowFunction::RowNumber, arguments),
        ("rank", []) => (WindowFunction::Rank, arguments),
        ("dense_rank", []) => (WindowFunction::DenseRank, arguments),
        ("percent_rank", []) => (WindowFunction::PercentRank, arguments),
        ("cume_dist", []) => (WindowFunction::CumeDist, arguments),
        ("ntile", [count]) => (WindowFunction::Ntile, vec![whole(count)?]),
        ("first_value", [value]) => (WindowFunction::Nth, vec![value.clone(), one]),
        ("nth_value", [value, place]) => (WindowFunction::Nth, vec![value.clone(), whole(place)?]),
        ("last_value", [_]) => (WindowFunction::Last, arguments),
        ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
            let default = rest.get(1).cloned().unwrap_or(Type::Text.constant(Value::Null));
            let common = Type::common(vec![value.clone(), default.clone()])?;
            let distance = whole(rest.first().unwrap_or(&one))?;
            let function = WindowFunction::Shift { sign: if name == "lag" { -1 } else { 1 } };
            (function, vec![common.coerce(value.clone())?, distance, common.coerce(default)?])
        }
        _ => return Err("wrong number of arguments".into()),
    };
    let id = match function {
        WindowFunction::PercentRank | WindowFunction::CumeDist => {
            binder.columns.add(name, Type::Double)
        }
        WindowFunction::Shift { .. } | WindowFunction::Nth | WindowFunction::Last => {
            binder.columns.add_like(name, &arguments[0])
        }
        _ => binder.columns.add(name, Type::Bigint),
    };
    Ok((id, function, arguments))
}

fn frame(
    scope: &mut Expressions<'_, '_>,
    spec: &WindowSpec,
    order_by: &[SortKey],
    name: &Name,
) -> Result<Frame, SqlError> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    let Some(written) = &spec.window_frame else {
        return Ok(Frame { start: Bound::Unbounded, end: Bound::Peers(0) });
    };
    let ends = [&written.start_bound, written.end_bound.as_ref().unwrap_or(&CurrentRow)];
    let side = |bound: &WindowFrameBound| match bound {
        Preceding(_) => -1,
        CurrentRow => 0,
        Following(_) => 1,
    };
    if side(ends[0]) > side(ends[1]) || *ends[0] == Following(None) || *ends[1] == Preceding(None) {
        return Err(name.error("this frame ends before it starts; swap its bounds"));
    }
    let mut bound = |end: &WindowFrameBound| {
        let distance = match (end, written.units) {
            (Preceding(None) | Following(None), _) => return Ok(Bound::Unbounded),
            (CurrentRow, _) => 0,
            (Preceding(Some(offset)) | Following(Some(offset)), WindowFrameUnits::Range) => {
                return by_value(scope, (spec, order_by), offset, side(end) < 0);
            }
            (Preceding(Some(offset)) | Following(Some(offset)), _) => {
                let count = query::row_count(scope.binder, offset)?;
                let count = count.or(scope.binder.is_describing.then_some(0));
                side(end)
                    * count.ok_or_else(|| {
                        SqlError::at(start(offset), "a frame's offset cannot be NULL")
                    })? as i64
            }
        };
        Ok(if written.units == WindowFrameUnits::Rows {
            Bound::Rows(distance)
        } else {
            Bound::Peers(distance)
        })
    };
    Ok(Frame { start: bound(ends[0])?, end: bound(ends[1])? })
}

fn by_value(
    scope: &mut Expressions<'_, '_>,
    (spec, order_by): (&WindowSpec, &[SortKey]),
    offset: &Node,
    is_preceding: bool,
) -> Result<Bound, SqlError> {
    let refusal = |cause: String| SqlError::at(start(offset), cause);
    let ([written], [key]) = (&spec.order_by[..], order_by) else {
        return Err(refusal("a RANGE with an offset needs an ORDER BY of one column".into()));
    };
    // The parser takes any text here for an INTERVAL, and a number for itself.
    let is_negative = offset
        .to_string()
        .trim_start_matches(|it: char| !it.is_ascii_digit() && it != '-')
        .starts_with('-');
    let op = if is_preceding == key.is_descending {
        BinaryOperator::Plus
    } else {
        BinaryOperator::Minus
    };
    let moved = Node::BinaryOp {
        left: Node::Nested(written.expr.clone().into()).into(),
        op,
        right: offset.clone().into(),
    };
    let limit = bind_expr(&moved, scope)?;
    // The key has been bound twice, so a subquery in it has another column each time.
    if is_negative || limit.columns().len() != key.expr.columns().len() {
        return Err(refusal("a frame's offset must be a constant, 0 or more".into()));
    }
    let of_type = Type::of(&limit);
    Ok(Bound::Value {
        key: of_type.coerce(key.expr.clone()).map_err(refusal)?,
        limit,
        is_preceding,
    })
}

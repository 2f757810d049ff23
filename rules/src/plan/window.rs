//! Plans the calls with OVER. Every frame slides: it starts and ends a fixed way behind the row.

use std::sync::Arc;

use cougar_sql::expr::{Comparison, Expr};
use cougar_sql::measure::sliding::{Sliding, first_or_last};
use cougar_sql::value::{DataType, Value};
use cougar_sql::{Call, Name, Scope, SqlError, bind, interval_micros, start};
use sqlparser::ast::{self, Ident, WindowFrameBound as Bound, WindowFrameUnits as Units};

use super::Stage;
use super::scope::{RowScope, Sorted, whole_number};

const MAX_CALLS: usize = 256;
const MAX_FRAME_ROWS: i64 = 1_000_000_000;

/// The calls of one window share its partitions.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub axis: Axis,
}

/// What a frame is measured along.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Axis {
    /// Microseconds. Rows of one time are peers, and share a frame.
    Time,
    /// The rows of the partition.
    Rows,
    /// The row numbers in this column, which count the rows of all partitions.
    Numbers(usize),
}

impl Axis {
    pub fn column(self) -> Option<usize> {
        if let Self::Numbers(column) = self { Some(column) } else { None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct WindowCall {
    pub window: usize,
    /// `None` for `row_number`, which has no frame.
    pub function: Option<Arc<dyn Sliding>>,
    /// The arguments that vary by row.
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    /// The frame runs from this far behind the row to `nearest` behind it, both included.
    pub farthest: i64,
    pub nearest: i64,
    pub data_type: DataType,
}

/// Where a SELECT's items and its QUALIFY are bound.
pub(super) struct Windowed<'a> {
    pub row: RowScope<'a>,
    pub named: &'a [ast::NamedWindowDefinition],
    pub stage: Stage,
    pub over_events: bool,
}

impl Scope for Windowed<'_> {
    /// A name that is not a column may be an earlier item.
    fn column(&mut self, qualifier: Option<&Ident>, ident: &Ident) -> Result<Expr, SqlError> {
        self.row.column(qualifier, ident).or_else(|error| {
            let name = Name::from(ident).text;
            let item = self.stage.columns.iter().find(|item| item.name == name);
            item.filter(|_| qualifier.is_none()).map(|item| item.expr.clone()).ok_or(error)
        })
    }

    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        let ast::Expr::Function(function @ ast::Function { over: Some(over), .. }) = node else {
            return self.row.special(node);
        };
        let mut call = Call::new(function)?;
        if !self.over_events {
            return Err(call.name.error(
                "a window cannot follow a join, a pattern or GROUP BY in one rule; read that rule from another",
            ));
        }
        let has_default = call.name.text == "lag" && call.arguments.len() == 3;
        let default = call.arguments.pop_if(|_| has_default);
        let planned = self.call(&call, &self.specification(over)?)?;
        let (window, rows) = (planned.window, planned.farthest);
        let result = self.result(&call.name, planned)?;
        let Some(default) = default else { return Ok(Some(result)) };

        // The default stands for a row that is missing, not for a NULL.
        let numbering = WindowCall {
            window,
            function: None,
            arguments: Vec::new(),
            filter: None,
            farthest: 0,
            nearest: 0,
            data_type: DataType::Int,
        };
        let (number, default) =
            (self.result(&call.name, numbering)?, bind(default, &mut self.row)?);
        let rows = Expr::constant(Value::Int(rows.into()), DataType::Int);
        let chosen = number
            .compare(Comparison::Greater, rows)
            .and_then(|has_row| Expr::case(vec![(has_row, result)], default));
        chosen.map(Some).map_err(|cause| call.name.error(cause))
    }
}

/// The index of `item` in `all`, to which it is added if it is new.
pub(super) fn place<T: PartialEq>(all: &mut Vec<T>, item: T) -> usize {
    all.iter().position(|each| *each == item).unwrap_or_else(|| {
        all.push(item);
        all.len() - 1
    })
}

impl Windowed<'_> {
    /// Whether the rows that leave this stage are sorted by `expr`.
    pub fn sorted(&self, expr: &Expr) -> Option<Sorted> {
        let Some(call) = expr.as_column()?.checked_sub(self.stage.width) else {
            return self.row.sorted(expr);
        };
        let call = &self.stage.calls[call];
        let counts_all = self.stage.windows[call.window].partition.is_empty();
        (call.function.is_none() && counts_all).then_some(Sorted::ByRowNumber)
    }

    /// The column that has this call's result.
    fn result(&mut self, name: &Name, call: WindowCall) -> Result<Expr, SqlError> {
        let data_type = call.data_type;
        match place(&mut self.stage.calls, call) {
            MAX_CALLS.. => {
                Err(name
                    .error(format!("a SELECT has at most {MAX_CALLS} calls with OVER; split it")))
            }
            index => Ok(Expr::column(self.stage.width + index, data_type)),
        }
    }

    /// The window as written, completed from those of the WINDOW clause that it names.
    fn specification(&self, over: &ast::WindowType) -> Result<ast::WindowSpec, SqlError> {
        let only_named = |name: &Ident| ast::WindowSpec {
            window_name: Some(name.clone()),
            partition_by: Vec::new(),
            order_by: Vec::new(),
            window_frame: None,
        };
        let mut own = match over {
            ast::WindowType::WindowSpec(written) => written.clone(),
            ast::WindowType::NamedWindow(name) => only_named(name),
        };
        let mut earlier = self.named;
        while let Some(name) = own.window_name.take().as_ref().map(Name::from) {
            let names: Vec<String> = earlier.iter().map(|each| Name::from(&each.0).text).collect();
            let index = names.iter().position(|each| *each == name.text);
            let index =
                index.ok_or_else(|| name.unknown("window", names.iter().map(String::as_str)))?;
            let base = match &earlier[index].1 {
                ast::NamedWindowExpr::WindowSpec(written) => written.clone(),
                ast::NamedWindowExpr::NamedWindow(name) => only_named(name),
            };
            earlier = &earlier[..index];
            own.window_name = base.window_name;
            own.partition_by.extend(base.partition_by);
            own.order_by.extend(base.order_by);
            own.window_frame = own.window_frame.or(base.window_frame);
        }
        Ok(own)
    }

    fn call(&mut self, call: &Call<'_>, over: &ast::WindowSpec) -> Result<WindowCall, SqlError> {
        let (name, mut row) = (call.name.text.as_str(), self.row);
        let order = row.order(&over.order_by)?;
        let partition = over.partition_by.iter().map(|key| bind(key, &mut row));
        let partition = partition.collect::<Result<_, _>>()?;
        let frame = || frame(&call.name, over.window_frame.as_ref(), order);
        let plain = !call.distinct && !call.star && call.filter.is_none();
        let end = |x: &Expr| Some(first_or_last(name == "last_value", x.data_type()));
        let mut at_end =
            |node| bind(node, &mut row).map(|x| (end(&x), x.data_type(), vec![x], None));
        let ((function, data_type, arguments, filter), (axis, farthest, nearest)) = match (
            name,
            &call.arguments[..],
        ) {
            _ if call.is_aggregate() => (aggregate(call, &mut row)?, frame()?),
            ("row_number", []) if plain => {
                ((None, DataType::Int, Vec::new(), None), (Axis::Rows, 0, 0))
            }
            ("first_value" | "last_value", [x]) if plain => (at_end(x)?, frame()?),
            ("lag", [x]) if plain => (at_end(x)?, (Axis::Rows, 1, 1)),
            ("lag", [x, rows]) if plain => {
                let rows = whole_number(rows, 0..=MAX_FRAME_ROWS)?;
                (at_end(x)?, (Axis::Rows, rows, rows))
            }
            _ => {
                return Err(call.name.error(format!(
                        "this {name} cannot take OVER; use a measure, row_number(), first_value(x), last_value(x) or lag(x [, rows [, default]])"
                    )));
            }
        };
        let window = place(&mut self.stage.windows, Window { partition, axis });
        Ok(WindowCall { window, function, arguments, filter, farthest, nearest, data_type })
    }
}

type Function = (Option<Arc<dyn Sliding>>, DataType, Vec<Expr>, Option<Expr>);

/// An aggregate with OVER, checked as it would be in a view.
fn aggregate(call: &Call<'_>, row: &mut RowScope<'_>) -> Result<Function, SqlError> {
    let measure = call.measure(row)?;
    let refusal = || call.name.error(format!("{} cannot slide; use it in a view", call.name.text));
    let function = measure.aggregate.sliding().ok_or_else(refusal)?;
    let data_type = match measure.aggregate.data_type() {
        DataType::Top => DataType::Text,
        other => other,
    };
    Ok((Some(function), data_type, measure.inputs(), measure.filter))
}

/// The axis of a frame, and how far behind the row it starts and ends.
fn frame(
    call: &Name,
    frame: Option<&ast::WindowFrame>,
    order: Option<(usize, Sorted)>,
) -> Result<(Axis, i64, i64), SqlError> {
    let unbounded = || {
        call.error("this window is unbounded; give it a frame such as RANGE INTERVAL '30' SECOND PRECEDING or ROWS 99 PRECEDING")
    };
    let frame = frame.ok_or_else(unbounded)?;
    let axis = match (frame.units, order) {
        (Units::Rows, _) => Axis::Rows,
        (Units::Range, Some((_, Sorted::ByTime))) => Axis::Time,
        (Units::Range, Some((column, Sorted::ByRowNumber))) => Axis::Numbers(column),
        (Units::Range, None) => {
            return Err(
                call.error("RANGE needs an order; add ORDER BY and the stream's time column")
            );
        }
        (Units::Groups, _) => {
            return Err(call.error("there are no GROUPS frames; use RANGE or ROWS"));
        }
    };
    let distance = |bound: &Bound| match bound {
        Bound::CurrentRow => Ok(0),
        Bound::Preceding(None) | Bound::Following(None) => Err(unbounded()),
        Bound::Following(_) => {
            Err(call.error("a window cannot look ahead with FOLLOWING; use PRECEDING, or a join"))
        }
        Bound::Preceding(Some(node)) => match (&**node, axis) {
            (ast::Expr::Interval(length), Axis::Time) => interval_micros(length),
            (_, Axis::Time) => Err(SqlError::at(
                start(node),
                "expected a length of time, such as INTERVAL '30' SECOND",
            )),
            _ => whole_number(node, 0..=MAX_FRAME_ROWS),
        },
    };
    let farthest = distance(&frame.start_bound)?;
    let nearest = frame.end_bound.as_ref().map_or(Ok(0), distance)?;
    if !(0..=farthest).contains(&nearest) {
        return Err(call.error("this frame ends before it starts; write the larger PRECEDING first, and none below zero"));
    }
    Ok((axis, farthest, nearest))
}

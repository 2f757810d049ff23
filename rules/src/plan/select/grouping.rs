//! Plans GROUP BY with a tumbling or a session window.

use cougar_sql::expr::Expr;
use cougar_sql::value::DataType;
use cougar_sql::{
    Call, Measure, Name, Named, Scope, SqlError, bind, condition, interval_micros, start,
};
use sqlparser::ast::{self, Expr as Node, Ident, SelectItem};

use super::{check_names, named_item, refusal};
use crate::plan::Stage;
use crate::plan::scope::{RowScope, Sorted, whole_number};
use crate::plan::window::place;

const MAX_MEASURES: usize = 256;

/// It gives each window's start and end, then its keys, and then its measures' results.
#[derive(Debug, Clone, PartialEq)]
pub struct Grouping {
    pub kind: WindowKind,
    /// A tumbling window's length, or the silence that ends a session.
    pub length_micros: i64,
    pub keys: Vec<Expr>,
    pub measures: Vec<Measure>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WindowKind {
    Tumbling,
    Session,
}

impl Grouping {
    pub const START: usize = 0;
    pub const END: usize = 1;
    const FIRST_KEY: usize = 2;

    /// A list is given as JSON text.
    pub fn result_type(measure: &Measure) -> DataType {
        match measure.aggregate.data_type() {
            DataType::Top => DataType::Text,
            other => other,
        }
    }

    /// All that it works out from an event.
    pub(in crate::plan) fn expressions(&self) -> Vec<Expr> {
        let inputs =
            self.measures.iter().flat_map(|it| it.inputs().into_iter().chain(it.filter.clone()));
        self.keys.iter().cloned().chain(inputs).collect()
    }
}

/// The windows of a SELECT over `row`, and the stage that makes its rows of theirs.
pub(super) fn plan(
    select: &ast::Select,
    mut row: RowScope<'_>,
) -> Result<(Grouping, Stage), SqlError> {
    let listed = match &select.group_by {
        ast::GroupByExpr::Expressions(listed, modifiers) if modifiers.is_empty() => &listed[..],
        _ => &[],
    };
    let (mut windows, mut keys, mut written) = (Vec::new(), Vec::new(), Vec::new());
    for node in listed {
        if let Some(window) = window(node, row)? {
            windows.push(window);
            continue;
        }
        let node = selected(node, select, row)?;
        keys.push(bind(node, &mut row)?);
        written.push(node);
    }
    let [(kind, length_micros)] = windows[..] else {
        return Err(refusal(
            select,
            "this would wait for ever; GROUP BY one tumble(ts, INTERVAL '1' MINUTE) or \
             session(ts, INTERVAL '30' MINUTE) and any keys, or use a view",
        ));
    };
    let grouping = Grouping { kind, length_micros, keys, measures: Vec::new() };
    let (mut scope, mut names) =
        (Grouped { row, written, grouping, items: Vec::new() }, Vec::new());
    for item in &select.projection {
        let (name, expr) = named_item(item, &mut scope)?.ok_or_else(|| {
            refusal(item, "with GROUP BY, list the keys and measures in place of *")
        })?;
        scope.items.push(Named { name: name.text.clone(), expr });
        names.push(name);
    }
    check_names(&names)?;
    let mut test =
        |node: &Option<Node>| node.as_ref().map(|it| condition(it, &mut scope)).transpose();
    let (filter, qualify) = (test(&select.having)?, test(&select.qualify)?);
    let Grouped { grouping, items: columns, .. } = scope;
    let width = Grouping::FIRST_KEY + grouping.keys.len() + grouping.measures.len();
    Ok((grouping, Stage { width, filter, qualify, columns, ..Stage::default() }))
}

/// Its kind and length, if `node` is a window.
fn window(node: &Node, mut row: RowScope<'_>) -> Result<Option<(WindowKind, i64)>, SqlError> {
    let Node::Function(function) = node else { return Ok(None) };
    let Call { name, arguments, .. } = Call::new(function)?;
    let kind = match name.text.as_str() {
        "tumble" => WindowKind::Tumbling,
        "session" => WindowKind::Session,
        "hop" => {
            return Err(name.error(
                "a rule has no hopping windows; use tumble, or a sliding window with OVER",
            ));
        }
        _ => return Ok(None),
    };
    let usage =
        |cause| name.error(format!("{cause}; write {}(ts, INTERVAL '1' MINUTE)", name.text));
    let [time, Node::Interval(length)] = arguments[..] else {
        return Err(usage("a window takes a time and a length"));
    };
    let time = bind(time, &mut row)?;
    match interval_micros(length)? {
        _ if row.sorted(&time) != Some(Sorted::ByTime) => {
            Err(usage("a window follows the stream's time column"))
        }
        ..=0 => Err(usage("a window's length is more than zero")),
        length_micros => Ok(Some((kind, length_micros))),
    }
}

/// The item that a key names by its number or alias, or else the key itself.
fn selected<'a>(
    key: &'a Node,
    select: &'a ast::Select,
    mut row: RowScope<'_>,
) -> Result<&'a Node, SqlError> {
    let item = match key {
        Node::Value(_) => select
            .projection
            .get(whole_number(key, 1..=select.projection.len() as i64)? as usize - 1),
        Node::Identifier(name) if row.column(None, name).is_err() => {
            select.projection.iter().find(|item| {
                matches!(item, SelectItem::ExprWithAlias { alias, .. }
                    if Name::from(alias).text == Name::from(name).text)
            })
        }
        _ => None,
    };
    Ok(match item {
        Some(SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr)) => expr,
        _ => key,
    })
}

/// Where the items and HAVING are bound.
struct Grouped<'a> {
    row: RowScope<'a>,
    /// The keys.
    written: Vec<&'a Node>,
    grouping: Grouping,
    items: Vec<Named>,
}

impl Grouped<'_> {
    fn key(&self, place: usize) -> Expr {
        Expr::column(Grouping::FIRST_KEY + place, self.grouping.keys[place].data_type())
    }
}

impl Scope for Grouped<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, ident: &Ident) -> Result<Expr, SqlError> {
        let (name, column) = (Name::from(ident), self.row.column(qualifier, ident));
        let key = self.grouping.keys.iter().position(|key| column.as_ref() == Ok(key));
        let item = self.items.iter().find(|item| item.name == name.text);
        match (key, qualifier, name.text.as_str()) {
            (Some(place), ..) => Ok(self.key(place)),
            (_, None, "window_start") => Ok(Expr::column(Grouping::START, DataType::Time)),
            (_, None, "window_end") => Ok(Expr::column(Grouping::END, DataType::Time)),
            (_, None, _) if let Some(item) = item => Ok(item.expr.clone()),
            (.., text) => column.and(Err(name.error(format!(
                "\"{text}\" differs within a window; put it in GROUP BY or in a measure such as \
                 max({text}). The window's own times are window_start and window_end"
            )))),
        }
    }

    fn special(&mut self, node: &Node) -> Result<Option<Expr>, SqlError> {
        if let Some(place) = self.written.iter().position(|key| *key == node) {
            return Ok(Some(self.key(place)));
        }
        let Node::Function(function) = node else { return self.row.special(node) };
        let call = Call::new(function)?;
        if call.over.is_some() {
            let remedy = "OVER cannot follow GROUP BY in one rule; read that rule from another";
            return Err(SqlError::at(start(node), remedy));
        } else if let Some(("tumble" | "session", edge @ ("start" | "end"))) =
            call.name.text.split_once('_')
        {
            return Err(call.name.error(format!("write window_{edge}, with no arguments")));
        } else if !call.is_aggregate() {
            return Ok(None);
        }
        let measure = call.measure(&mut self.row)?;
        let (data_type, first) =
            (Grouping::result_type(&measure), Grouping::FIRST_KEY + self.grouping.keys.len());
        match place(&mut self.grouping.measures, measure) {
            MAX_MEASURES.. => Err(call
                .name
                .error(format!("a rule has at most {MAX_MEASURES} measures; split it"))),
            index => Ok(Some(Expr::column(first + index, data_type))),
        }
    }
}

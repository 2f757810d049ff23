//! Plans a SELECT: its FROM becomes the plan's source, or the stages before it, and the rest a stage.

use sqlparser::ast::{self, SelectItem, Spanned, TableFactor};

use super::scope::{Relation, Row, Sorted, conjuncts, require};
use super::window::Windowed;
use super::{Input, Plan, Source, Stage, TIME_COLUMN, join, pattern};
use crate::catalog::{Named, Stream};
use crate::expr::Expr;
use crate::sql::select::own_name;
use crate::sql::{Name, SqlError, bind, condition, start};
use crate::value::DataType;

const MAX_COLUMNS: usize = 1_000;

/// Finds a stream by its name.
pub(crate) type Streams<'a> = &'a dyn Fn(&Name) -> Result<Stream, SqlError>;

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    streams: Streams<'a>,
    pub within_micros: Option<i64>,
}

pub(crate) fn plan(
    query: &ast::Query,
    streams: Streams<'_>,
    within_micros: Option<i64>,
) -> Result<Plan, SqlError> {
    let (plan, _) = Planner { streams, within_micros }.query(query)?;
    match plan.time().map(|time| plan.columns()[time].expr.data_type()) {
        None | Some(DataType::Time) => Ok(plan),
        Some(other) => Err(refusal(
            query,
            format!(
                "a rule's rows are timed by \"{TIME_COLUMN}\", which is a {other} here; select a TIMESTAMP under that name"
            ),
        )),
    }
}

pub(super) fn refusal(at: &impl Spanned, message: impl Into<String>) -> SqlError {
    SqlError::at(at.span().start, message)
}

/// The SELECT of a query that has only such clauses as can run over events that never end.
pub(super) fn plain_select(query: &ast::Query) -> Result<&ast::Select, SqlError> {
    let select = match &*query.body {
        ast::SetExpr::Select(select) => select,
        _ => return Err(refusal(query, "a rule is one SELECT; create a rule for each")),
    };
    let grouped =
        !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let sorted = query.order_by.is_some()
        || [&select.cluster_by, &select.distribute_by].iter().any(|by| !by.is_empty())
        || !select.sort_by.is_empty();
    let foreign = select.into.is_some()
        || select.prewhere.is_some()
        || !select.lateral_views.is_empty()
        || !select.connect_by.is_empty()
        || !query.locks.is_empty()
        || query.for_clause.is_some();
    let refused = [
        (
            query.with.is_some(),
            "a rule has no WITH; put the subquery in FROM, or in a rule of its own",
        ),
        (sorted, "a rule's rows come in time order, and cannot be sorted; remove ORDER BY"),
        (
            query.limit_clause.is_some() || query.fetch.is_some(),
            "a rule never ends, so it has no LIMIT; remove it",
        ),
        (
            select.distinct.is_some(),
            "DISTINCT would keep every row for ever; use QUALIFY count(*) OVER (...) = 1",
        ),
        (
            grouped || select.having.is_some(),
            "GROUP BY and HAVING would wait for ever; use OVER with QUALIFY, or a view",
        ),
        (foreign, "a rule has only SELECT, FROM, WHERE, WINDOW and QUALIFY; remove the rest"),
        (select.from.is_empty(), "a rule reads a stream; add FROM"),
    ];
    match refused.iter().find(|(present, _)| *present) {
        Some((_, message)) => Err(SqlError::at(select.select_token.0.span.start, *message)),
        None => Ok(select),
    }
}

impl Planner<'_> {
    fn query(self, query: &ast::Query) -> Result<(Plan, Relation), SqlError> {
        let select = plain_select(query)?;
        let mut conditions = conjuncts(select.selection.as_ref());
        let (mut plan, relations) = match join::plan(self, select, &mut conditions)? {
            Some(joined) => joined,
            None => {
                let (plan, relation) = self.factor(&select.from[0].relation)?;
                (plan, vec![relation])
            }
        };
        let mut row = Row::of(&relations);
        let mut stage = Stage { width: row.width(), ..Stage::default() };
        let over_events = plan.source == Source::Events;
        // A filter that comes first spares the rule from holding the events that fail it.
        let filter = match &mut plan.inputs[..] {
            [input] if over_events && plan.stages.is_empty() => &mut input.filter,
            _ => &mut stage.filter,
        };
        for node in conditions {
            require(filter, condition(node, &mut row)?)?;
        }

        let mut scope = Windowed { row, named: &select.named_window, stage, over_events };
        let mut names = Vec::new();
        for item in &select.projection {
            for (name, expr) in columns(item, &mut scope)? {
                scope.stage.columns.push(Named { name: name.text.clone(), expr });
                names.push(name);
            }
        }
        Name::all_different(&names, "column", "rename one with AS")?;
        if let Some(name) = names.get(MAX_COLUMNS) {
            return Err(
                name.error(format!("a rule has at most {MAX_COLUMNS} columns; select fewer"))
            );
        }
        let qualify =
            select.qualify.as_ref().map(|node| condition(node, &mut scope)).transpose()?;
        let columns = scope.stage.columns.iter().enumerate();
        let sorted =
            columns.filter_map(|(index, column)| Some((index, scope.sorted(&column.expr)?)));
        let fields = scope.stage.columns.iter().map(Named::field).collect();
        let relation = Relation { name: None, fields, sorted: sorted.collect() };
        let stage = Stage { qualify, ..scope.stage };
        if let (Source::Join(join), []) = (&mut plan.source, &plan.stages[..]) {
            join.follow_output_time(&stage, &relations);
        }
        if let (Source::Pattern(pattern), []) = (&mut plan.source, &plan.stages[..]) {
            pattern.follow_output_time(&stage).map_err(|cause| refusal(query, cause))?;
        }
        plan.stages.push(stage);
        Ok((plan, relation))
    }

    fn factor(self, factor: &TableFactor) -> Result<(Plan, Relation), SqlError> {
        let ((plan, mut relation), alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] else {
                    return Err(refusal(factor, "a stream's name has one part; remove the dot"));
                };
                (events(&(self.streams)(&name.into())?), alias)
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                (self.query(subquery)?, alias)
            }
            TableFactor::MatchRecognize { alias, .. } => (pattern::plan(self, factor)?, alias),
            _ => {
                return Err(refusal(
                    factor,
                    "expected a stream's name, or a SELECT in parentheses",
                ));
            }
        };
        if let Some(alias) = alias {
            if !alias.columns.is_empty() {
                return Err(refusal(
                    alias,
                    "an alias cannot rename columns; do that with AS in a SELECT",
                ));
            }
            relation.name = Some(Name::from(&alias.name).text);
        }
        Ok((plan, relation))
    }

    /// A stream as it is, or only filtered: what a join or a pattern can read.
    pub fn input(self, factor: &TableFactor) -> Result<(Input, Relation), SqlError> {
        let (mut plan, relation) = self.factor(factor)?;
        let input = plan.inputs.swap_remove(0);
        let passes_on = |stage: &Stage| {
            let columns = stage.columns.iter().map(|column| column.expr.as_column());
            stage.filter.is_none()
                && stage.qualify.is_none()
                && columns.eq((0..input.fields.len()).map(Some))
        };
        if plan.source == Source::Events && plan.stages.iter().all(passes_on) {
            return Ok((input, relation));
        }
        Err(refusal(
            factor,
            "a join or a pattern reads a stream, or (SELECT * FROM stream WHERE ...); make this a rule of its own, and read that",
        ))
    }
}

fn events(stream: &Stream) -> (Plan, Relation) {
    let input = Input { stream: stream.id, fields: stream.fields(), filter: None };
    let sorted = Vec::from_iter(stream.time.map(|time| (time, Sorted::ByTime)));
    let relation = Relation { name: Some(stream.name.clone()), fields: stream.fields(), sorted };
    (Plan { inputs: vec![input], source: Source::Events, stages: Vec::new() }, relation)
}

fn columns(item: &SelectItem, scope: &mut Windowed<'_>) -> Result<Vec<(Name, Expr)>, SqlError> {
    use ast::SelectItemQualifiedWildcardKind::ObjectName;
    let relations: Vec<(usize, &Relation)> = match item {
        SelectItem::ExprWithAlias { expr, alias } => {
            return Ok(vec![(alias.into(), bind(expr, scope)?)]);
        }
        SelectItem::UnnamedExpr(node) => {
            let expr = bind(node, scope)?;
            let unnamed = "this expression needs a name; add AS and one after it";
            let name = own_name(node).ok_or_else(|| SqlError::at(start(node), unnamed))?;
            return Ok(vec![(name, expr)]);
        }
        SelectItem::Wildcard(_) => scope.row.placed().collect(),
        SelectItem::QualifiedWildcard(ObjectName(name), _) => match &name.0[..] {
            [ast::ObjectNamePart::Identifier(name)] => vec![scope.row.named(name)?],
            _ => return Err(refusal(item, "expected * or alias.*")),
        },
        _ => return Err(refusal(item, "expected an expression, * or alias.*")),
    };
    let at = item.span().start;
    let fields =
        relations.into_iter().flat_map(|(offset, relation)| (offset..).zip(&relation.fields));
    let column = |(index, field): (usize, &crate::value::Field)| {
        (Name { text: field.name.clone(), at }, Expr::column(index, field.data_type))
    };
    Ok(fields.map(column).collect())
}

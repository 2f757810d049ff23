//! Plans a SELECT: its FROM becomes the plan's operator, or the stages before it, and the rest a stage.
//!
//! A join or a pattern in the FROM may in turn read SELECTs, so their planners are part of this one.

pub(super) mod grouping;
pub(super) mod join;
mod lookup;
pub(super) mod pattern;
mod union;

use std::sync::Arc;

use cougar_sql::Named;
use cougar_sql::expr::Expr;
use cougar_sql::lookup::Table;
use cougar_sql::stream::Stream;
use cougar_sql::syntax::select::own_name;
use cougar_sql::syntax::subquery;
use cougar_sql::value::{DataType, Field, Value};
use cougar_sql::{Fields, Name, Scope, SqlError, bind, condition, conjuncts, start};
use jiff::tz::TimeZone;
use sqlparser::ast::{self, SelectItem, Spanned, TableFactor};

use super::scope::{Relation, RowScope, Sorted, require};
use super::window::Windowed;
use super::{Axis, Input, OperatorPlan, Plan, Source, Stage, TIME_COLUMN};
use crate::Timer;

const MAX_COLUMNS: usize = 1_000;
/// Each may read the one before, and planning recurses through them.
const MAX_NAMED_SUBQUERIES: usize = 16;

/// Finds what a rule may read, by its name.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub streams: &'a dyn Fn(&Name) -> Result<Stream, SqlError>,
    pub tables: &'a dyn Fn(&str) -> Option<Arc<Table>>,
}

/// Those of a rule's options that are part of its plan.
pub(crate) struct Options {
    pub within_micros: Option<i64>,
    pub on_expiry: bool,
    pub zone: TimeZone,
}

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    inputs: Inputs<'a>,
    /// The subqueries of the WITH clause that are in scope.
    named: &'a [ast::Cte],
    options: &'a Options,
}

pub(crate) fn plan(
    query: &ast::Query,
    inputs: Inputs<'_>,
    options: &Options,
) -> Result<Plan, SqlError> {
    let mut query = query;
    while let (ast::SetExpr::Query(inner), None, None, None, None) =
        (&*query.body, &query.with, &query.order_by, &query.limit_clause, &query.fetch)
    {
        query = inner;
    }
    let planner = Planner { inputs, named: named_subqueries(query)?, options };
    let (mut plan, relation) = planner.query(&ast::Query { with: None, ..query.clone() })?;
    if plan.stages.is_empty() {
        // A union by itself.
        let column = |(index, field): (usize, Field)| Named {
            name: field.name,
            expr: Expr::column(index, field.data_type),
        };
        let columns = relation.fields.into_iter().enumerate().map(column).collect();
        plan.stages.push(Stage { width: relation.width, columns, ..Stage::default() });
    }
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

fn named_subqueries(query: &ast::Query) -> Result<&[ast::Cte], SqlError> {
    let Some(with) = &query.with else { return Ok(&[]) };
    let names = Vec::from_iter(with.cte_tables.iter().map(|each| Name::from(&each.alias.name)));
    Name::all_different(&names, "subquery", "rename one")?;
    if with.recursive || names.len() > MAX_NAMED_SUBQUERIES {
        let limit =
            format!("a WITH has at most {MAX_NAMED_SUBQUERIES} subqueries, and is not RECURSIVE");
        return Err(SqlError::at(with.with_token.0.span.start, limit));
    }
    Ok(&with.cte_tables)
}

pub(super) fn refusal(at: &impl Spanned, message: impl Into<String>) -> SqlError {
    SqlError::at(at.span().start, message)
}

/// The SELECT of a query that has only such clauses as can run over events that never end.
pub(super) fn plain_select(query: &ast::Query) -> Result<&ast::Select, SqlError> {
    let select = match &*query.body {
        ast::SetExpr::Select(select) => select,
        _ => return Err(refusal(query, "expected a plain SELECT here")),
    };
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
        (query.with.is_some(), "a subquery has no WITH; move it to the start of the rule"),
        (sorted, "a rule's rows come in time order, and cannot be sorted; remove ORDER BY"),
        (
            query.limit_clause.is_some() || query.fetch.is_some(),
            "a rule never ends, so it has no LIMIT; remove it",
        ),
        (
            !matches!(select.distinct, None | Some(ast::Distinct::All)),
            "DISTINCT would keep every row for ever; use QUALIFY count(*) OVER (...) = 1",
        ),
        (
            foreign,
            "a rule has only SELECT, FROM, WHERE, GROUP BY, HAVING, WINDOW and QUALIFY; remove the rest",
        ),
        (select.from.is_empty(), "a rule reads a stream; add FROM"),
    ];
    match refused.iter().find(|(present, _)| *present) {
        Some((_, message)) => Err(SqlError::at(select.select_token.0.span.start, *message)),
        None => Ok(select),
    }
}

fn is_grouped(select: &ast::Select) -> bool {
    select.having.is_some()
        || !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

impl Planner<'_> {
    fn query(self, query: &ast::Query) -> Result<(Plan, Relation), SqlError> {
        match (&*query.body, &query.with, &query.order_by, &query.limit_clause, &query.fetch) {
            (ast::SetExpr::SetOperation { .. }, ..) => return union::plan(self, query),
            (ast::SetExpr::Query(inner), None, None, None, None) => return self.query(inner),
            _ => {}
        }
        let select = plain_select(query)?;
        let mut conditions = conjuncts(select.selection.as_ref());
        let joined = match lookup::plan(self, select)? {
            None => join::plan(self, select, &mut conditions)?,
            to_tables => to_tables,
        };
        let (mut plan, relations) = match joined {
            Some(joined) => joined,
            None => {
                let (plan, relation) = self.factor(&select.from[0].relation)?;
                (plan, vec![relation])
            }
        };
        let mut row = RowScope::of(&relations);
        if is_grouped(select) {
            let remedy = "GROUP BY cannot follow a window, a join or a pattern in one rule; read that rule from another";
            plan = Plan::of(union::computed(plan)?.ok_or_else(|| refusal(select, remedy))?);
        }
        let mut stage = Stage { width: row.width(), ..Stage::default() };
        let over_events = plan.operator == OperatorPlan::Events;
        // A filter that comes first spares the rule from holding the events that fail it.
        let filter = match &mut plan.inputs[..] {
            [input] if over_events && plan.stages.is_empty() => &mut input.filter,
            _ => &mut stage.filter,
        };
        for node in conditions {
            require(filter, condition(node, &mut row)?)?;
        }
        if is_grouped(select) {
            let (grouping, stage) = grouping::plan(select, row)?;
            let fields = stage.columns.iter().map(Named::field).collect();
            (plan.operator, plan.stages) = (OperatorPlan::Grouping(grouping), vec![stage]);
            return Ok((plan, Relation::new(fields, Vec::new())));
        }

        let mut scope = Windowed { row, named: &select.named_window, stage, over_events };
        let mut names = Vec::new();
        for item in &select.projection {
            for (name, expr) in columns(item, &mut scope)? {
                scope.stage.columns.push(Named { name: name.text.clone(), expr });
                names.push(name);
            }
        }
        check_names(&names)?;
        let qualify =
            select.qualify.as_ref().map(|node| condition(node, &mut scope)).transpose()?;
        let columns = scope.stage.columns.iter().enumerate();
        let sorted =
            columns.filter_map(|(index, column)| Some((index, scope.sorted(&column.expr)?)));
        let fields = scope.stage.columns.iter().map(Named::field).collect();
        let relation = Relation::new(fields, sorted.collect());
        let on_expiry = self.expiring_times(&scope.stage, &plan, &relations[0]);
        let on_expiry = on_expiry.map_err(|cause| refusal(select, cause))?;
        let stage = Stage { qualify, on_expiry, ..scope.stage };
        if let (OperatorPlan::Join(join), []) = (&mut plan.operator, &plan.stages[..]) {
            join.follow_output_time(&stage, &relations);
        }
        if let (OperatorPlan::Pattern(pattern), []) = (&mut plan.operator, &plan.stages[..]) {
            pattern.follow_output_time(&stage).map_err(|cause| refusal(query, cause))?;
        }
        plan.stages.push(stage);
        Ok((plan, relation))
    }

    /// A stage's [`on_expiry`](Stage::on_expiry). It is to follow those of `plan`, and read `relation`.
    fn expiring_times(
        self,
        stage: &Stage,
        plan: &Plan,
        relation: &Relation,
    ) -> Result<Option<Vec<usize>>, &'static str> {
        let timed = stage.windows.iter().filter(|window| window.axis == Axis::Time).count();
        if !self.options.on_expiry || timed == 0 {
            return Ok(None);
        } else if plan.waits_for_peers() {
            return Err(
                "on_expiry takes one SELECT with time windows; read this rule from another",
            );
        } else if timed < stage.windows.len() {
            return Err(
                "with on_expiry, time windows need a SELECT of their own; put the others in one around it",
            );
        }
        let times = relation.sorted.iter().filter(|(_, how)| *how == Sorted::ByTime);
        Ok(Some(times.map(|(column, _)| *column).collect()))
    }

    fn timer(
        self,
        factor: &TableFactor,
        arguments: &[ast::FunctionArg],
    ) -> Result<(Plan, Relation), SqlError> {
        let usage =
            || refusal(factor, "a timer takes a cron pattern in quotes, as in timer('5 * * * *')");
        let [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(node))] = arguments else {
            return Err(usage());
        };
        let pattern = bind(node, &mut Fields { fields: &[], relation: None })?;
        let Some(Value::Text(pattern)) = pattern.as_constant() else { return Err(usage()) };
        let timer =
            Timer::new(pattern, &self.options.zone).map_err(|it| SqlError::at(start(node), it))?;
        let fields = vec![Field { name: TIME_COLUMN.into(), data_type: DataType::Time }];
        Ok(events(Source::Timer(timer), "timer", fields, Some(0)))
    }

    fn factor(self, factor: &TableFactor) -> Result<(Plan, Relation), SqlError> {
        let ((plan, mut relation), alias) = match factor {
            TableFactor::Table { name, alias, args: None, sample: None, .. } => {
                let [ast::ObjectNamePart::Identifier(name)] = &name.0[..] else {
                    return Err(refusal(factor, "a stream's name has one part; remove the dot"));
                };
                (self.table(&name.into())?, alias)
            }
            _ if let Some((subquery, alias)) = subquery(factor) => (self.query(subquery)?, alias),
            TableFactor::Table { name, alias, args: Some(list), sample: None, .. }
                if name.to_string().eq_ignore_ascii_case("timer") =>
            {
                (self.timer(factor, &list.args)?, alias)
            }
            TableFactor::MatchRecognize { alias, .. } => (pattern::plan(self, factor)?, alias),
            _ => {
                return Err(refusal(
                    factor,
                    "expected a stream's name, timer('...'), or a SELECT in parentheses",
                ));
            }
        };
        if let Some(alias) = alias {
            relation.name = Some(alias_name(alias)?);
        }
        Ok((plan, relation))
    }

    /// A subquery of the WITH clause, or else a stream.
    fn table(self, name: &Name) -> Result<(Plan, Relation), SqlError> {
        let is_it = |each: &ast::Cte| Name::from(&each.alias.name).text == name.text;
        let Some(index) = self.named.iter().position(is_it) else {
            let stream = (self.inputs.streams)(name)?;
            return Ok(events(
                Source::Stream(stream.id),
                &stream.name,
                stream.fields(),
                stream.time,
            ));
        };
        let ast::Cte { alias, query, .. } = &self.named[index];
        let (plan, relation) = Self { named: &self.named[..index], ..self }.query(query)?;
        Ok((plan, Relation { name: Some(alias_name(alias)?), ..relation }))
    }

    /// Rows that are each made from one event: what a join or a pattern can read.
    pub fn input(self, factor: &TableFactor) -> Result<(Input, Relation), SqlError> {
        let (mut plan, relation) = self.factor(factor)?;
        let width = plan.inputs[0].fields.len();
        let pick = |columns: Vec<usize>, stage: &Stage| -> Option<Vec<usize>> {
            let picked =
                stage.columns.iter().map(|each| columns.get(each.expr.as_column()?).copied());
            (stage.filter.is_none() && stage.qualify.is_none()).then(|| picked.collect())?
        };
        if plan.operator == OperatorPlan::Events
            && let Some(columns) = plan.stages.iter().try_fold((0..width).collect(), pick)
        {
            let sorted =
                relation.sorted.iter().map(|(field, how)| (columns[*field], *how)).collect();
            return Ok((
                plan.inputs.swap_remove(0),
                Relation { columns, width, sorted, ..relation },
            ));
        }
        let remedy = "a join or a pattern cannot read a window, a join or a pattern; make this a rule of its own, and read that";
        Ok((union::computed(plan)?.ok_or_else(|| refusal(factor, remedy))?, relation))
    }
}

fn alias_name(alias: &ast::TableAlias) -> Result<String, SqlError> {
    if alias.columns.is_empty() {
        return Ok(Name::from(&alias.name).text);
    }
    Err(refusal(alias, "an alias cannot rename columns; do that with AS in a SELECT"))
}

fn events(source: Source, name: &str, fields: Vec<Field>, time: Option<usize>) -> (Plan, Relation) {
    let sorted = Vec::from_iter(time.map(|time| (time, Sorted::ByTime)));
    let relation = Relation { name: Some(name.into()), ..Relation::new(fields.clone(), sorted) };
    (Plan::of(Input::new(source, fields)), relation)
}

fn check_names(names: &[Name]) -> Result<(), SqlError> {
    Name::all_different(names, "column", "rename one with AS")?;
    let too_many = format!("a rule has at most {MAX_COLUMNS} columns; select fewer");
    names.get(MAX_COLUMNS).map_or(Ok(()), |name| Err(name.error(too_many)))
}

/// `None` unless the item is one expression.
fn named_item(item: &SelectItem, scope: &mut dyn Scope) -> Result<Option<(Name, Expr)>, SqlError> {
    Ok(match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((alias.into(), bind(expr, scope)?)),
        SelectItem::UnnamedExpr(node) => {
            let expr = bind(node, scope)?;
            let unnamed = "this expression needs a name; add AS and one after it";
            Some((own_name(node).ok_or_else(|| SqlError::at(start(node), unnamed))?, expr))
        }
        _ => None,
    })
}

fn columns(item: &SelectItem, scope: &mut Windowed<'_>) -> Result<Vec<(Name, Expr)>, SqlError> {
    use ast::SelectItemQualifiedWildcardKind::ObjectName;
    if let Some(named) = named_item(item, scope)? {
        return Ok(vec![named]);
    }
    let relations: Vec<(usize, &Relation)> = match item {
        SelectItem::Wildcard(_) => scope.row.placed().collect(),
        SelectItem::QualifiedWildcard(ObjectName(name), _) => match &name.0[..] {
            [ast::ObjectNamePart::Identifier(name)] => vec![scope.row.named(name)?],
            _ => return Err(refusal(item, "expected * or alias.*")),
        },
        _ => return Err(refusal(item, "expected an expression, * or alias.*")),
    };
    let at = item.span().start;
    let fields = relations.into_iter().flat_map(|(offset, relation)| {
        let fields =
            relation.columns.iter().map(move |column| offset + column).zip(&relation.fields);
        let is_qualified = !matches!(item, SelectItem::Wildcard(_));
        // A stream's dropped column has no name.
        let fields = fields.filter(|(_, field)| !field.name.is_empty());
        fields.filter(move |(_, field)| is_qualified || !relation.has_merged(&field.name))
    });
    let column = |(index, field): (usize, &Field)| {
        (Name { text: field.name.clone(), at }, Expr::column(index, field.data_type))
    };
    Ok(fields.map(column).collect())
}

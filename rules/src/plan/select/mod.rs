//! Plans a SELECT: its FROM becomes the plan's operator, or the stages before it, and the rest a stage.
//!
//! A join or a pattern in the FROM may in turn read SELECTs, so their planners are part of this one.

pub(super) mod join;
mod lookup;
pub(super) mod pattern;

use std::sync::Arc;

use cougar_sql::Named;
use cougar_sql::expr::Expr;
use cougar_sql::lookup::Table;
use cougar_sql::stream::Stream;
use cougar_sql::syntax::select::own_name;
use cougar_sql::syntax::subquery;
use cougar_sql::value::DataType;
use cougar_sql::{Name, SqlError, bind, condition, conjuncts, start};
use sqlparser::ast::{self, SelectItem, Spanned, TableFactor};

use super::scope::{Relation, RowScope, Sorted, require};
use super::window::Windowed;
use super::{Input, OperatorPlan, Plan, Stage, TIME_COLUMN};

const MAX_COLUMNS: usize = 1_000;
/// Each may read the one before, and planning recurses through them.
const MAX_NAMED_SUBQUERIES: usize = 16;

/// Finds what a rule may read, by its name.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub streams: &'a dyn Fn(&Name) -> Result<Stream, SqlError>,
    pub tables: &'a dyn Fn(&str) -> Option<Arc<Table>>,
}

#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    inputs: Inputs<'a>,
    /// The subqueries of the WITH clause that are in scope.
    named: &'a [ast::Cte],
    pub within_micros: Option<i64>,
}

pub(crate) fn plan(
    query: &ast::Query,
    inputs: Inputs<'_>,
    within_micros: Option<i64>,
) -> Result<Plan, SqlError> {
    let mut query = query;
    while let (ast::SetExpr::Query(inner), None, None, None, None) =
        (&*query.body, &query.with, &query.order_by, &query.limit_clause, &query.fetch)
    {
        query = inner;
    }
    let planner = Planner { inputs, named: named_subqueries(query)?, within_micros };
    let (plan, _) = planner.query(&ast::Query { with: None, ..query.clone() })?;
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
        let relation = Relation::new(fields, sorted.collect());
        let stage = Stage { qualify, ..scope.stage };
        if let (OperatorPlan::Join(join), []) = (&mut plan.operator, &plan.stages[..]) {
            join.follow_output_time(&stage, &relations);
        }
        if let (OperatorPlan::Pattern(pattern), []) = (&mut plan.operator, &plan.stages[..]) {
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
                (self.table(&name.into())?, alias)
            }
            _ if let Some((subquery, alias)) = subquery(factor) => (self.query(subquery)?, alias),
            TableFactor::MatchRecognize { alias, .. } => (pattern::plan(self, factor)?, alias),
            _ => {
                return Err(refusal(
                    factor,
                    "expected a stream's name, or a SELECT in parentheses",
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
            return Ok(events(&(self.inputs.streams)(name)?));
        };
        let ast::Cte { alias, query, .. } = &self.named[index];
        let (plan, relation) = Self { named: &self.named[..index], ..self }.query(query)?;
        Ok((plan, Relation { name: Some(alias_name(alias)?), ..relation }))
    }

    /// A stream as it is, or only some of its rows and columns: what a join or a pattern can read.
    pub fn input(self, factor: &TableFactor) -> Result<(Input, Relation), SqlError> {
        let (mut plan, relation) = self.factor(factor)?;
        let input = plan.inputs.swap_remove(0);
        let width = input.fields.len();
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
            return Ok((input, Relation { columns, width, sorted, ..relation }));
        }
        Err(refusal(
            factor,
            "a join or a pattern reads a stream, or (SELECT columns FROM stream WHERE ...); make this a rule of its own, and read that",
        ))
    }
}

fn alias_name(alias: &ast::TableAlias) -> Result<String, SqlError> {
    if alias.columns.is_empty() {
        return Ok(Name::from(&alias.name).text);
    }
    Err(refusal(alias, "an alias cannot rename columns; do that with AS in a SELECT"))
}

fn events(stream: &Stream) -> (Plan, Relation) {
    let input =
        Input { stream: stream.id, fields: stream.fields(), lookups: Vec::new(), filter: None };
    let sorted = Vec::from_iter(stream.time.map(|time| (time, Sorted::ByTime)));
    let relation =
        Relation { name: Some(stream.name.clone()), ..Relation::new(stream.fields(), sorted) };
    (Plan { inputs: vec![input], operator: OperatorPlan::Events, stages: Vec::new() }, relation)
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
    let fields = relations.into_iter().flat_map(|(offset, relation)| {
        let fields =
            relation.columns.iter().map(move |column| offset + column).zip(&relation.fields);
        let is_qualified = !matches!(item, SelectItem::Wildcard(_));
        // A stream's dropped column has no name.
        let fields = fields.filter(|(_, field)| !field.name.is_empty());
        fields.filter(move |(_, field)| is_qualified || !relation.has_merged(&field.name))
    });
    let column = |(index, field): (usize, &cougar_sql::value::Field)| {
        (Name { text: field.name.clone(), at }, Expr::column(index, field.data_type))
    };
    Ok(fields.map(column).collect())
}

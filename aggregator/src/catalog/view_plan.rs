//! Plans a view: sorts what it selects into keys and measures, and binds both.
//!
//! A plan must not depend on columns that it does not use, because a view is planned again from
//! its SQL whenever the catalog is loaded, and its stream may have gained columns by then.

use std::sync::Arc;

use cougar_sql::ast::{self, Ident};
use cougar_sql::expr::Expr;
use cougar_sql::lookup::{JoinScope, Joined, Lookup, MAX_JOINS, Table};
use cougar_sql::syntax::select::{GroupBy, Item, Select, own_name};
use cougar_sql::syntax::statement::{CreateView, Setting, Statement};
use cougar_sql::{self as sql, Call, Name, Scope, SqlError, bind, condition, start};

use super::{Named, State, Stream, View};
use crate::downsample::Downsample;
use crate::export::Exported;

const DAY_SECONDS: i64 = 86_400;
const DEFAULT_BUCKET_SECONDS: i64 = 60;

/// Finds a lookup table by its name.
type FindTable<'a> = &'a dyn Fn(&Name) -> Result<Arc<Table>, SqlError>;

/// The view that `definition` describes, with no ids yet.
pub(super) fn view(
    definition: &CreateView,
    stream: &Stream,
    tables: FindTable<'_>,
) -> Result<View, SqlError> {
    let CreateView { name, select, .. } = definition;
    let (bucket_seconds, retention_seconds, downsample) = options(&definition.options)?;
    let (relations, lookups) = from(select, stream, tables)?;
    let mut events = JoinScope(&relations);
    let mut filter =
        select.filter.as_ref().map(|filter| condition(filter, &mut events)).transpose()?;
    for (join, lookup) in select.joins.iter().zip(&lookups).filter(|(join, _)| !join.is_left) {
        let both = filter.map_or(Ok(lookup.found()), |filter| filter.and(lookup.found()));
        filter = Some(both.map_err(|cause| join.table.error(cause))?);
    }
    let (keys, others) = keys(select, events)?;
    let mut scope =
        Measures { events, states: Vec::new(), measures: Vec::new(), allows_columns: false };
    for item in others {
        let expr = bind(&item.expr, &mut scope).map_err(|error| {
            // It may have been meant as a key, and be here only because something else in it is wrong.
            scope.allows_columns = true;
            bind(&item.expr, &mut scope).err().unwrap_or(error)
        })?;
        scope.measures.push((item.name()?, expr));
    }
    if scope.states.is_empty() {
        return Err(name.error("a view needs a measure; select one such as count(*) AS events"));
    }
    check_names(keys.iter().chain(&scope.measures).map(|(name, _)| name).collect())?;
    let named = |all: Vec<(Name, Expr)>| {
        all.into_iter().map(|(name, expr)| Named { name: name.text, expr }).collect()
    };
    let export = definition.options.iter().find(|it| it.name.text == "export");
    let view = View {
        id: 0,
        name: name.text.clone(),
        sql: definition.sql.clone(),
        stream: stream.id,
        bucket_seconds,
        retention_seconds,
        downsample,
        export: export.map_or(Ok(false), Setting::boolean)?,
        stream_width: (!lookups.is_empty()).then_some(stream.columns.len()),
        lookups,
        filter,
        keys: named(keys),
        states: scope.states,
        measures: named(scope.measures),
        lineage: Default::default(),
    };
    match export.filter(|_| view.export && Exported::all(&view).next().is_none()) {
        Some(option) => Err(option.name.error(
            "only a count, a sum or a histogram can be exported, and this view has none; select one",
        )),
        None => Ok(view),
    }
}

/// The stream and the tables that it is joined to, and those joins.
fn from(
    select: &Select,
    stream: &Stream,
    tables: FindTable<'_>,
) -> Result<(Vec<Joined>, Vec<Lookup>), SqlError> {
    let (name, joins) = (select.alias.as_ref().unwrap_or(&select.from), &select.joins);
    Name::all_different(
        [name].into_iter().chain(joins.iter().map(|it| it.name())),
        "name",
        "give it an alias",
    )?;
    if let Some(join) = joins.get(MAX_JOINS) {
        return Err(join.table.error(format!("a view joins at most {MAX_JOINS} tables")));
    }
    let tables: Vec<_> = joins.iter().map(|join| tables(&join.table)).collect::<Result<_, _>>()?;
    let first = tables.iter().map(|table| Lookup::width(table)).sum();
    let events =
        Joined { name: name.text.clone(), fields: stream.fields(), first, merged: Vec::new() };
    let (mut relations, mut lookups, mut first) = (vec![events], Vec::new(), 0);
    for (join, table) in joins.iter().zip(&tables) {
        let (name, fields) = (join.name().text.clone(), table.fields());
        relations.push(Joined { name, fields, first, merged: join.merged() });
        lookups.push(Lookup::plan(join, table, first, &mut JoinScope(&relations))?);
        first += Lookup::width(table);
    }
    Ok((relations, lookups))
}

/// Plans a view again from the SQL that was kept for it.
pub(super) fn from_sql(
    text: &str,
    stream: &Stream,
    tables: FindTable<'_>,
) -> Result<View, SqlError> {
    let mut planned = None;
    sql::each_statement(text, |statement| {
        if let Statement::CreateView(definition) = statement {
            planned = Some(view(&definition, stream, tables)?);
        }
        Ok(())
    })?;
    planned.ok_or_else(|| SqlError::new("expected CREATE VIEW"))
}

/// The bucket and the retention, in seconds, and how it is downsampled.
fn options(options: &[Setting]) -> Result<(i64, Option<i64>, Vec<Downsample>), SqlError> {
    let (mut bucket, mut retention) = (DEFAULT_BUCKET_SECONDS, None);
    for Setting { name, value } in options {
        let seconds = || match sql::parse_duration(value) {
            Ok(length) if length.subsec_nanos() == 0 && !length.is_zero() => {
                Ok(length.as_secs() as i64)
            }
            Ok(_) => {
                Err(name.error(format!("{} counts whole seconds; write '1s' or more", name.text)))
            }
            Err(cause) => Err(name.error(format!("{}: {cause}", name.text))),
        };
        match name.text.as_str() {
            "bucket" if DAY_SECONDS % seconds()? != 0 => {
                return Err(name.error(format!(
                    "a bucket must divide a day, and '{value}' does not; use one like '5m', '1h' or '1d', \
                     and query with a longer step"
                )));
            }
            "bucket" => bucket = seconds()?,
            "retention" if value == "forever" => {}
            "retention" => retention = Some(seconds()?),
            "downsample" | "export" => {}
            _ => {
                return Err(
                    name.unknown("view option", ["bucket", "retention", "downsample", "export"])
                );
            }
        }
    }
    let downsample = options.iter().find(|it| it.name.text == "downsample").map(|it| {
        Downsample::parse_all(&it.value, bucket)
            .map_err(|cause| it.name.error(format!("downsample: {cause}")))
    });
    Ok((bucket, retention, downsample.transpose()?.unwrap_or_default()))
}

fn check_names(mut names: Vec<&Name>) -> Result<(), SqlError> {
    names.sort_by_key(|name| name.at);
    if let Some(name) = names.iter().find(|name| name.text == "time") {
        return Err(name.error(
            "a key or measure cannot be called \"time\", which is each row's step; \
             leave it out, as views are grouped by time already, or rename it with AS",
        ));
    }
    Name::all_different(names, "name", "rename one with AS")
}

type Keys = Vec<(Name, Expr)>;

/// The keys, and the items that are not keys.
fn keys<'a>(
    select: &'a Select,
    mut events: JoinScope<'_>,
) -> Result<(Keys, Vec<&'a Item>), SqlError> {
    let items = &select.items;
    // An item that does not bind over events is a measure, or gets its error when tried as one.
    let mut ungrouped: Vec<_> =
        items.iter().map(|item| Some((item, key(&item.expr, &mut events).ok()))).collect();
    let mut keys = Keys::new();
    let groups = if let GroupBy::These(groups) = &select.group_by { &groups[..] } else { &[] };
    for group in groups {
        let referred = referred_item(group, items)?;
        let expr = key(referred.map_or(group, |index| &items[index].expr), &mut events)?;
        let same = |slot: &Option<(&Item, Option<Expr>)>| {
            slot.as_ref().is_some_and(|(_, own)| own.as_ref() == Some(&expr))
        };
        let index = referred.or_else(|| ungrouped.iter().position(same));
        let name = match index.and_then(|index| ungrouped[index].take()) {
            Some((item, _)) => item.name()?,
            None if keys.iter().any(|(_, key)| *key == expr) => continue,
            None => own_name(group).filter(|_| expr.as_column().is_some()).ok_or_else(|| {
                SqlError::at(
                    start(group),
                    "this key has no name; select it too, with AS and a name",
                )
            })?,
        };
        keys.push((name, expr));
    }
    let grouped: Vec<usize> = keys.iter().filter_map(|(_, key)| key.as_column()).collect();
    let mut others = Vec::new();
    for (item, expr) in ungrouped.into_iter().flatten() {
        // An item computed only from keys is a key too, since it splits no group.
        let is_key = |expr: &Expr| {
            matches!(select.group_by, GroupBy::All) && !reads_any(expr, &others, events)
                || expr.columns().iter().all(|column| grouped.contains(column))
                || keys.iter().any(|(_, key)| key == expr)
        };
        match expr.filter(is_key) {
            Some(expr) => keys.push((item.name()?, expr)),
            None => others.push(item),
        }
    }
    if let Some((name, _)) = keys.iter().filter(|(_, key)| key.is_unnested()).nth(1) {
        return Err(name.error("a view has one unnest at most; make a second view for this"));
    }
    Ok((keys, others))
}

/// An expression over events, or `unnest` of one.
fn key(node: &ast::Expr, events: &mut JoinScope<'_>) -> Result<Expr, SqlError> {
    if let ast::Expr::Function(function) = node
        && let call = Call::new(function)?
        && call.name.text == "unnest"
    {
        let usage = || call.name.error("unnest takes one JSON array as TEXT");
        let ([list], false, None, None) =
            (&call.arguments[..], call.distinct, call.filter, call.over)
        else {
            return Err(usage());
        };
        return bind(list, events)?.unnested().map_err(|_| usage());
    }
    bind(node, events)
}

/// Whether `expr` reads a column with the name of one of `measures`, and so means that measure.
fn reads_any(expr: &Expr, measures: &[&Item], events: JoinScope<'_>) -> bool {
    let names: Vec<Name> = measures.iter().filter_map(|item| item.name().ok()).collect();
    let columns = expr.columns();
    let fields = events.0.iter().flat_map(|it| (it.first..).zip(&it.fields));
    let mut read = fields.filter(|(column, _)| columns.contains(column));
    read.any(|(_, field)| names.iter().any(|name| name.text == field.name))
}

/// The item that a position or an alias in GROUP BY stands for. An alias hides a column of its
/// name, so `lower(url) AS url ... GROUP BY url` groups by what it shows.
fn referred_item(group: &ast::Expr, items: &[Item]) -> Result<Option<usize>, SqlError> {
    match group {
        ast::Expr::Identifier(ident) => {
            let wanted = Name::from(ident).text;
            Ok(items.iter().position(|item| item.name().is_ok_and(|name| name.text == wanted)))
        }
        ast::Expr::Value(literal) => match literal.value.to_string().parse::<usize>() {
            Ok(position) if (1..=items.len()).contains(&position) => Ok(Some(position - 1)),
            _ => Err(SqlError::at(
                start(group),
                format!(
                    "cannot group by this constant; give a name, or a position from 1 to {}",
                    items.len()
                ),
            )),
        },
        _ => Ok(None),
    }
}

/// Where a measure is bound: an aggregate stands for its state's result, and a name for an earlier
/// measure.
struct Measures<'a> {
    events: JoinScope<'a>,
    states: Vec<State>,
    measures: Vec<(Name, Expr)>,
    /// Only while looking for the best error.
    allows_columns: bool,
}

impl Scope for Measures<'_> {
    fn column(&mut self, qualifier: Option<&Ident>, ident: &Ident) -> Result<Expr, SqlError> {
        let name = Name::from(ident);
        let earlier = self.measures.iter().find(|(measure, _)| measure.text == name.text);
        if let (None, Some((_, measure))) = (qualifier, earlier) {
            return Ok(measure.clone());
        }
        let mut fields = self.events.0.iter().flat_map(|it| &it.fields);
        let is_ambiguous = fields.any(|field| field.name == name.text);
        Err(match self.events.column(qualifier, ident) {
            Ok(column) if self.allows_columns => return Ok(column),
            Ok(_) => name.error(format!(
                "\"{0}\" differs from event to event; select it as a key and GROUP BY it, \
                 or put it in an aggregate such as max({0})",
                name.text
            )),
            Err(error) if qualifier.is_some() || self.measures.is_empty() || is_ambiguous => error,
            Err(_) => {
                let columns =
                    self.events.0.iter().flat_map(|it| &it.fields).map(|field| field.name.as_str());
                let measures = self.measures.iter().map(|(name, _)| name.text.as_str());
                name.unknown("column or earlier measure", columns.chain(measures))
            }
        })
    }

    fn special(&mut self, node: &ast::Expr) -> Result<Option<Expr>, SqlError> {
        let ast::Expr::Function(function) = node else { return Ok(None) };
        let call = Call::new(function)?;
        if !call.is_aggregate() || call.over.is_some() {
            return Ok(None);
        }
        let call = call.measure(&mut self.events)?;
        let (data_type, kind) = (call.aggregate.data_type(), call.time_kind());
        let index = self.states.iter().position(|state| state.call == call).unwrap_or_else(|| {
            let (aggregate, filter) = (call.aggregate.clone(), call.filter.clone());
            self.states.push(State { id: 0, aggregate, inputs: call.inputs(), filter, call });
            self.states.len() - 1
        });
        Ok(Some(Expr::column(index, data_type).with_time_kind(kind)))
    }
}

//! FROM: views, streams, tables, subqueries and joins, and the names that they put in sight.

use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rows, Stream, View};
use cougar_sql::ast::{self, JoinConstraint, JoinOperator, Spanned, TableAlias, TableFactor};
use cougar_sql::expr::{Comparison, function};
use cougar_sql::span::Span;
use cougar_sql::{Name, SqlError, condition};

use super::names::{Names, Visible};
use super::scope::Expressions;
use super::{Binder, Output, Relation, query, refuse, system, table_function, unsupported};
use crate::Type;
use crate::columns::{Columns, ViewMeasure, element_of};
use crate::operator::{EventScan, Join, TableScan, ViewScan};
use crate::plan::{Operator, Plan};

type Bound = (Plan, Names);

pub(super) fn bind(
    binder: &mut Binder<'_>,
    from: &[ast::TableWithJoins],
) -> Result<Bound, SqlError> {
    let mut bound = None;
    for table in from {
        bound = Some(match bound {
            None => joined(binder, table)?,
            // An unnest reads the tables before it, so the joins after it go on from all of those.
            Some(left) if is_unnest(&table.relation) => {
                let first =
                    join(binder, left, &table.relation, ([false; 2], &JoinConstraint::None))?;
                further_joins(binder, first, &table.joins)?
            }
            Some((left, names)) => {
                let (right, others) = beside(binder, &names, |binder| joined(binder, table))?;
                let plan = Plan::new(Operator::Join(Join::default()), [left, right]);
                (plan, both(&names, &others, &table.relation)?)
            }
        });
    }
    Ok(bound.unwrap_or_else(|| (Plan::unit(), Names::default())))
}

/// Binds what stands beside `names` and cannot read them, so that the error can say so.
fn beside<T>(binder: &mut Binder<'_>, names: &Names, bind: impl FnOnce(&mut Binder<'_>) -> T) -> T {
    binder.outer.push(names.clone());
    let bound = bind(binder);
    binder.outer.pop();
    bound
}

fn joined(binder: &mut Binder<'_>, table: &ast::TableWithJoins) -> Result<Bound, SqlError> {
    let first = factor(binder, &table.relation, None)?;
    further_joins(binder, first, &table.joins)
}

fn further_joins(
    binder: &mut Binder<'_>,
    first: Bound,
    joins: &[ast::Join],
) -> Result<Bound, SqlError> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Left, LeftOuter, Right, RightOuter};
    joins.iter().try_fold(first, |left, next| {
        let kind = match &next.join_operator {
            CrossJoin(JoinConstraint::None) => ([false; 2], &JoinConstraint::None),
            JoinOperator::Join(on) | Inner(on) => ([false; 2], on),
            Left(on) | LeftOuter(on) => ([true, false], on),
            Right(on) | RightOuter(on) => ([false, true], on),
            FullOuter(on) => ([true; 2], on),
            _ => return Err(unsupported(next, "this kind of join")),
        };
        if *kind.1 == JoinConstraint::None && !matches!(next.join_operator, CrossJoin(_)) {
            return Err(SqlError::at(
                next.span().start,
                "this JOIN needs ON or USING; or write CROSS JOIN",
            ));
        }
        join(binder, left, &next.relation, kind)
    })
}

fn join(
    binder: &mut Binder<'_>,
    (left, left_names): Bound,
    right: &TableFactor,
    (is_outer, constraint): ([bool; 2], &JoinConstraint),
) -> Result<Bound, SqlError> {
    let (inputs, right_names) = if is_unnest(right) {
        let (plan, names) = factor(binder, right, Some(((left, &left_names), is_outer[0])))?;
        (vec![plan], names)
    } else {
        let (plan, names) = beside(binder, &left_names, |binder| factor(binder, right, None))?;
        (vec![left, plan], names)
    };
    let mut names = both(&left_names, &right_names, right)?;
    let (mut conditions, mut merged, mut computed) = (Vec::new(), Vec::new(), Vec::new());
    let shared: Vec<Name> = match constraint {
        JoinConstraint::None => Vec::new(),
        JoinConstraint::On(node) => {
            conditions.push(condition(
                node,
                &mut Expressions::new(binder, names.clone(), "a join's ON"),
            )?);
            Vec::new()
        }
        JoinConstraint::Using(columns) => columns
            .iter()
            .map(|column| Ok(name_parts(column)?.1))
            .collect::<Result<_, SqlError>>()?,
        JoinConstraint::Natural => {
            let is_shared = |it: &&Visible| right_names.of(None).any(|other| other.name == it.name);
            let at = right.span().start;
            left_names
                .of(None)
                .filter(is_shared)
                .map(|it| Name { text: it.name.clone(), at })
                .collect()
        }
        JoinConstraint::UsingAlias(..) => return Err(unsupported(right, "an alias for USING")),
    };
    Name::all_different(&shared, "column", "name it once")?;
    for name in &shared {
        let find =
            |side: &Names| side.find(None, name)?.cloned().ok_or_else(|| side.unknown(None, name));
        let pair = [find(&left_names)?, find(&right_names)?];
        let [first, second] = pair.each_ref().map(|column| binder.columns.expr(column.id));
        let mismatch = |cause| name.error(cause);
        conditions
            .push(first.clone().compare(Comparison::Equal, second.clone()).map_err(mismatch)?);
        let mut column =
            Visible { table: None, ..pair[usize::from(is_outer == [false, true])].clone() };
        if is_outer == [true; 2] {
            let either = function::call("coalesce", vec![first, second]).map_err(mismatch)?;
            column.id = binder.columns.add_like(&name.text, &either);
            computed.push((column.id, either));
        }
        merged.push(column);
    }
    let hidden = |column: &Visible| {
        let is_merged = column.is_merged || shared.iter().any(|name| name.text == column.name);
        Visible { is_merged, ..column.clone() }
    };
    names = merged.into_iter().chain(names.iter().map(hidden)).collect();
    let plan = match <[Plan; 1]>::try_from(inputs) {
        Err(inputs) => {
            Plan::new(Operator::Join(Join { is_outer, keys: Vec::new(), conditions }), inputs)
        }
        Ok([unnested]) => {
            let always = |it: &cougar_sql::expr::Expr| {
                it.as_constant() == Some(&cougar_sql::value::Value::Bool(true))
            };
            if is_outer[1] || is_outer[0] && !conditions.iter().all(always) {
                return Err(unsupported(
                    right,
                    "an outer join to unnest, other than LEFT JOIN ... ON true,",
                ));
            }
            unnested.filtered(conditions)
        }
    };
    Ok((if computed.is_empty() { plan } else { plan.under(Operator::Project(computed)) }, names))
}

fn both(left: &Names, right: &Names, at: &TableFactor) -> Result<Names, SqlError> {
    let mut tables = Vec::from_iter(right.iter().filter_map(|column| column.table.as_ref()));
    tables.dedup();
    if let Some(table) =
        tables.into_iter().find(|it| left.iter().any(|own| own.table.as_ref() == Some(it)))
    {
        return Err(SqlError::at(
            at.span().start,
            format!("\"{table}\" is in FROM twice; give one an alias"),
        ));
    }
    Ok(left.iter().chain(right.iter()).cloned().collect())
}

fn is_unnest(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
            name_parts(name).is_ok_and(|(_, name)| name.text == "unnest")
        }
        _ => false,
    }
}

/// An unnest is given the tables `before` it, and whether their rows with no elements are kept.
fn factor(
    binder: &mut Binder<'_>,
    factor: &TableFactor,
    before: Option<((Plan, &Names), bool)>,
) -> Result<Bound, SqlError> {
    binder.count_relation()?;
    let (name, alias, arguments, has_places) = match factor {
        TableFactor::Table {
            name,
            alias,
            args,
            with_ordinality,
            sample,
            version,
            with_hints,
            ..
        } => {
            refuse(
                factor,
                [
                    (sample.is_some(), "TABLESAMPLE"),
                    (version.is_some() || !with_hints.is_empty(), "a hint"),
                ],
            )?;
            (name, alias, args.as_ref().map(|it| &it.args), *with_ordinality)
        }
        TableFactor::Function { name, alias, args, with_ordinality, .. } => {
            (name, alias, Some(args), *with_ordinality)
        }
        TableFactor::Derived { subquery, alias, sample: None, .. } => {
            let Relation { plan, outputs } = query::bind(binder, subquery)?;
            return Ok((plan, named(&outputs, alias.as_ref(), false)?));
        }
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            return joined(binder, table_with_joins);
        }
        TableFactor::MatchRecognize { .. } => {
            return Err(SqlError::at(factor.span().start, "MATCH_RECOGNIZE works only in a rule"));
        }
        _ => return Err(unsupported(factor, "this kind of table")),
    };
    let (schema, name) = name_parts(name)?;
    let own = ast::Ident::with_quote_and_span('"', factor.span(), &name.text);
    let alias = alias.clone().unwrap_or(TableAlias {
        explicit: false,
        name: own,
        columns: Vec::new(),
        at: None,
    });
    let column = Name::from(&alias.name).text;
    let arguments =
        arguments.map(|written| table_function::plain_arguments(&name, written)).transpose()?;
    let (relation, is_direct) = match (&*name.text, arguments) {
        (_, None) => table(binder, schema, &name)?,
        ("generate_series", Some(_)) if has_places => {
            return Err(unsupported(factor, "ORDINALITY of a series"));
        }
        ("generate_series", Some(arguments)) => {
            (table_function::series(binder, &name, &arguments, &column)?, true)
        }
        ("unnest", Some(arguments)) => {
            let nothing = Names::default();
            let (input, is_outer) = before.unwrap_or(((Plan::unit(), &nothing), false));
            (
                table_function::unnest(
                    binder,
                    input,
                    (&name, &arguments),
                    (&column, has_places, is_outer),
                )?,
                true,
            )
        }
        (_, Some(_)) => return Err(name.unknown("table function", table_function::NAMES)),
    };
    Ok((relation.plan, named(&relation.outputs, Some(&alias), is_direct)?))
}

/// A name, and the schema before it if there is one.
pub(super) fn name_parts(written: &ast::ObjectName) -> Result<(Option<Name>, Name), SqlError> {
    let mut parts = written
        .0
        .iter()
        .rev()
        .map(|part| part.as_ident().filter(|it| it.quote_style != Some('\'')));
    match parts.next().flatten() {
        Some(last) => Ok((parts.next().flatten().map(Name::from), last.into())),
        None => Err(SqlError::at(
            written.span().start,
            "a name is needed here; no file or address can be read",
        )),
    }
}

pub(super) fn named(
    outputs: &[Output],
    alias: Option<&TableAlias>,
    is_direct: bool,
) -> Result<Names, SqlError> {
    let (table, renamed) =
        (alias.map(|it| Name::from(&it.name)), alias.map_or(&[][..], |it| &it.columns));
    if let Some(extra) = renamed.get(outputs.len()) {
        return Err(Name::from(&extra.name)
            .error(format!("there are only {} columns to name", outputs.len())));
    }
    let visible = |(place, output): (usize, &Output)| Visible {
        table: table.as_ref().map(|table| table.text.clone()),
        name: renamed
            .get(place)
            .map_or_else(|| output.name.clone(), |it| Name::from(&it.name).text),
        id: output.id,
        is_merged: false,
        is_direct,
    };
    Ok(outputs.iter().enumerate().map(visible).collect())
}

/// What a name stands for, and whether that is not a WITH query.
fn table(
    binder: &mut Binder<'_>,
    schema: Option<Name>,
    name: &Name,
) -> Result<(Relation, bool), SqlError> {
    let with = Vec::from_iter(binder.with.iter().map(|it| Name::from(&it.alias.name).text));
    if let Some(place) = with.iter().rposition(|it| *it == name.text).filter(|_| schema.is_none()) {
        // It sees only those before it.
        let later = binder.with.split_off(place);
        let mut relation = query::bind(binder, &later[0].query)?;
        let names = named(&relation.outputs, Some(&later[0].alias), false)?;
        relation.outputs =
            names.iter().map(|column| Output::new(&column.name, column.id)).collect();
        binder.with.extend(later);
        return Ok((relation, false));
    }
    let is_qualified = schema.is_some();
    if let Some(schema) = schema.filter(|schema| schema.text != "public") {
        return match system::table(binder, &schema.text, name)? {
            Some(relation) => Ok((relation, false)),
            None if system::SCHEMAS.contains(&&*schema.text) => {
                Err(name.error(format!("Cougar's {} has no \"{}\"", schema.text, name.text)))
            }
            None => Err(schema.unknown("schema", ["public"].into_iter().chain(system::SCHEMAS))),
        };
    }
    let catalog = binder.catalog;
    if let Some(view) = catalog.view(&name.text) {
        return Ok((self::view(&mut binder.columns, view), true));
    } else if let Some(stream) = catalog.stream(&name.text) {
        return Ok((events(binder, stream, name)?, true));
    } else if let Some(table) = catalog.table(&name.text) {
        return Ok((lookup_table(&mut binder.columns, &catalog.rows()[&table.id]), true));
    } else if !is_qualified && let Some(relation) = system::table(binder, "pg_catalog", name)? {
        return Ok((relation, false));
    }
    Err(unknown(catalog, name, with.iter().map(String::as_str)))
}

pub(super) fn unknown<'a>(
    catalog: &'a Catalog,
    name: &Name,
    others: impl IntoIterator<Item = &'a str>,
) -> SqlError {
    let known = (catalog.views().map(|it| &*it.name))
        .chain(catalog.streams().map(|it| &*it.name))
        .chain(catalog.tables().map(|it| &*it.name));
    name.unknown("view, stream or table", known.chain(others))
}

pub(super) fn lookup_table(columns: &mut Columns, rows: &Arc<Rows>) -> Relation {
    let own = rows.table().columns.iter();
    let outputs = Vec::from_iter(
        own.map(|it| Output::new(&it.name, columns.add(&it.name, it.data_type.into()))),
    );
    let scan = TableScan { rows: rows.clone(), ids: outputs.iter().map(|it| it.id).collect() };
    Relation { plan: Plan::new(Operator::Table(scan), []), outputs }
}

pub(super) fn view(columns: &mut Columns, view: &Arc<View>) -> Relation {
    let [time, states] =
        [("time", Type::Timestamp), ("states", Type::Bigint)].map(|it| columns.add(it.0, it.1));
    columns[time].is_time = true;
    let keys =
        Vec::from_iter(view.keys.iter().map(|key| columns.add(&key.name, Type::of(&key.expr))));
    let measures = Vec::from_iter(view.measures.iter().enumerate().map(|(place, named)| {
        let (id, measure) = (
            columns.add(&named.name, Type::of(&named.expr)),
            ViewMeasure { view: view.clone(), place, states },
        );
        columns[id].relative_error = view.relative_error(named);
        columns[id].element = measure.call().and_then(element_of);
        columns[id].measure = Some(measure);
        id
    }));
    let outputs = [time]
        .iter()
        .chain(&keys)
        .chain(&measures)
        .map(|id| Output::new(&columns[*id].name, *id))
        .collect();
    let scan = ViewScan::new(view, [time, states], &keys, &measures);
    Relation { plan: Plan::new(Operator::View(scan.into()), []), outputs }
}

pub(super) fn events(
    binder: &mut Binder<'_>,
    stream: &Arc<Stream>,
    name: &Name,
) -> Result<Relation, SqlError> {
    if !binder.request.may_read_events {
        binder.is_forbidden = true;
        return Err(name.error(format!(
            "\"{}\" is a stream, and reading its events needs a token with the role events or admin",
            name.text
        )));
    }
    Ok(stream_columns(&mut binder.columns, stream))
}

/// A stream with no time column shows when each event arrived, as `time`.
pub(super) fn stream_columns(columns: &mut Columns, stream: &Arc<Stream>) -> Relation {
    let ids =
        Vec::from_iter(stream.columns.iter().map(|it| columns.add(&it.name, it.data_type.into())));
    let time = stream.time.map_or_else(|| columns.add("time", Type::Timestamp), |place| ids[place]);
    columns[time].is_time = true;
    let shows_arrival = stream.time.is_none() && stream.columns.iter().all(|it| it.name != "time");
    let present = stream.present_columns().map(|(place, _)| &ids[place]);
    let shown = shows_arrival.then_some(&time).into_iter().chain(present);
    let outputs = shown.map(|id| Output::new(&columns[*id].name, *id)).collect();
    let scan = EventScan {
        stream: stream.clone(),
        source: 0,
        ids,
        time,
        filter: None,
        range: Span::ALL,
        first: None,
    };
    Relation { plan: Plan::new(Operator::Events(scan), []), outputs }
}

//! SHOW and DESCRIBE: the catalog as rows.

use std::fmt;

use cougar_aggregator::calendar::spell;
use cougar_aggregator::catalog::Catalog;
use cougar_sql::syntax::query::LISTS;
use cougar_sql::value::Value;
use cougar_sql::{Name, SqlError};

use super::{Binder, Output, Relation, from};
use crate::Type;
use crate::columns::Columns;
use crate::operator::Values;
use crate::plan::{Operator, Plan};

/// A relation of constants.
pub(crate) fn rows<const N: usize>(
    columns: &mut Columns,
    heading: [(&str, Type); N],
    rows: impl IntoIterator<Item = [Value; N]>,
) -> Relation {
    let outputs =
        Vec::from(heading.map(|(name, of_type)| Output::new(name, columns.add(name, of_type))));
    let typed = |row: [Value; N]| {
        row.into_iter().zip(heading).map(|(it, (_, of_type))| of_type.constant(it)).collect()
    };
    let values = Values {
        ids: outputs.iter().map(|it| it.id).collect(),
        rows: rows.into_iter().map(typed).collect(),
    };
    Relation { plan: Plan::new(Operator::Values(values), []), outputs }
}

fn texts<const N: usize>(
    columns: &mut Columns,
    heading: [&str; N],
    all: impl Iterator<Item = [String; N]>,
) -> Relation {
    rows(columns, heading.map(|name| (name, Type::Text)), all.map(|row| row.map(Value::Text)))
}

pub(super) fn show(binder: &mut Binder<'_>, what: &Name) -> Result<Relation, SqlError> {
    let (catalog, columns): (&Catalog, _) = (binder.catalog, &mut binder.columns);
    Ok(match &*what.text {
        "views" => texts(
            columns,
            ["name", "stream", "bucket", "retention"],
            catalog.views().map(|view| {
                let stream = catalog.streams().find(|stream| stream.id == view.stream);
                let retention = view.retention_seconds.map_or("forever".into(), spell);
                let stream = stream.map(|stream| stream.name.clone()).unwrap_or_default();
                [view.name.clone(), stream, spell(view.bucket_seconds), retention]
            }),
        ),
        "streams" => texts(
            columns,
            ["name", "format"],
            catalog.streams().filter(|stream| catalog.rule(&stream.name).is_none()).map(|stream| {
                [
                    stream.name.clone(),
                    stream.options.get("format").map_or("json", |it| it).to_owned(),
                ]
            }),
        ),
        "rules" => texts(columns, ["name"], catalog.rules().map(|rule| [rule.name.clone()])),
        "alerts" => texts(
            columns,
            ["name", "notify"],
            catalog.alerts().map(|alert| [alert.name.clone(), alert.notify.join(", ")]),
        ),
        "tables" => rows(
            columns,
            [("name", Type::Text), ("rows", Type::Bigint)],
            catalog.tables().map(|table| {
                [Value::Text(table.name.clone()), Value::Int(catalog.row_count(table) as i128)]
            }),
        ),
        _ => return Err(what.unknown("list of", LISTS)),
    })
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Time,
    Key,
    Measure { adds_up: bool },
    PrimaryKey,
    Column,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Time => "time",
            Self::Key => "key",
            Self::Measure { adds_up: true } => "measure that adds up",
            Self::Measure { adds_up: false } => "measure",
            Self::PrimaryKey => "primary key",
            Self::Column => "column",
        })
    }
}

pub(super) struct Described {
    pub name: String,
    pub of_type: Type,
    pub kind: Kind,
    relative_error: Option<f64>,
}

/// Those that `*` gives of a view, stream or table.
pub(super) fn columns_of(catalog: &Catalog, name: &str) -> Option<Vec<Described>> {
    let (mut columns, table) = (Columns::default(), catalog.table(name));
    let (relation, other) = match (catalog.view(name), catalog.stream(name)) {
        (Some(view), _) => (from::view(&mut columns, view), Kind::Key),
        (_, Some(stream)) => (from::stream_columns(&mut columns, stream), Kind::Column),
        _ => (from::lookup_table(&mut columns, &catalog.rows()[&table?.id]), Kind::Column),
    };
    let described = relation.outputs.into_iter().enumerate().map(|(place, output)| {
        let column = &columns[output.id];
        let kind = match &column.measure {
            Some(measure) => Kind::Measure { adds_up: measure.adds_up() },
            None if column.is_time => Kind::Time,
            None if table.is_some_and(|table| table.key.contains(&place)) => Kind::PrimaryKey,
            None => other,
        };
        let (of_type, relative_error) = (column.of_type, column.relative_error);
        Described { name: output.name, of_type, kind, relative_error }
    });
    Some(described.collect())
}

pub(super) fn describe(binder: &mut Binder<'_>, name: &Name) -> Result<Relation, SqlError> {
    let unknown = || from::unknown(binder.catalog, name, []);
    let described =
        columns_of(binder.catalog, &name.text).ok_or_else(unknown)?.into_iter().map(|it| {
            let [name, of_type, kind] =
                [it.name, it.of_type.to_string(), it.kind.to_string()].map(Value::Text);
            [name, of_type, kind, it.relative_error.map_or(Value::Null, Value::Float)]
        });
    let heading = [
        ("column", Type::Text),
        ("type", Type::Text),
        ("kind", Type::Text),
        ("relative_error", Type::Double),
    ];
    Ok(rows(&mut binder.columns, heading, described))
}

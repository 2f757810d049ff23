//! SHOW and DESCRIBE: the catalog as rows.

use cougar_aggregator::calendar::spell;
use cougar_aggregator::catalog::Catalog;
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
        _ => return Err(what.unknown("list of", ["views", "streams", "rules"])),
    })
}

pub(super) fn describe(binder: &mut Binder<'_>, name: &Name) -> Result<Relation, SqlError> {
    let catalog = binder.catalog;
    let (relation, other) = match (catalog.view(&name.text), catalog.stream(&name.text)) {
        (Some(view), _) => (from::view(binder, view), "key"),
        (_, Some(stream)) => (from::stream_columns(binder, stream), "column"),
        _ => {
            let known =
                catalog.views().map(|it| &*it.name).chain(catalog.streams().map(|it| &*it.name));
            return Err(name.unknown("view, stream or table", known));
        }
    };
    let time = match &relation.plan.operator {
        Operator::View(scan) => Some(scan.time),
        Operator::Events(scan) => Some(scan.time),
        _ => None,
    };
    let described = Vec::from_iter(relation.outputs.iter().map(|output| {
        let column = &binder.columns[output.id];
        let kind = match &column.measure {
            Some(measure) if measure.adds_up() => "measure that adds up",
            Some(_) => "measure",
            None if time == Some(output.id) => "time",
            None => other,
        };
        let [name, of_type, kind] =
            [output.name.clone(), column.of_type.to_string(), kind.into()].map(Value::Text);
        [name, of_type, kind, column.relative_error.map_or(Value::Null, Value::Float)]
    }));
    let heading = [
        ("column", Type::Text),
        ("type", Type::Text),
        ("kind", Type::Text),
        ("relative_error", Type::Double),
    ];
    Ok(rows(&mut binder.columns, heading, described))
}

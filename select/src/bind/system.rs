//! `information_schema`, and as much of `pg_catalog` as tools read.
//!
//! Four tables are made from the catalog. The rest are queries over those.

use cougar_sql::syntax::address::hide_webhook;
use cougar_sql::syntax::query::read_query;
use cougar_sql::value::Value;
use cougar_sql::{Name, SqlError};

use super::listing::{self, Kind, rows};
use super::{Binder, Relation};
use crate::Type::{self, Bigint, Boolean, Text};
use crate::settings::SETTINGS;

/// PostgreSQL keeps the ids below this for its own objects.
const FIRST_OID: u64 = 16_384;

const QUERIES: [(&str, &str); 15] = [
    (
        "information_schema.schemata",
        "SELECT current_database() AS catalog_name, nspname AS schema_name FROM pg_catalog.pg_namespace",
    ),
    (
        "information_schema.tables",
        "SELECT current_database() AS table_catalog, 'public' AS table_schema, name AS table_name,
                CASE kind WHEN 'view' THEN 'VIEW' ELSE 'BASE TABLE' END AS table_type
         FROM pg_catalog.cougar_relations",
    ),
    (
        "information_schema.columns",
        "SELECT current_database() AS table_catalog, 'public' AS table_schema, r.name AS table_name,
                c.name AS column_name, place AS ordinal_position, NULL AS column_default,
                CASE WHEN is_required THEN 'NO' ELSE 'YES' END AS is_nullable,
                t.name AS data_type, short_name AS udt_name, NULL::bigint AS character_maximum_length
         FROM pg_catalog.cougar_columns c JOIN pg_catalog.cougar_relations r ON r.oid = c.relation
         JOIN pg_catalog.cougar_types t ON t.oid = c.type",
    ),
    (
        "pg_catalog.pg_namespace",
        "SELECT *, 10 AS nspowner
         FROM (VALUES (2200, 'public'), (11, 'pg_catalog'), (12, 'information_schema')) n (oid, nspname)",
    ),
    (
        "pg_catalog.pg_class",
        "SELECT oid, name AS relname, 2200 AS relnamespace, 10 AS relowner,
                CASE kind WHEN 'view' THEN 'v' ELSE 'r' END AS relkind, 'p' AS relpersistence,
                'd' AS relreplident, 0 AS relam, 0 AS relchecks, 0 AS reltablespace, 0 AS reloftype,
                0 AS reltoastrelid, false AS relhasindex, false AS relhasrules, false AS relhastriggers,
                false AS relrowsecurity, false AS relforcerowsecurity, false AS relispartition
         FROM pg_catalog.cougar_relations",
    ),
    (
        "pg_catalog.pg_attribute",
        "SELECT relation AS attrelid, name AS attname, type AS atttypid, place AS attnum,
                is_required AS attnotnull, -1 AS atttypmod, -1 AS attlen, -1 AS attstattarget,
                false AS attisdropped, false AS atthasdef, '' AS attidentity, '' AS attgenerated,
                'p' AS attstorage, '' AS attcompression, kind AS attdescription
         FROM pg_catalog.cougar_columns",
    ),
    (
        "pg_catalog.pg_type",
        "SELECT oid, short_name AS typname, 11 AS typnamespace, 'b' AS typtype, 0 AS typarray, 0 AS typelem,
                ',' AS typdelim, false AS typnotnull, -1 AS typtypmod, 0 AS typbasetype
         FROM pg_catalog.cougar_types",
    ),
    (
        "pg_catalog.pg_database",
        "SELECT 1 AS oid, current_database() AS datname, 10 AS datdba, 6 AS encoding, 'C' AS datcollate,
                'C' AS datctype, NULL AS daticulocale, 'c' AS datlocprovider, NULL AS datacl,
                true AS datallowconn, false AS datistemplate",
    ),
    (
        "pg_catalog.pg_tables",
        "SELECT 'public' AS schemaname, name AS tablename FROM pg_catalog.cougar_relations WHERE kind <> 'view'",
    ),
    (
        "pg_catalog.pg_views",
        "SELECT 'public' AS schemaname, name AS viewname, definition
         FROM pg_catalog.cougar_relations WHERE kind = 'view'",
    ),
    ("pg_catalog.pg_matviews", "SELECT '' AS schemaname, '' AS matviewname WHERE false"),
    ("pg_catalog.pg_am", "SELECT 0 AS oid, '' AS amname WHERE false"),
    ("pg_catalog.pg_attrdef", "SELECT 0 AS adrelid, 0 AS adnum, '' AS adbin WHERE false"),
    (
        "pg_catalog.pg_description",
        "SELECT 0 AS objoid, 0 AS classoid, 0 AS objsubid, '' AS description WHERE false",
    ),
    ("pg_catalog.pg_extension", "SELECT '' AS extname, '' AS extversion WHERE false"),
];

pub(super) const SCHEMAS: [&str; 2] = ["pg_catalog", "information_schema"];

/// `None` if the schema has no such table.
pub(super) fn table(
    binder: &mut Binder<'_>,
    schema: &str,
    name: &Name,
) -> Result<Option<Relation>, SqlError> {
    let text = |text: &str| Value::Text(text.into());
    let whole_name = format!("{schema}.{}", name.text);
    Ok(Some(match &*whole_name {
        "pg_catalog.cougar_relations" => relations(binder),
        "pg_catalog.cougar_columns" => columns(binder),
        "pg_catalog.cougar_types" => rows(
            &mut binder.columns,
            [("oid", Bigint), ("name", Text), ("short_name", Text)],
            Type::ALL.map(Type::in_postgres).map(|it| [oid(it.0.into()), text(it.1), text(it.2)]),
        ),
        "pg_catalog.pg_settings" => rows(
            &mut binder.columns,
            [("name", Text), ("setting", Text)],
            SETTINGS.map(|(name, value)| [text(name), text(value)]),
        ),
        _ => match QUERIES.iter().find(|(known, _)| *known == whole_name) {
            Some((_, query)) => read_query(query, |reading| binder.statement(&reading))?,
            None => return Ok(None),
        },
    }))
}

fn oid(number: u64) -> Value {
    Value::Int(number.into())
}

/// What the caller may read: each one's id, name, kind and definition.
fn readable<'a>(binder: &Binder<'a>) -> Vec<(u64, &'a str, &'static str, &'a str)> {
    let catalog = binder.catalog;
    let views = catalog.views().map(|it| (it.id, &*it.name, "view", &*it.sql));
    let tables = catalog.tables().map(|it| (it.id, &*it.name, "table", &*it.sql));
    let streams = catalog.streams().filter(|_| binder.request.may_read_events);
    views.chain(tables).chain(streams.map(|it| (it.id, &*it.name, "stream", &*it.sql))).collect()
}

fn relations(binder: &mut Binder<'_>) -> Relation {
    let is_tenant = binder.request.tenant.is_some();
    let all = readable(binder).into_iter().map(|(id, name, kind, sql)| {
        // A definition names streams, tables and other tenants' values.
        let sql = if is_tenant { String::new() } else { hide_webhook(sql) };
        let [name, kind, sql] = [name, kind, &sql].map(|text| Value::Text(text.into()));
        [oid(FIRST_OID + id), name, kind, sql]
    });
    let heading = [("oid", Bigint), ("name", Text), ("kind", Text), ("definition", Text)];
    rows(&mut binder.columns, heading, all)
}

fn columns(binder: &mut Binder<'_>) -> Relation {
    let mut all = Vec::new();
    for (id, name, ..) in readable(binder) {
        for (place, column) in
            (1..).zip(listing::columns_of(binder.catalog, name).unwrap_or_default())
        {
            all.push([
                oid(FIRST_OID + id),
                Value::Int(place),
                Value::Text(column.name),
                oid(column.of_type.in_postgres().0.into()),
                Value::Text(column.kind.to_string()),
                Value::Bool(matches!(column.kind, Kind::Time | Kind::PrimaryKey)),
            ]);
        }
    }
    let heading = [
        ("relation", Bigint),
        ("place", Bigint),
        ("name", Text),
        ("type", Bigint),
        ("kind", Text),
        ("is_required", Boolean),
    ];
    rows(&mut binder.columns, heading, all)
}

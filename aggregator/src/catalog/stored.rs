//! A catalog as it is stored: SQL and ids. Views and rules are planned again when it is loaded, so the form
//! of a plan is free to change.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_rules::plan::Inputs;
use cougar_sql::Name;
use cougar_sql::value::DataType;
use serde::{Deserialize, Serialize};

use super::table::TableEntry;
use super::{
    Catalog, Rule, RuleEntry, Stream, StreamColumn, StreamEntry, Table, ViewEntry, view_plan,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    version: u64,
    last_id: u64,
    streams: Vec<StoredStream>,
    views: Vec<StoredView>,
    #[serde(default)]
    rules: Vec<StoredRule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tables: Vec<StoredTable>,
    /// Only if later versions have changed rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    definitions_version: Option<u64>,
}

/// Whoever stores the catalog keeps the runs beside it.
#[derive(Serialize, Deserialize)]
struct StoredTable {
    id: u64,
    sql: String,
    version: u64,
    rows: usize,
    runs: Vec<String>,
}

/// With its columns as its format completed them, which a later release might do differently.
#[derive(Serialize, Deserialize)]
struct StoredStream {
    id: u64,
    name: String,
    sql: String,
    columns: Vec<StoredColumn>,
    first_columns: usize,
    time: Option<usize>,
    options: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    data_type: String,
    from: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredView {
    id: u64,
    stream: u64,
    sql: String,
    /// In the order that the calls first appear in `sql`.
    state_ids: Vec<u64>,
    /// If it joins: how many columns its stream had. One added since must not make a name ambiguous.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    width: Option<usize>,
    earlier: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredRule {
    id: u64,
    revision: u64,
    home: u64,
    sql: String,
    /// How many columns each input had, by id. One added since must not change what `*` means.
    widths: Vec<(u64, usize)>,
    earlier: Vec<String>,
}

impl From<Catalog> for Stored {
    fn from(catalog: Catalog) -> Self {
        let column = |StreamColumn { name, data_type, from }| StoredColumn {
            name,
            data_type: data_type.to_string(),
            from,
        };
        let stream = |StreamEntry { stream, first_columns }| {
            let Stream { id, name, sql, columns, time, options } = Arc::unwrap_or_clone(stream);
            let columns = columns.into_iter().map(column).collect();
            StoredStream { id, name, sql, columns, first_columns, time, options }
        };
        let view = |ViewEntry { view, earlier }| StoredView {
            id: view.id,
            stream: view.stream,
            sql: view.sql.clone(),
            state_ids: view.states.iter().map(|state| state.id).collect(),
            width: view.stream_width,
            earlier,
        };
        let rule = |RuleEntry { rule, earlier }| StoredRule {
            id: rule.id,
            revision: rule.revision,
            home: rule.home,
            sql: rule.sql.clone(),
            widths: rule
                .plan
                .inputs
                .iter()
                .map(|input| (input.stream, input.stream_width()))
                .collect(),
            earlier,
        };
        let table = |TableEntry { table, version, len, runs }| StoredTable {
            id: table.id,
            sql: table.sql.clone(),
            version,
            rows: len,
            runs,
        };
        Self {
            version: catalog.version,
            definitions_version: Some(catalog.definitions_version)
                .filter(|it| *it < catalog.version),
            tables: catalog.tables.into_values().map(table).collect(),
            last_id: catalog.last_id,
            streams: catalog.streams.into_values().map(stream).collect(),
            views: catalog.views.into_values().map(view).collect(),
            rules: catalog.rules.into_values().map(rule).collect(),
        }
    }
}

impl TryFrom<Stored> for Catalog {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let mut catalog =
            Self { version: stored.version, last_id: stored.last_id, ..Self::default() };
        catalog.definitions_version = stored.definitions_version.unwrap_or(stored.version);
        for StoredTable { id, sql, version, rows, runs } in stored.tables {
            let table = Table::from_sql(&sql).map_err(|cause| {
                format!("a stored table cannot be loaded; run the release that wrote it: {cause}")
            })?;
            let entry =
                TableEntry { table: Arc::new(Table { id, ..table }), version, len: rows, runs };
            catalog.tables.insert(entry.table.name.clone(), entry);
        }
        for StoredStream { id, name, sql, columns, first_columns, time, options } in stored.streams
        {
            let columns = columns.into_iter().map(load_column).collect::<Result<_, _>>()?;
            let stream = Arc::new(Stream { id, name: name.clone(), sql, columns, time, options });
            catalog.streams.insert(name, StreamEntry { stream, first_columns });
        }
        for stored in stored.views {
            let sql = stored.sql.clone();
            let entry = load_view(stored, &catalog).map_err(|cause| {
                format!("a stored view cannot be loaded; run the release that wrote it, with the same --geoip files: {cause}\n{sql:.200}")
            })?;
            catalog.views.insert(entry.view.name.clone(), entry);
        }
        for stored in stored.rules {
            let entry = load_rule(stored, &catalog)?;
            catalog.rules.insert(entry.rule.name.clone(), entry);
        }
        Ok(catalog)
    }
}

fn load_column(
    StoredColumn { name, data_type, from }: StoredColumn,
) -> Result<StreamColumn, String> {
    use DataType::{Bool, Float, Int, Text, Time};
    match [Bool, Int, Float, Text, Time].into_iter().find(|known| known.to_string() == data_type) {
        Some(data_type) => Ok(StreamColumn { name, data_type, from }),
        None => Err(format!(
            "the stored column {name} has the unknown type {data_type}; run the release that wrote it"
        )),
    }
}

fn load_view(stored: StoredView, catalog: &Catalog) -> Result<ViewEntry, String> {
    let stream = catalog
        .streams()
        .find(|stream| stream.id == stored.stream)
        .ok_or("its stream is missing")?;
    let mut stream = Stream::clone(stream);
    stream.columns.truncate(stored.width.unwrap_or(usize::MAX));
    let tables = |name: &Name| {
        catalog.table(&name.text).cloned().ok_or_else(|| name.error("its table is missing"))
    };
    let mut view =
        view_plan::from_sql(&stored.sql, &stream, &tables).map_err(|error| error.to_string())?;
    if view.states.len() != stored.state_ids.len() {
        return Err("its measures are not the ones that were stored".into());
    }
    view.id = stored.id;
    view.states.iter_mut().zip(stored.state_ids).for_each(|(state, id)| state.id = id);
    Ok(ViewEntry { view: Arc::new(view), earlier: stored.earlier })
}

fn load_rule(stored: StoredRule, catalog: &Catalog) -> Result<RuleEntry, String> {
    let StoredRule { id, revision, home, sql, widths, earlier } = stored;
    let as_it_was = |name: &Name| {
        let stream =
            catalog.stream(&name.text).ok_or_else(|| name.error("its stream is missing"))?;
        let mut stream = Stream::clone(stream);
        if let Some((_, width)) = widths.iter().find(|(id, _)| *id == stream.id) {
            stream.columns.truncate(*width);
        }
        Ok(stream)
    };
    let rule = Rule::from_sql(
        &sql,
        Inputs { streams: &as_it_was, tables: &|name| catalog.table(name).cloned() },
    )
    .map_err(|cause| {
        format!(
            "a stored rule cannot be loaded; run the release that wrote it: {cause}\n{sql:.200}"
        )
    })?;
    Ok(RuleEntry { rule: Arc::new(Rule { id, revision, home, ..rule }), earlier })
}

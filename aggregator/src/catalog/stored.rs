//! A catalog as it is stored: SQL and ids. Views and rules are planned again when it is loaded, so the form
//! of a plan is free to change.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_sql::stream::Origin;
use cougar_sql::syntax::address::hide_webhook;
use cougar_sql::value::DataType;
use serde::{Deserialize, Serialize};

use super::alert::{ByName, Defined, Definition};
use super::readers::input_widths;
use super::table::TableEntry;
use super::{
    Catalog, Lineage, Repair, Rule, RuleEntry, Stream, StreamColumn, StreamEntry, Table, ViewEntry,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    repairs: Vec<Arc<Repair>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    alerts: Vec<StoredDefinition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    receivers: Vec<StoredDefinition>,
}

#[derive(Serialize, Deserialize)]
struct StoredDefinition {
    id: u64,
    sql: String,
    earlier: Vec<String>,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_options: Vec<BTreeMap<String, String>>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    data_type: String,
    from: Option<Origin>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lineage: Option<Lineage>,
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
        let stream = |StreamEntry { stream, first_columns, earlier_columns, earlier_options }| {
            let Stream { id, name, sql, columns, time, options } = Arc::unwrap_or_clone(stream);
            let [columns, earlier_columns] =
                [columns, earlier_columns].map(|all| all.into_iter().map(column).collect());
            StoredStream {
                id,
                name,
                sql,
                columns,
                first_columns,
                time,
                options,
                earlier_columns,
                earlier_options,
            }
        };
        let view = |ViewEntry { view, earlier }| StoredView {
            id: view.id,
            stream: view.stream,
            sql: view.sql.clone(),
            state_ids: view.states.iter().map(|state| state.id).collect(),
            width: view.stream_width,
            lineage: Some(view.lineage.clone()).filter(|it| *it != Lineage::default()),
            earlier,
        };
        let rule = |RuleEntry { rule, earlier }| StoredRule {
            id: rule.id,
            revision: rule.revision,
            home: rule.home,
            sql: rule.sql.clone(),
            widths: input_widths(&rule),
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
            repairs: catalog.repairs,
            alerts: store_all(&catalog.alerts),
            receivers: store_all(&catalog.receivers),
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
        catalog.repairs = stored.repairs;
        (catalog.alerts, catalog.receivers) =
            (load_all(stored.alerts)?, load_all(stored.receivers)?);
        for StoredTable { id, sql, version, rows, runs } in stored.tables {
            let table = Table::from_sql(&sql).map_err(|cause| {
                format!("a stored table cannot be loaded; run the release that wrote it: {cause}")
            })?;
            let entry =
                TableEntry { table: Arc::new(Table { id, ..table }), version, len: rows, runs };
            catalog.tables.insert(entry.table.name.clone(), entry);
        }
        for stored in stored.streams {
            let StoredStream {
                id, name, sql, first_columns, time, options, earlier_options, ..
            } = stored;
            let load = |all: Vec<_>| all.into_iter().map(load_column).collect::<Result<_, _>>();
            let (columns, earlier_columns) = (load(stored.columns)?, load(stored.earlier_columns)?);
            let stream = Arc::new(Stream { id, name: name.clone(), sql, columns, time, options });
            catalog.streams.insert(
                name,
                StreamEntry { stream, first_columns, earlier_columns, earlier_options },
            );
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

fn store_all<T>(all: &ByName<T>) -> Vec<StoredDefinition> {
    let store = |it: &Defined<T>| StoredDefinition {
        id: it.id,
        sql: it.sql.clone(),
        earlier: it.earlier.clone(),
    };
    all.values().map(|it| store(it)).collect()
}

fn load_all<T: Definition>(all: Vec<StoredDefinition>) -> Result<ByName<T>, String> {
    let loaded = all.into_iter().map(|StoredDefinition { id, sql, earlier }| {
        let (name, definition) = T::from_sql(&sql).map_err(|cause| {
            let (kind, cause) = (T::KIND, cause.message());
            format!("a stored {kind} cannot be loaded; run the release that wrote it: {cause}")
        })?;
        Ok((name.clone(), Arc::new(Defined { id, name, sql, definition, earlier })))
    });
    loaded.collect()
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
    let mut view = catalog
        .replan_view(&stored.sql, stored.stream, stored.width)
        .map_err(|it| it.to_string())?;
    if view.states.len() != stored.state_ids.len() {
        return Err("its measures are not the ones that were stored".into());
    }
    view.id = stored.id;
    view.states.iter_mut().zip(stored.state_ids).for_each(|(state, id)| state.id = id);
    view.inherit(stored.lineage.unwrap_or_default());
    Ok(ViewEntry { view: Arc::new(view), earlier: stored.earlier })
}

fn load_rule(stored: StoredRule, catalog: &Catalog) -> Result<RuleEntry, String> {
    let StoredRule { id, revision, home, sql, widths, earlier } = stored;
    let rule = catalog.replan_rule(&sql, &widths).map_err(|cause| {
        let (cause, sql) = (cause.message(), hide_webhook(&sql));
        format!(
            "a stored rule cannot be loaded; run the release that wrote it: {cause}\n{sql:.200}"
        )
    })?;
    Ok(RuleEntry { rule: Arc::new(Rule { id, revision, home, ..rule }), earlier })
}

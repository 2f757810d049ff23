//! One run of an alert's SELECT, and its rows as instances.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_aggregator::catalog::{Alert, Catalog, Defined};
use cougar_aggregator::scan::Cancellation;
use cougar_ingest::alerts::{AlertState, Instance};
use cougar_select::{Query, Request, Row, Selection, Source, Type};
use cougar_sql::value::Value;

use super::catch_up::Awaited;
use super::transitions::Rows;
use crate::Service;
use crate::coordinator::{self, Host};
use crate::partition::alerts::Active;

/// For one alert.
const MAX_INSTANCES: usize = 1_000;

pub struct Job {
    pub alert: Arc<Defined<Alert>>,
    pub active: Arc<Active>,
    pub awaited: Arc<Awaited>,
    pub cancellation: Cancellation,
}

pub enum Outcome {
    Rows {
        rows: Rows,
        left_out: usize,
        warnings: Vec<String>,
    },
    /// These change no instance. Each has its cause.
    Failed(String),
    LacksPartitions(String),
}

impl Job {
    pub fn run(&self, host: &impl Host) -> Outcome {
        let (request, now) = (Request::new(&self.alert.query), coordinator::now(host));
        let selection = coordinator::with_catalog(host, |catalog| {
            let query = Query::plan(catalog, &request, now).map_err(|error| error.to_string())?;
            self.check_sources(&query, catalog)?;
            let selection =
                coordinator::run_select(host, &query, &request, now, &self.cancellation)
                    .map_err(|it| it.message)?;
            if !selection.warnings.is_empty() && !selection.lacks_partitions {
                check_passing_gaps(host, &selection, &upstream(&query, catalog))?;
            }
            Ok(selection)
        });
        match selection {
            Err(_) if self.cancellation.check().is_err() => {
                Outcome::Failed("its SELECT did not finish in time; shorten its range".into())
            }
            Err(cause) => Outcome::Failed(cause),
            Ok(selection) if selection.lacks_partitions => {
                Outcome::LacksPartitions(selection.warnings.join("; "))
            }
            Ok(selection) => self.rows(selection),
        }
    }

    fn check_sources(&self, query: &Query, catalog: &Catalog) -> Result<(), String> {
        if self.awaited.is_empty() {
            return Ok(());
        }
        let awaited = upstream(query, catalog).into_iter().find_map(|id| self.awaited.get(&id));
        awaited.map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Past the limit, the instances that there are stay, so that none of them resolves for want of room.
    fn rows(&self, selection: Selection) -> Outcome {
        let (mut rows, mut new, mut left_out) = (Rows::new(), Rows::new(), 0);
        for row in selection.rows() {
            let instance = self.instance(&selection, row);
            let kept =
                if self.active.find(&instance.labels).is_ok() { &mut rows } else { &mut new };
            if kept.contains_key(&instance.labels) {
                return Outcome::Failed(format!(
                    "two rows are both named {:.200}; a row is named by its TEXT columns, so cast any \
                     other that tells them apart, as in status::text",
                    serde_json::json!(instance.labels).to_string()
                ));
            } else if kept.len() < MAX_INSTANCES {
                kept.insert(instance.labels.clone(), instance);
            } else {
                left_out += 1;
            }
        }
        let room = MAX_INSTANCES - rows.len();
        left_out += new.len().saturating_sub(room);
        rows.extend(new.into_iter().take(room));
        Outcome::Rows { rows, left_out, warnings: selection.warnings }
    }

    fn instance(&self, selection: &Selection, row: Row<'_>) -> Instance {
        let cells = || selection.columns.iter().map(|column| &column.name).zip(row.cells());
        let (mut labels, mut values) = (BTreeMap::new(), BTreeMap::new());
        for (name, cell) in cells() {
            if cell.of_type == Type::Text {
                labels.insert(name.clone(), (cell.value != Value::Null).then(|| cell.to_string()));
            } else {
                values.insert(name.clone(), serde_json::json!(cell));
            }
        }
        let text_of =
            |wanted: &str| cells().find(|(name, _)| *name == wanted).map(|(_, it)| it.to_string());
        let message =
            self.alert.message.as_ref().map(|it| it.fill(|name| text_of(name).unwrap_or_default()));
        Instance {
            labels,
            values,
            message,
            state: AlertState::Pending,
            since_micros: 0,
            told: [].into(),
        }
    }
}

/// By id, the streams and rules that its rows come from.
fn upstream(query: &Query, catalog: &Catalog) -> BTreeSet<u64> {
    let read = query.sources().iter().map(|source| match source {
        Source::View(scan) => scan.view.stream,
        Source::Events { stream, .. } => stream.id,
    });
    catalog.upstream(read.collect())
}

/// Fails while the rows are short for a cause that will pass or be mended, since they would give a false all-clear.
fn check_passing_gaps(
    host: &impl Host,
    selection: &Selection,
    upstream: &BTreeSet<u64>,
) -> Result<(), String> {
    if selection.is_filling {
        return Err("it waits for a view to be filled from the log".into());
    } else if !host.known_catalog().rules().any(|rule| upstream.contains(&rule.id)) {
        return Ok(());
    }
    let rules = host.rules().map_err(|error| error.message)?.into_iter();
    let mut feeding = rules.filter(|rule| upstream.contains(&rule.id));
    let trouble =
        feeding.find_map(|it| Some(format!("it waits for rule {}: {}", it.name, it.error?)));
    trouble.map_or(Ok(()), Err)
}

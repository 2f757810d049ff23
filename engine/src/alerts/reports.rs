//! What a node says of its alerts and receivers, in the shape that the HTTP API serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::alerts::AlertState;
use cougar_sql::value::Value;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::transitions::Rows;
use crate::WebhookReport;
use crate::partition::alerts::AlertMetadata;
use crate::receivers::Troubles;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AlertsReport {
    pub alerts: Vec<AlertReport>,
    pub receivers: Vec<ReceiverReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AlertReport {
    pub name: String,
    pub sql: String,
    /// Why its instances may be out of date, or some left out.
    pub error: Option<String>,
    /// Those of its latest SELECT.
    pub warnings: Vec<String>,
    pub instances: Vec<InstanceReport>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct InstanceReport {
    /// The row's TEXT columns.
    pub labels: BTreeMap<String, Option<String>>,
    /// Its other columns, as they last were.
    pub values: BTreeMap<String, serde_json::Value>,
    /// `pending` or `firing`.
    #[schema(value_type = String)]
    pub state: AlertState,
    /// When it came into that state.
    pub since: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ReceiverReport {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub url: String,
    /// Of the alerts' notices. Each rule reports on its own rows.
    #[serde(flatten)]
    pub deliveries: WebhookReport,
}

/// What is not in the log, published where it can be read without waiting for the alerts' thread.
#[derive(Default)]
pub(crate) struct AlertStatuses(Mutex<Published>);

#[derive(Clone, Default)]
pub(super) struct Published {
    /// By alert id.
    pub alerts: BTreeMap<u64, Status>,
    /// By receiver id.
    pub troubles: BTreeMap<u64, Troubles>,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// Those of its latest run that had any say.
    pub rows: Arc<Rows>,
}

impl AlertStatuses {
    pub(super) fn lock(&self) -> MutexGuard<'_, Published> {
        self.0.lock()
    }

    pub fn report(&self, catalog: &Catalog, metadata: &AlertMetadata) -> AlertsReport {
        let Published { alerts: mut statuses, mut troubles } = self.lock().clone();
        let alerts = catalog.alerts().map(|alert| {
            let Status { error, warnings, rows } = statuses.remove(&alert.id).unwrap_or_default();
            let logged = metadata.active.get(&alert.id).into_iter().flat_map(|it| &it.instances);
            let instances = logged.map(|instance| InstanceReport {
                labels: instance.labels.clone(),
                values: rows.get(&instance.labels).unwrap_or(instance).values.clone(),
                state: instance.state,
                since: Value::Time(instance.since_micros).to_string(),
            });
            let (name, sql) = (alert.name.clone(), alert.sql.clone());
            AlertReport { name, sql, error, warnings, instances: instances.collect() }
        });
        let receivers = catalog.receivers().map(|receiver| {
            let troubles = troubles.remove(&receiver.id).unwrap_or_default();
            let queue = metadata.queues.get(&receiver.id);
            let (done, end, dropped) =
                queue.map(|it| (it.done, it.end(), it.dropped)).unwrap_or_default();
            ReceiverReport {
                name: receiver.name.clone(),
                kind: receiver.kind.name().into(),
                url: receiver.url.clone(),
                deliveries: WebhookReport::new(done, end, dropped, &troubles),
            }
        });
        AlertsReport { alerts: alerts.collect(), receivers: receivers.collect() }
    }
}

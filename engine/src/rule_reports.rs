//! What a node says about its rules, and how it hands out their rows.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ColumnReport;

/// Counts are since the rule was created.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleReport {
    pub name: String,
    pub sql: String,
    /// The streams that it reads.
    pub inputs: Vec<String>,
    pub columns: Vec<ColumnReport>,
    pub state: RuleState,
    /// Why it has stopped, or what holds it up at present.
    pub error: Option<String>,
    /// Null until its first event.
    pub clock: Option<String>,
    /// Events of its inputs, whatever its WHERE.
    pub events: u64,
    /// Those of them that came too late to count.
    pub late: u64,
    pub emitted: u64,
    pub memory_bytes: u64,
    /// How much of the log it has yet to read.
    pub backlog_bytes: u64,
    pub webhook: Option<WebhookReport>,
    /// In a cluster, the node that runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleState {
    #[default]
    Running,
    /// It stays so until it is replaced.
    Stopped,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WebhookReport {
    pub delivered: u64,
    pub pending: u64,
    /// Rows that were given up because the pending ones had used all their memory.
    pub dropped: u64,
    /// Failed attempts since the node started.
    pub failures: u64,
    /// The latest failure, until a delivery works again.
    pub error: Option<String>,
}

/// Where to begin among a rule's rows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowsFrom {
    /// The first that the log still has.
    Start,
    /// Up to this many of the latest, so 0 is from now on.
    Recent(u64),
    /// Those after a row's id, or after [`RuleRows::next`].
    After(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleRows {
    pub rows: Vec<RuleRow>,
    /// Where to go on from.
    pub next: String,
    /// There may be more already.
    pub more: bool,
    /// Rows before these may have been missed, because they have left the log.
    pub gap: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleRow {
    /// No other row of any rule has it.
    pub id: String,
    /// An object with a field for each column.
    pub json: String,
}

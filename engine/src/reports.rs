//! What a node says about itself, in the shape that the HTTP API serves. Times are RFC 3339.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_sql::value::DataType;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::receivers::Troubles;

/// What statements did or, in a dry run, would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = SqlReply)]
pub struct SqlReport {
    /// What each statement did.
    pub results: Vec<String>,
    /// A sentence for each piece of history that the statements destroyed.
    #[serde(default)]
    pub losses: Vec<String>,
}

/// What a backfill is to replace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackfillRequest {
    pub stream: String,
    /// Times as a query takes them. The range ends before `to`.
    pub from: String,
    pub to: String,
    /// With none, all of the stream's.
    #[serde(default)]
    pub views: Vec<String>,
}

/// A backfill, and what it has read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BackfillReport {
    pub id: String,
    pub stream: String,
    /// The definition that it reads lines by.
    pub sql: String,
    pub from: String,
    pub to: String,
    pub views: Vec<String>,
    /// Events in the range.
    pub accepted: u64,
    /// Events outside it, which are passed over.
    pub outside: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// What its commit destroys.
    pub losses: Vec<String>,
}

/// A lookup table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TableReport {
    pub name: String,
    pub sql: String,
    pub columns: Vec<ColumnReport>,
    /// The columns of its primary key.
    pub key: Vec<String>,
    pub rows: u64,
    pub memory_bytes: u64,
    /// The views and rules that join it.
    pub readers: Vec<String>,
}

/// What loading a file did to a lookup table or, in a dry run, would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LoadReport {
    pub rows: u64,
    pub rows_before: u64,
    /// About repeated keys, and columns that no row fills.
    pub warnings: Vec<String>,
}

/// What became of a request's lines.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub accepted: u64,
    pub rejected: u64,
    /// Blank lines, headers and comments.
    pub skipped: u64,
    /// The request had been counted before, and was not counted again.
    pub duplicate: bool,
    /// The source's position, when the request named a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The first 100 rejected lines. Over HTTP with no key or source, as many as fit in 2 KiB.
    pub errors: Vec<LineError>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LineError {
    /// Counts from 1 in the request's body.
    pub line: u64,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RejectedLine {
    /// When it arrived.
    pub time: String,
    pub source: Option<String>,
    /// Counts from 1 in the request's body.
    pub line: u64,
    pub reason: String,
    /// The start of the line.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StreamReport {
    pub name: String,
    /// A stream that is dropped and made again has another id.
    pub id: u64,
    /// Changes whenever positions may have moved back, as at each start of the node.
    pub epoch: u64,
    pub sql: String,
    pub columns: Vec<ColumnReport>,
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// For each column that has any, the values that did not fit it and became NULL.
    #[serde(default)]
    pub nulled: BTreeMap<String, u64>,
    /// Likely mistakes in the definition, such as a column that no event has filled.
    #[serde(default)]
    pub hints: Vec<String>,
    pub sources: u64,
    /// How far the sources are behind their reported ends, in all: bytes, and any topic's messages.
    pub lag: u64,
    /// For a stream that reads one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<TopicReport>,
}

impl StreamReport {
    /// The part of `lag` that counts bytes.
    pub fn lag_bytes(&self) -> u64 {
        self.lag.saturating_sub(self.topic.as_ref().map_or(0, |topic| topic.lag))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TopicReport {
    pub name: String,
    /// Messages that have yet to be read.
    pub lag: u64,
    /// Why some of it cannot be read at present, or what it has lately lost.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ColumnReport {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// For a key that its view gained later: it is null for the events before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub complete_from: Option<String>,
}

impl ColumnReport {
    pub(crate) fn new(name: &str, data_type: DataType) -> Self {
        Self { name: name.into(), data_type: data_type.to_string(), complete_from: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SourceReport {
    pub id: String,
    pub offset: u64,
    /// How far the position is behind the end that the sender last reported. A topic's partition counts
    /// both in messages.
    pub lag: Option<u64>,
    pub note: Option<String>,
    pub updated: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ViewReport {
    pub name: String,
    /// It stays when the view is renamed or replaced.
    #[serde(default)]
    pub id: u64,
    pub sql: String,
    pub stream: String,
    pub bucket_seconds: i64,
    pub retention_seconds: Option<i64>,
    /// From the finest to the coarsest.
    #[serde(default)]
    pub downsampled: Vec<TierReport>,
    pub keys: Vec<ColumnReport>,
    /// The key under each of whose elements an event counts, if there is one.
    #[serde(default)]
    pub unnest_key: Option<String>,
    pub measures: Vec<MeasureReport>,
    /// Buckets before this lack events that had left the log when the view was made. Null if none do.
    pub complete_from: Option<String>,
    /// The start of the first bucket that holds an event, and the end of the last.
    pub data_from: Option<String>,
    pub data_to: Option<String>,
    /// Keys and top-k values that were cut to 8 KiB.
    pub truncated: u64,
    /// What the latest checkpoint has of it, with roll-ups.
    #[serde(default)]
    pub stored_bytes: u64,
    /// A row is a group in one bucket. It may count several times until compaction has merged its parts.
    #[serde(default)]
    pub stored_rows: u64,
    /// Its aggregates that are not yet in the store.
    #[serde(default)]
    pub memory_bytes: u64,
}

/// A view's buckets that start before a time are kept only at this width, or a coarser one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TierReport {
    pub bucket_seconds: i64,
    pub before: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MeasureReport {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    /// Null for an exact measure.
    pub relative_error: Option<f64>,
    pub complete_from: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub uptime_seconds: f64,
    /// Why ingest is refused at present, if it is.
    pub refusing: Option<String>,
    pub log: LogStatus,
    pub checkpoint: CheckpointStatus,
    pub store: StoreStatus,
    pub memory: MemoryStatus,
    /// Events that each shard has aggregated since the start, once for each view. In a cluster, there is
    /// one for each partition.
    pub shard_events: Vec<u64>,
    #[serde(default)]
    pub jobs: Vec<JobReport>,
}

/// Long work that is under way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobReport {
    /// Such as `backfill`.
    pub kind: String,
    /// The views or rules that it works on.
    pub subject: String,
    /// From 0 to 1, where that is known.
    pub progress: Option<f64>,
    /// Since it began.
    pub seconds: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogStatus {
    pub bytes: u64,
    pub limit_bytes: u64,
    /// What a restart would replay.
    pub bytes_since_checkpoint: u64,
    /// The part of the limit that this takes. In a cluster, that of the node's fullest partition.
    #[serde(default)]
    pub unsaved_ratio: f64,
    pub syncs: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckpointStatus {
    /// Time since the store last held everything that had been acknowledged.
    pub age_seconds: f64,
    /// Counts since the start.
    pub made: u64,
    pub failed: u64,
    pub compactions: u64,
    /// The cost of the latest checkpoint.
    pub last_bytes: u64,
    pub last_seconds: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoreStatus {
    pub location: String,
    /// The latest failure, until a checkpoint works again.
    pub error: Option<String>,
    pub segments: u64,
    /// All of the latest checkpoint, and the part of it that is segments.
    pub bytes: u64,
    #[serde(default)]
    pub segments_bytes: u64,
    /// What the copy of its pages takes in `--data`.
    #[serde(default)]
    pub disk_cache_bytes: u64,
    /// Counts since the start.
    pub pages_read: u64,
    pub bytes_written: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MemoryStatus {
    pub limit_bytes: u64,
    /// Aggregates that are not yet in the store.
    pub tables_bytes: u64,
    /// Segments, and the positions and idempotency keys that take their place.
    pub cache_bytes: u64,
    pub requests_bytes: u64,
    pub queries_bytes: u64,
    /// The rules' windows, and their rows on the way out.
    #[serde(default)]
    pub rules_bytes: u64,
}

impl MemoryStatus {
    /// Each use of memory, with its bytes.
    pub fn uses(&self) -> [(&'static str, u64); 5] {
        [
            ("tables", self.tables_bytes),
            ("cache", self.cache_bytes),
            ("requests", self.requests_bytes),
            ("queries", self.queries_bytes),
            ("rules", self.rules_bytes),
        ]
    }
}

/// Counts are since the rule was created.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleReport {
    pub name: String,
    /// A rule that is dropped and made again has another id.
    #[serde(default)]
    pub id: u64,
    pub sql: String,
    /// The streams that it reads.
    pub inputs: Vec<String>,
    pub columns: Vec<ColumnReport>,
    #[serde(default)]
    pub parameters: Vec<ParameterReport>,
    pub state: RuleState,
    /// Why it has stopped, or what holds it up at present.
    pub error: Option<String>,
    /// Null until its first event.
    pub clock: Option<String>,
    /// Its present definition has yet to take over from the last.
    #[serde(default)]
    pub replacing: bool,
    /// If that could not refill its state from the log, the event time from which it is whole.
    #[serde(default)]
    pub whole_from: Option<String>,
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

impl RuleReport {
    /// All that the definition alone says.
    pub fn of(catalog: &Catalog, rule: &Rule) -> Self {
        let streams = rule.streams();
        let inputs = catalog.streams().filter(|stream| streams.contains(&stream.id));
        let columns = rule
            .plan
            .columns()
            .iter()
            .map(|each| ColumnReport::new(&each.name, each.expr.data_type()));
        let parameters = rule.parameters.iter().map(|each| ParameterReport {
            name: each.name.clone(),
            data_type: each.data_type.to_string(),
            value: serde_json::json!(each.value),
        });
        Self {
            name: rule.name.clone(),
            id: rule.id,
            sql: rule.sql.clone(),
            inputs: inputs.map(|stream| stream.name.clone()).collect(),
            columns: columns.collect(),
            parameters: parameters.collect(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ParameterReport {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub value: serde_json::Value,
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
    /// Those that were given up: refused time after time, or the oldest when the rest had no more memory.
    pub dropped: u64,
    /// Failed attempts since the node started.
    pub failures: u64,
    /// The latest failure, until a delivery works again.
    pub error: Option<String>,
    /// The latest refusal that made it give one up, since the node started.
    #[serde(default)]
    pub given_up: Option<String>,
}

impl WebhookReport {
    pub(crate) fn new(done: u64, queued: u64, dropped: u64, troubles: &Troubles) -> Self {
        let Troubles { failures, error, given_up } = troubles.clone();
        Self {
            delivered: done - dropped,
            pending: queued - done,
            dropped,
            failures,
            error,
            given_up,
        }
    }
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

//! The headers and JSON envelopes that the routes and the client agree on.

use cougar_engine::{
    AlertReport, LineError, ReceiverReport, RejectedLine, RuleReport, SourceReport, Status,
    StreamReport, TableReport, ViewReport,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::LatencyReport;

pub(crate) const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
pub(crate) const SOURCE: &str = "Cougar-Source";
pub(crate) const OFFSET: &str = "Cougar-Offset";
pub(crate) const END: &str = "Cougar-End";
pub(crate) const NOTE: &str = "Cougar-Note";
pub(crate) const SIZE: &str = "Cougar-Size";
pub(crate) const DISCARD: &str = "Cougar-Discard";
pub(crate) const LABELS: &str = "Cougar-Labels";
pub(crate) const WARNING: &str = "Cougar-Warning";
pub(crate) const PROTOBUF: &str = "application/x-protobuf";
pub(crate) const LAST_EVENT_ID: &str = "Last-Event-ID";
/// Starts a comment in a subscription that says where it could be resumed from.
pub(crate) const CURSOR_COMMENT: &str = ": after ";

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ErrorReply {
    pub error: Problem,
    /// With `wrong_offset`: where to resume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// With `all_rejected`: what became of the lines.
    #[serde(flatten)]
    pub lines: Option<Box<Rejection>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Problem {
    /// For programs, such as `not_found`.
    pub code: String,
    /// The cause and the remedy.
    pub message: String,
    /// Where a statement is wrong, counting from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Rejection {
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    pub errors: Vec<LineError>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct StreamsReply {
    pub streams: Vec<StreamReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ViewsReply {
    pub views: Vec<ViewReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct TablesReply {
    pub tables: Vec<TableReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct RulesReply {
    pub rules: Vec<RuleReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SourcesReply {
    pub sources: Vec<SourceReport>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct RejectsReply {
    /// Newest first.
    pub rejects: Vec<RejectedLine>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Done {
    pub ok: bool,
}

impl Done {
    pub const OK: Self = Self { ok: true };
}

/// A node's health at a glance.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StatusReply {
    #[serde(flatten)]
    pub node: Status,
    pub streams: Vec<StreamReport>,
    #[serde(default)]
    pub rules: Vec<RuleReport>,
    #[serde(default)]
    pub views: Vec<ViewReport>,
    #[serde(default)]
    pub alerts: Vec<AlertReport>,
    #[serde(default)]
    pub receivers: Vec<ReceiverReport>,
    /// From a body's last byte to its acknowledgement, since the start.
    pub ingest_latency: LatencyReport,
    /// From a query's arrival to its answer, since the start.
    pub query_latency: LatencyReport,
    /// Only on a node of a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<cougar_engine::ClusterReport>,
}

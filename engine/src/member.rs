//! What a node does as a member of a cluster, beyond [`Service`](crate::Service).

use std::sync::Arc;

use cougar_aggregator::scan::Cancellation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;

/// Takes bytes a piece at a time.
pub type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Error>;

/// A connection to another member. The HTTP client is one, which spares the cluster knowing HTTP.
pub trait Connection: Send + Sync {
    /// The member's address in its usual form.
    fn address(&self) -> &str;

    /// What the member's [`answer`](Member::answer) gives. `call` has no line break.
    fn call(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, CallError>;
}

/// Makes a [`Connection`] of an address and the cluster's secret, or says what is wrong with them.
pub type Connect =
    Box<dyn Fn(&str, Option<&str>) -> Result<Arc<dyn Connection>, String> + Send + Sync>;

pub enum CallError {
    /// The member answered with this error.
    Failed(Error),
    /// Why no answer came. The call may have been served all the same.
    NoAnswer(String),
}

pub trait Member: Send + Sync {
    fn report(&self) -> ClusterReport;

    /// Whether a caller with this secret is another member. Takes constant time, and does not block.
    fn admits(&self, secret: &[u8]) -> bool;

    /// Serves another member's `call`, which may bring a `body`. The answer is what goes to `bulk`,
    /// which may be large, and then what is returned.
    fn answer(&self, call: &[u8], body: &[u8], bulk: Sink<'_>) -> Result<Vec<u8>, Error>;

    /// As [`answer`](Self::answer), but a query soon gives up once it is cancelled.
    fn answer_until(
        &self,
        call: &[u8],
        body: &[u8],
        bulk: Sink<'_>,
        _: &Cancellation,
    ) -> Result<Vec<u8>, Error> {
        self.answer(call, body, bulk)
    }

    /// Hands this node's partitions to the others, and serves them until they have been taken.
    fn leave(&self);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClusterReport {
    pub name: String,
    /// The address of the node that made this report.
    pub node: String,
    pub catalog_version: u64,
    /// What keeps that node from Kafka, ZooKeeper or a partition.
    pub problems: Vec<String>,
    /// Settings of the log's topic that could lose data, as that node found them at its start.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub nodes: Vec<MemberReport>,
    pub partitions: Vec<PartitionReport>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MemberReport {
    pub url: String,
    pub version: String,
    pub started: String,
    pub state: MemberState,
    pub partitions: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemberState {
    Serving,
    Leaving,
    Unreachable,
}

/// The figures are null unless the partition is being served.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PartitionReport {
    pub partition: u32,
    pub owner: Option<String>,
    pub state: PartitionState,
    /// Rises with each change of owner.
    pub epoch: Option<u64>,
    /// The Kafka offset up to which records have been applied.
    pub position: Option<u64>,
    pub checkpoint_position: Option<u64>,
    /// Kafka records that have yet to be applied.
    pub lag: Option<u64>,
    pub checkpoint_age_seconds: Option<f64>,
    pub catalog_version: Option<u64>,
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    Serving,
    Unreachable,
    #[default]
    Unowned,
}

impl MemberState {
    pub const ALL: [Self; 3] = [Self::Serving, Self::Leaving, Self::Unreachable];

    pub fn name(self) -> &'static str {
        ["serving", "leaving", "unreachable"][self as usize]
    }
}

impl PartitionState {
    pub const ALL: [Self; 3] = [Self::Serving, Self::Unreachable, Self::Unowned];

    pub fn name(self) -> &'static str {
        ["serving", "unreachable", "unowned"][self as usize]
    }
}

//! What the tailer needs from a node.

use cougar_ingest::format::Labels;

/// One stream of one node.
pub trait Destination {
    /// Asked every second or two, so it must be cheap.
    fn stream(&mut self) -> Result<StreamState, Failure>;

    /// The source that moved last comes last.
    fn positions(&mut self) -> Result<Vec<Position>, Failure>;

    /// Gives a result for each parcel, in order. Their sources differ, so they may be sent
    /// concurrently.
    fn send(&mut self, parcels: &[&Parcel]) -> Vec<Result<Counted, Failure>>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StreamState {
    /// The statement that defines the stream.
    pub sql: String,
    pub id: u64,
    pub epoch: u64,
    /// The stream's accepted, rejected and skipped lines together.
    pub lines: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    pub source: String,
    pub offset: u64,
    pub note: Option<String>,
}

/// A body, which counts only if its source's position is `offset`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parcel {
    pub source: String,
    pub offset: u64,
    pub body: Vec<u8>,
    /// To be kept with the new position. Printable ASCII, at most 8 KiB.
    pub note: String,
    /// Those that come from its file's path.
    pub labels: Labels,
    /// Where the source ends at present.
    pub size: u64,
    /// The body is to be passed over, as one line rejected for this reason; or as none, if it is empty.
    pub discard: Option<&'static str>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counted {
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// Some of the rejected lines: each one's number in the body, and its reason.
    pub rejects: Vec<(u64, String)>,
}

/// Sorted by what the tailer does about it. Those that stop it are the errors of its steps.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The body was a duplicate, or not at its source's position: ask for positions.
    #[error("the body is not at its source's position")]
    Misplaced,
    /// A temporary condition, in which the request may or may not have counted: wait, then list
    /// positions.
    #[error("{0}")]
    Unavailable(String),
    /// Stop, if the stream was never seen. Otherwise wait, since it may be made again.
    #[error("{0}")]
    NoStream(String),
    /// This body cannot be taken: report its file and go on with the others.
    #[error("{0}")]
    Refused(String),
    /// The token does not allow this: stop.
    #[error("{0}")]
    Denied(String),
    /// The address, the certificate or the node's version is wrong: stop.
    #[error("{0}")]
    Unusable(String),
}

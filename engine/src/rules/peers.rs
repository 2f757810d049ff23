//! What a partition's rules need of their cluster. A single node has none.

use std::collections::{BTreeMap, BTreeSet};

use cougar_ingest::record::{RecordBuilder, Shuffled};

use crate::{Error, Placement};

pub trait Peers: Send + Sync {
    fn placement(&self) -> Placement;

    /// Takes or keeps the lease on each of these rules, and gives up any other. Without them all,
    /// nothing is to run.
    fn hold_leases(&self, rules: &[u64]) -> Result<(), Error>;

    /// Copies some of the events that the rules read from every partition's log to `inbox`.
    fn shuffle(&self, inbox: &dyn Inbox) -> Result<Shuffle, Error>;

    /// Whether some partition may be unable to take events, so that its sources' silence means nothing.
    /// Does not block.
    fn has_outage(&self) -> bool {
        false
    }

    /// Before the rules change: brings in all that has been acknowledged, so that no new rule sees it.
    fn drain(&self, inbox: &dyn Inbox) -> Result<(), Error>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    CaughtUp,
    Behind,
}

/// A partition, as the shuffle's destination.
pub trait Inbox {
    /// The streams that its rules read, and how far it has each partition's log.
    fn wanted(&self) -> (BTreeSet<u64>, BTreeMap<u32, u64>);

    /// Whether its rules are too far behind to be given more.
    fn is_full(&self) -> bool;

    fn append(&self, copies: Vec<(RecordBuilder, Shuffled)>) -> Result<(), Error>;

    /// For when events have been lost on the way.
    fn stop_rules(&self, cause: &str);
}

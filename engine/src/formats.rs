//! Which versions of the stored formats a node may write.
//!
//! A cluster is upgraded a node at a time, and any node may have to read what another stored. So each lists
//! the [`StoredFormat`]s that it reads, and a format is written only while all of them list it.

use std::sync::Arc;

use cougar_aggregator::segment::Version;

/// A version of a stored format that the first release cannot read. Nodes know it by this name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoredFormat(pub &'static str);

impl StoredFormat {
    pub const SEGMENT_2: Self = Self("segment-2");
    /// Sparse columns in the log's records.
    pub const BATCH_2: Self = Self("batch-2");
    /// Sources' positions in blobs of their own.
    pub const SOURCES_2: Self = Self("sources-2");
    /// Rules that wait for sources and keep their gaps, and the records that they need for it.
    pub const RULES_2: Self = Self("rules-2");
    /// Lookup tables in a catalog, and their rows in the log and the store.
    pub const TABLES_1: Self = Self("tables-1");
    /// Repairs in a catalog and the amendments that they make; streams and views that have been altered.
    pub const REPAIRS_1: Self = Self("repairs-1");
    /// Streams with what [`version_2_feature`](cougar_ingest::format::version_2_feature) names, and bodies
    /// of messages.
    pub const STREAMS_2: Self = Self("streams-2");
    /// Alerts, receivers, exported views and [the rules that came with them](cougar_rules::Rule::has_later_forms),
    /// and their records.
    pub const ALERTS_1: Self = Self("alerts-1");
    /// A tenant in a call between nodes. An earlier release would overlook it, and answer with every row.
    pub const TENANTS_1: Self = Self("tenants-1");

    /// All that this build reads.
    pub const ALL: &[Self] = &[
        Self::SEGMENT_2,
        Self::TABLES_1,
        Self::BATCH_2,
        Self::SOURCES_2,
        Self::RULES_2,
        Self::REPAIRS_1,
        Self::STREAMS_2,
        Self::ALERTS_1,
        Self::TENANTS_1,
    ];
}

/// Knows what the other nodes read. By default there are none, so every format may be written.
#[derive(Clone)]
pub struct StoredFormats(Arc<dyn Fn(StoredFormat) -> bool + Send + Sync>);

impl StoredFormats {
    /// `all_read` must not block.
    pub fn new(all_read: impl Fn(StoredFormat) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(all_read))
    }

    /// Ask for each write: the answer changes as nodes come and go.
    pub fn may_write(&self, format: StoredFormat) -> bool {
        (self.0)(format)
    }

    pub(crate) fn segment_version(&self) -> Version {
        if self.may_write(StoredFormat::SEGMENT_2) { Version::Two } else { Version::One }
    }
}

impl Default for StoredFormats {
    fn default() -> Self {
        Self::new(|_| true)
    }
}

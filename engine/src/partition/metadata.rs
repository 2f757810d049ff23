//! All of a partition's state but its aggregates: what a checkpoint stores beside the segments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Stream};
use cougar_aggregator::export::Totals;
use cougar_aggregator::scan::Coverage;
use cougar_aggregator::segment::Amendments;
use cougar_aggregator::span::{Span, SpanSet};
use cougar_ingest::erase::LogDeletion;
use cougar_ingest::ledger::Ledger;
use serde::{Deserialize, Serialize};

use super::alerts::AlertMetadata;
use super::rules::RuleMetadata;
use super::tables::TableMetadata;
use super::time_index::TimeIndex;
use crate::{Error, ErrorKind};

/// Cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Metadata {
    /// The id of the log that the positions in here are of.
    pub log: String,
    pub catalog: Arc<Catalog>,
    /// These three have an entry for each id in the catalog.
    pub streams: BTreeMap<u64, StreamMetadata>,
    pub views: BTreeMap<u64, ViewMetadata>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<u64, TableMetadata>,
    /// The ends of records that were logged but did not count, because a copy was logged first.
    #[serde(rename = "refused")]
    pub duplicates: BTreeSet<u64>,
    #[serde(default)]
    pub rules: RuleMetadata,
    /// The wall clock when the latest request came.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_micros: Option<i64>,
    /// Those whose events the log still has, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletions: Vec<LogDeletion>,
    #[serde(default, skip_serializing_if = "AlertMetadata::is_unused")]
    pub alerts: Arc<AlertMetadata>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StreamMetadata {
    pub ledger: Ledger,
    #[serde(rename = "reach")]
    pub time_index: TimeIndex,
    /// The seconds of events that were never in the log: those of a backfill, or from before a rule.
    #[serde(default, skip_serializing_if = "SpanSet::is_empty")]
    pub missed: SpanSet,
    /// The version of the catalog that last deleted from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_deletion: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ViewMetadata {
    /// With the gaps that backfills have yet to fill, so that a release which knows of none still warns.
    pub coverage: Coverage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filling: Option<Filling>,
    /// The buckets that have had an event.
    pub span: Span,
    pub truncated: u64,
    /// Those that some segment may still lack.
    #[serde(default, skip_serializing_if = "Amendments::is_empty")]
    pub amendments: Amendments,
    /// The seconds that backfills have replaced. The log's events in them are not the view's.
    #[serde(default, skip_serializing_if = "SpanSet::is_empty")]
    pub replaced: SpanSet,
    /// The seconds in which it has kept events that a DELETE took from the log.
    #[serde(default, skip_serializing_if = "SpanSet::is_empty")]
    pub kept: SpanSet,
    /// By place, for each key that was added: it is NULL for the records up to this position.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keys_since: BTreeMap<usize, u64>,
    #[serde(default, skip_serializing_if = "Totals::is_empty")]
    pub totals: Arc<Totals>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Filling {
    /// The view's coverage without the gaps of `backfills`.
    settled: Coverage,
    pub backfills: Vec<Backfill>,
}

/// Some states of a view that have counted only the records after one position.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Backfill {
    pub until: u64,
    pub states: Vec<u64>,
    /// The whole view began there.
    pub is_new: bool,
    pub now_micros: i64,
    pub gaps: Coverage,
}

impl ViewMetadata {
    pub fn change_coverage(&mut self, change: impl Fn(&mut Coverage)) {
        change(&mut self.coverage);
        self.filling.iter_mut().for_each(|filling| change(&mut filling.settled));
    }

    pub fn backfills(&self) -> &[Backfill] {
        self.filling.as_ref().map_or(&[], |filling| &filling.backfills)
    }

    pub fn begin_backfill(&mut self, backfill: Backfill) {
        let new = || Filling { settled: self.coverage.clone(), backfills: Vec::new() };
        let filling = self.filling.get_or_insert_with(new);
        self.coverage.merge(&backfill.gaps);
        filling.backfills.push(backfill);
    }

    /// Closes its gaps, and says whether it was still wanted.
    pub fn end_backfill(&mut self, ended: &Backfill) -> bool {
        let Some(filling) = self.filling.as_mut().filter(|it| it.backfills.contains(ended)) else {
            return false;
        };
        filling.backfills.retain(|backfill| backfill != ended);
        self.coverage.clone_from(&filling.settled);
        filling.backfills.iter().for_each(|backfill| self.coverage.merge(&backfill.gaps));
        self.filling.take_if(|filling| filling.backfills.is_empty());
        true
    }
}

impl Metadata {
    /// A copy that keeps no table's old rows in memory.
    pub fn without_rows(&self) -> Arc<Self> {
        Arc::new(Self { catalog: self.catalog.clone().without_rows(), ..self.clone() })
    }

    /// Notes that the records up to `start` have left the log.
    pub fn forget_log(&mut self, start: u64) {
        self.duplicates.retain(|end| *end > start);
        self.deletions.retain(|deletion| deletion.until > start);
        self.views.values_mut().for_each(|view| view.keys_since.retain(|_, since| *since > start));
        let now_micros = self.clock_micros.unwrap_or(0);
        self.streams.values_mut().for_each(|stream| stream.time_index.forget(start, now_micros));
        self.rules.shuffled_times.values_mut().for_each(|index| index.forget(start, now_micros));
    }

    pub fn stream(&self, name: &str) -> Result<(&Arc<Stream>, &Ledger), Error> {
        let found =
            self.catalog.stream(name).map(|stream| (stream, &self.streams[&stream.id].ledger));
        found.ok_or_else(|| {
            Error::not_found("stream", name, self.catalog.streams().map(|each| each.name.as_str()))
        })
    }

    /// As [`stream`](Self::stream), for a client that would change it.
    pub fn writable_stream(&self, name: &str) -> Result<(&Arc<Stream>, &Ledger), Error> {
        if self.catalog.rule(name).is_some() {
            return Err(ErrorKind::Invalid.because(format!(
                "\"{name}\" is a rule's output, which only the rule writes; send to a stream that it reads"
            )));
        }
        self.stream(name)
    }

    /// Of the ledgers and the views' running totals.
    pub fn ledger_bytes(&self) -> usize {
        let totals = self.views.values().map(|view| view.totals.heap_bytes());
        self.streams.values().map(|stream| stream.ledger.heap_bytes()).chain(totals).sum()
    }
}

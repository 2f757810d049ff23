//! What a partition knows of its rules. It changes in log order, ahead of the rules' runner.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::record::Shuffled;
use serde::{Deserialize, Serialize};

/// A subscriber within this many records of a rule's last reads no others.
const RECORDS_LISTED: usize = 256;

/// Which of how many partitions this is, and so which rules it runs.
#[derive(Debug, Clone, Copy)]
pub struct Placement {
    pub partition: u32,
    pub partitions: u32,
}

impl Placement {
    pub(crate) const ALONE: Self = Self { partition: 0, partitions: 1 };

    /// The partition that runs `rule`.
    pub fn of(rule: &Rule, partitions: u32) -> u32 {
        (rule.home % u64::from(partitions)) as u32
    }

    pub(crate) fn rules(self, catalog: &Catalog) -> impl Iterator<Item = &Arc<Rule>> {
        catalog.rules().filter(move |rule| Self::of(rule, self.partitions) == self.partition)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleMetadata {
    /// By id, for each rule that runs here: the position just before the record that created it.
    pub since: BTreeMap<u64, u64>,
    /// By catalog version: where the rules that it replaces are warmed from, until that is saved.
    pub warming: BTreeMap<u64, u64>,
    pub saved: Option<SavedRunner>,
    /// In a cluster, how far each partition's log has been shuffled into this one's.
    #[serde(rename = "relayed")]
    pub shuffled: BTreeMap<u32, u64>,
}

/// Where the runner was at the latest checkpoint, and which blob has its state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SavedRunner {
    pub place: Place,
    pub version: u64,
    /// It had not reached the checkpoint's own position.
    #[serde(default)]
    pub is_behind: bool,
}

/// All the records up to `position` have been read, and so many batches of the next.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Place {
    pub position: u64,
    pub batches: usize,
}

impl SavedRunner {
    pub fn blob_name(&self) -> String {
        format!("rules-{}", self.version)
    }
}

impl RuleMetadata {
    /// Moves on past a shuffled range, and says whether it counts.
    pub fn follow(&mut self, shuffled: &Shuffled) -> bool {
        let position = self.shuffled.entry(shuffled.partition).or_default();
        let counts = shuffled.from.map_or(self.since.is_empty(), |from| from == *position);
        if counts {
            *position = shuffled.to;
        }
        counts
    }

    /// Notes a checkpoint of a runner that has adopted the catalog of `version`.
    pub fn note_saved(&mut self, saved: Option<SavedRunner>, version: u64) {
        self.saved = saved;
        self.warming.retain(|later, _| *later > version);
    }

    pub fn is_rule(&self, stream: u64) -> bool {
        self.since.contains_key(&stream)
    }

    /// Where a restart from this metadata would need the log from, for the rules' sake.
    pub fn needed_from(&self) -> u64 {
        let saved = self.saved.map(|saved| saved.place.position);
        self.warming.values().copied().chain(saved).min().unwrap_or(u64::MAX)
    }

    /// The checkpoint has been taken up by a new log at `position`.
    pub fn change_log(&mut self, position: u64) {
        self.since.values_mut().for_each(|since| *since = position);
        self.warming.clear();
        self.shuffled.clear();
        if let Some(saved) = &mut self.saved {
            if saved.is_behind {
                tracing::warn!(
                    "the rules were behind the checkpoint, and miss the events in between"
                );
            }
            saved.place = Place { position, batches: 0 };
        }
    }
}

/// Where one rule's latest records lie in the log.
#[derive(Clone, Default)]
pub struct RecentRecords {
    /// The end of the last record that has left the list.
    pub forgotten: u64,
    pub records: VecDeque<RuleRecord>,
}

#[derive(Clone, Copy)]
pub struct RuleRecord {
    pub after: u64,
    pub end: u64,
    pub rows: u64,
}

impl RecentRecords {
    pub fn push(&mut self, record: RuleRecord) {
        if self.records.len() == RECORDS_LISTED {
            self.forgotten = self.records.pop_front().map_or(0, |oldest| oldest.end);
        }
        self.records.push_back(record);
    }
}

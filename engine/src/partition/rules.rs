//! What a partition knows of its rules. It changes in log order, ahead of the rules' runner.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use cougar_aggregator::catalog::{Catalog, Rule};
use cougar_ingest::record::Shuffled;
use cougar_rules::Version;
use serde::{Deserialize, Serialize};

use super::time_index::TimeIndex;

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
    /// By stream, for the events that have been shuffled here.
    pub shuffled_times: BTreeMap<u64, TimeIndex>,
    /// The rules that were created in an earlier log.
    pub inherited: BTreeSet<u64>,
    /// By rule id.
    pub recent: BTreeMap<u64, Arc<RecentRecords>>,
    /// The end of the log's first `RuleNote::Outage`.
    pub version_2_from: Option<u64>,
    /// By id, for each timer that a rule here reads: the time up to which the log has its ticks.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub timers: BTreeMap<u64, i64>,
}

/// The version that the record which ends at `position` is run under.
pub fn version_at(version_2_from: Option<u64>, position: u64) -> Version {
    if version_2_from.is_some_and(|from| from <= position) { Version::Two } else { Version::One }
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
    pub fn follow(&mut self, shuffled: &Shuffled, end: u64, log_start: u64) -> bool {
        let position = self.shuffled.entry(shuffled.partition).or_default();
        let counts = shuffled.from.map_or(self.since.is_empty(), |from| from == *position);
        if counts {
            *position = shuffled.to;
            if let Some((stream, Some(latest))) = shuffled.events.map(|it| (it.stream, it.latest()))
            {
                self.shuffled_times.entry(stream).or_default().note(end, latest, None, log_start);
            }
        }
        counts
    }

    /// Moves a timer on, if it stands at `from`. Says whether it did.
    pub fn tick(&mut self, timer: u64, from: i64, to: i64) -> bool {
        self.timers.get_mut(&timer).filter(|at| **at == from).map(|at| *at = to).is_some()
    }

    /// Lists each rule's records from `position` on, unless they are listed already.
    pub fn list_from(&mut self, position: u64) {
        self.recent.retain(|rule, _| self.since.contains_key(rule));
        for rule in self.since.keys() {
            let empty =
                || Arc::new(RecentRecords { forgotten: position, records: VecDeque::new() });
            self.recent.entry(*rule).or_insert_with(empty);
        }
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
        self.recent.clear();
        self.inherited = self.since.keys().copied().collect();
        self.version_2_from = self.version_2_from.and(Some(position));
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
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecentRecords {
    /// Those that end up to here are not in the list.
    pub forgotten: u64,
    pub records: VecDeque<RuleRecord>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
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

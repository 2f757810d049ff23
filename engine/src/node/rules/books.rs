//! What the node's books say about rules. It changes in log order, ahead of the runner.

use std::collections::BTreeMap;

use cougar_aggregator::catalog::Catalog;
use cougar_ingest::record::Shuffled;
use serde::{Deserialize, Serialize};

use super::Home;
use crate::node::state::State;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::node) struct RuleBooks {
    /// By id, for each rule that runs here: the position just before the record that created it.
    pub since: BTreeMap<u64, u64>,
    /// By catalog version: where the rules that it replaces are warmed from, until that is saved.
    pub warming: BTreeMap<u64, u64>,
    pub saved: Option<SavedRunner>,
    /// In a cluster, how far each partition's log has been relayed.
    pub relayed: BTreeMap<u32, u64>,
}

/// Where the runner was at the latest checkpoint, and which blob has its state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::node) struct SavedRunner {
    pub place: Place,
    pub version: u64,
    /// It had not reached the checkpoint's own position.
    #[serde(default)]
    pub is_behind: bool,
}

/// All the records up to `position` have been read, and so many batches of the next.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::node) struct Place {
    pub position: u64,
    pub batches: usize,
}

impl State {
    /// Follows the change of definitions in the next record, which ends at `end`.
    pub(in crate::node) fn install_rules(
        &mut self,
        home: Home,
        catalog: &Catalog,
        end: u64,
        warm_from: Option<u64>,
    ) {
        let books = &mut self.books.rules;
        let since = |id| books.since.get(&id).copied().unwrap_or(self.position);
        books.since = home.rules(catalog).map(|rule| (rule.id, since(rule.id))).collect();
        books.warming.extend(warm_from.map(|from| (catalog.version(), from)));
        self.rule_records.retain(|rule| books.is_rule(rule));
        self.catalog_end = end;
    }
}

impl RuleBooks {
    /// Moves on past a relayed stretch, and says whether it counts.
    pub fn follow(&mut self, relayed: &Shuffled) -> bool {
        let position = self.relayed.entry(relayed.partition).or_default();
        let counts = relayed.from.map_or(self.since.is_empty(), |from| from == *position);
        if counts {
            *position = relayed.to;
        }
        counts
    }

    pub fn is_rule(&self, stream: u64) -> bool {
        self.since.contains_key(&stream)
    }

    /// Where a restart from these books would need the log from, for the rules' sake.
    pub fn needed_from(&self) -> u64 {
        let saved = self.saved.map(|saved| saved.place.position);
        self.warming.values().copied().chain(saved).min().unwrap_or(u64::MAX)
    }

    /// The checkpoint has been taken up by a new log at `position`.
    pub fn change_log(&mut self, position: u64) {
        self.since.values_mut().for_each(|since| *since = position);
        self.warming.clear();
        self.relayed.clear();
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

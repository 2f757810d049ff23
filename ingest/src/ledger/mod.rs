//! A stream's ledger: what became of every line, and what tells a new request from a repeat.
//!
//! This is all the logic of exactly-once delivery, and it has no I/O: the same records always give
//! the same verdicts, live or in replay.

mod keys;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use keys::RecentKeys;
use serde::{Deserialize, Serialize};

use crate::format::Reject;
use crate::record::{Claim, Events, Position};

const REJECTS_KEPT: usize = 100;

/// Cheap to clone, so that a checkpoint can take one between two requests.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    pub sources: Arc<BTreeMap<String, Position>>,
    /// Oldest first.
    pub rejects: VecDeque<Arc<KeptReject>>,
    pub keys: RecentKeys,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeptReject {
    pub arrival_micros: i64,
    pub source: Option<String>,
    pub reject: Reject,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    New,
    /// It has been counted before. A source stands at `offset`.
    Duplicate {
        offset: Option<u64>,
    },
    /// It leaves a gap, or is only partly new. The source stands at `offset`.
    Misplaced {
        offset: u64,
    },
}

impl Ledger {
    pub fn judge(&self, claim: &Claim, arrival_micros: i64) -> Verdict {
        match claim {
            Claim::Key(key) if self.keys.contains(key, arrival_micros) => {
                Verdict::Duplicate { offset: None }
            }
            Claim::None | Claim::Key(_) => Verdict::New,
            Claim::Source { id, from, to } => {
                match self.sources.get(id).map_or(0, |source| source.offset) {
                    offset if offset == *from => Verdict::New,
                    offset if to.offset <= offset => Verdict::Duplicate { offset: Some(offset) },
                    offset => Verdict::Misplaced { offset },
                }
            }
        }
    }

    /// Counts a request that was judged new.
    pub fn enter(&mut self, events: &Events) {
        self.accepted += events.accepted;
        self.rejected += events.rejected;
        self.skipped += events.skipped;
        let mut source = None;
        match &events.claim {
            Claim::None => {}
            Claim::Key(key) => self.keys.insert(key, events.arrival_micros),
            Claim::Source { id, to, .. } => {
                Arc::make_mut(&mut self.sources).insert(id.clone(), to.clone());
                source = Some(id);
            }
        }
        self.rejects.extend(events.rejects.iter().map(|reject| {
            let (source, reject) = (source.cloned(), reject.clone());
            Arc::new(KeptReject { arrival_micros: events.arrival_micros, source, reject })
        }));
        self.rejects.drain(..self.rejects.len().saturating_sub(REJECTS_KEPT));
    }

    /// Says whether there was such a source.
    pub fn forget(&mut self, source: &str) -> bool {
        Arc::make_mut(&mut self.sources).remove(source).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_counts_only_from_exactly_where_its_source_stands() {
        let claim = |from, offset| Claim::Source {
            id: "web".into(),
            from,
            to: Position { offset, ..Position::default() },
        };
        let mut ledger = Ledger::default();
        assert_eq!(ledger.judge(&claim(5, 10), 0), Verdict::Misplaced { offset: 0 });
        ledger.enter(&Events { claim: claim(0, 10), ..Events::default() });
        assert_eq!(ledger.judge(&claim(10, 20), 0), Verdict::New);
        assert_eq!(ledger.judge(&claim(4, 10), 0), Verdict::Duplicate { offset: Some(10) });
        assert_eq!(ledger.judge(&claim(9, 11), 0), Verdict::Misplaced { offset: 10 });
        assert_eq!(ledger.judge(&claim(11, 20), 0), Verdict::Misplaced { offset: 10 });
        assert!(ledger.forget("web"));
        assert_eq!(ledger.judge(&claim(0, 10), 0), Verdict::New);
    }
}

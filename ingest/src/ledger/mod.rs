//! A stream's ledger: its counts of lines, and the positions and keys that deduplicate requests.
//!
//! This is all the logic of exactly-once delivery, and it has no I/O: the same records always give the
//! same outcomes, live or in replay.

mod keys;
mod sources;
mod topic;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

#[doc(hidden)]
pub use Outcome as Verdict;
pub use keys::RecentKeys;
use serde::{Deserialize, Serialize};
pub use sources::Sources;
pub use topic::{parse_topic_source, topic_source};

use crate::format::Reject;
use crate::record::{Events, Token};

const REJECTS_KEPT: usize = 100;

/// Cheap to clone, so that a checkpoint can take one between two requests.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub accepted: u64,
    pub rejected: u64,
    pub skipped: u64,
    /// By a column's index, the values that did not fit it and became NULL.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nulled: BTreeMap<usize, u64>,
    /// The columns that have never had a value, each with the number of events since it was made.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub empty: BTreeMap<usize, u64>,
    pub sources: Sources,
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

/// Whether a request counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    New,
    /// It has been counted before. For a source, `offset` is the current position.
    Duplicate {
        offset: Option<u64>,
    },
    /// It leaves a gap after the source's position, `offset`, or overlaps it.
    Misplaced {
        offset: u64,
    },
}

impl Ledger {
    pub fn check(&self, token: &Token, arrival_micros: i64) -> Outcome {
        match token {
            Token::Key(key) if self.keys.contains(key, arrival_micros) => {
                Outcome::Duplicate { offset: None }
            }
            Token::None | Token::Key(_) => Outcome::New,
            Token::Source { id, from, to } => match self.sources.offset(id).unwrap_or(0) {
                offset if offset == *from => Outcome::New,
                offset if to.offset <= offset => Outcome::Duplicate { offset: Some(offset) },
                offset => Outcome::Misplaced { offset },
            },
        }
    }

    /// Counts a request that [`check`](Self::check) found new.
    pub fn record(&mut self, events: &Events) {
        self.accepted += events.accepted;
        self.rejected += events.rejected;
        self.skipped += events.skipped;
        for (column, count) in &events.nulled {
            *self.nulled.entry(*column).or_default() += count;
        }
        if events.accepted > 0 {
            self.empty.retain(|column, _| events.empty.binary_search(column).is_ok());
            self.empty.values_mut().for_each(|count| *count += events.accepted);
        }
        let mut source = None;
        match &events.token {
            Token::None => {}
            Token::Key(key) => self.keys.insert(key, events.arrival_micros),
            Token::Source { id, to, .. } => {
                self.sources.insert(id.clone(), to.clone());
                source = Some(id);
            }
        }
        self.rejects.extend(events.rejects.iter().map(|reject| {
            let (source, reject) = (source.cloned(), reject.clone());
            Arc::new(KeptReject { arrival_micros: events.arrival_micros, source, reject })
        }));
        self.rejects.drain(..self.rejects.len().saturating_sub(REJECTS_KEPT));
    }

    /// Removes a source's position, and says whether it had one.
    pub fn forget(&mut self, source: &str) -> bool {
        self.sources.remove(source)
    }

    pub fn heap_bytes(&self) -> usize {
        let rejects = self.rejects.iter().map(|kept| {
            let texts = [&kept.reject.reason, &kept.reject.text].into_iter().chain(&kept.source);
            size_of::<KeptReject>() + texts.map(String::len).sum::<usize>()
        });
        self.sources.heap_bytes() + self.keys.heap_bytes() + rejects.sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Position;

    #[test]
    fn a_body_counts_only_from_exactly_where_its_source_stands() {
        let token = |from, offset| Token::Source {
            id: "web".into(),
            from,
            to: Position { offset, ..Position::default() },
        };
        let mut ledger = Ledger::default();
        assert_eq!(ledger.check(&token(5, 10), 0), Outcome::Misplaced { offset: 0 });
        ledger.record(&Events { token: token(0, 10), ..Events::default() });
        assert_eq!(ledger.check(&token(10, 20), 0), Outcome::New);
        assert_eq!(ledger.check(&token(4, 10), 0), Outcome::Duplicate { offset: Some(10) });
        assert_eq!(ledger.check(&token(9, 11), 0), Outcome::Misplaced { offset: 10 });
        assert_eq!(ledger.check(&token(11, 20), 0), Outcome::Misplaced { offset: 10 });
        assert!(ledger.forget("web"));
        assert_eq!(ledger.check(&token(0, 10), 0), Outcome::New);
    }
}

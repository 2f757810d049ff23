//! Aggregates that have left the shards but are not yet in a checkpoint.

use std::sync::Arc;

use cougar_aggregator::query::Source;
use cougar_aggregator::shard::Frozen;
use cougar_checkpoint::{Checkpoints, StoredSegment};

use crate::Error;

#[derive(Clone)]
pub(super) enum Piece {
    Frozen(Arc<Frozen>),
    /// Written early by a backfill that would not fit in memory.
    Uploaded(StoredSegment),
}

impl Piece {
    pub fn source(&self, checkpoints: &Checkpoints) -> Result<Source, Error> {
        Ok(match self {
            Self::Uploaded(segment) => checkpoints.source(segment),
            Self::Frozen(frozen) => {
                let segment = frozen.seal()?;
                Source { span: segment.summary().span, segment, roll_ups: Vec::new() }
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Unsaved {
    entries: Vec<Entry>,
}

struct Entry {
    view: u64,
    piece: Piece,
    /// A checkpoint that has it is under way. It must stay as it is until that is decided.
    captured: bool,
}

impl Unsaved {
    pub fn add(&mut self, view: u64, piece: Piece) {
        self.entries.push(Entry { view, piece, captured: false });
    }

    pub fn of(&self, view: u64) -> Vec<Piece> {
        self.entries
            .iter()
            .filter(|entry| entry.view == view)
            .map(|entry| entry.piece.clone())
            .collect()
    }

    /// The pieces in memory that no checkpoint has captured.
    pub fn loose(&self, view: u64) -> Vec<Arc<Frozen>> {
        self.entries
            .iter()
            .filter(|entry| entry.view == view)
            .filter_map(Entry::loose)
            .cloned()
            .collect()
    }

    pub fn in_memory(&self) -> Vec<Arc<Frozen>> {
        self.entries.iter().filter_map(Entry::frozen).cloned().collect()
    }

    /// Puts `merged` in place of `old`, unless a checkpoint or a drop has taken any of those meanwhile.
    pub fn replace(&mut self, view: u64, old: &[Arc<Frozen>], merged: Frozen) {
        let is_old = |entry: &Entry| {
            entry.loose().is_some_and(|own| old.iter().any(|old| Arc::ptr_eq(old, own)))
        };
        if self.entries.iter().filter(|entry| is_old(entry)).count() == old.len() {
            self.entries.retain(|entry| !is_old(entry));
            self.add(view, Piece::Frozen(Arc::new(merged)));
        }
    }

    pub fn set_captured(&mut self, captured: bool) {
        self.entries.iter_mut().for_each(|entry| entry.captured = captured);
    }

    pub fn drop_captured(&mut self) {
        self.entries.retain(|entry| !entry.captured);
    }

    pub fn drop_view(&mut self, view: u64) {
        self.entries.retain(|entry| entry.view != view);
    }
}

impl Entry {
    fn frozen(&self) -> Option<&Arc<Frozen>> {
        match &self.piece {
            Piece::Frozen(frozen) => Some(frozen),
            Piece::Uploaded(_) => None,
        }
    }

    fn loose(&self) -> Option<&Arc<Frozen>> {
        self.frozen().filter(|_| !self.captured)
    }
}

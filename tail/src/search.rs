//! Which source a file continues. Pure: it says how far to read, and is given the bytes.
//!
//! A file continues the longest source whose checksum it reproduces. A file that ends before a
//! source's position, and agrees with it so far, is a copy and waits. Any other is a new source.

use std::collections::HashSet;
use std::sync::Arc;

use crate::sources::{Source, Sources};
use crate::trail::Trail;

#[derive(Default)]
pub struct Search {
    /// How far the file has been read. After `At` or `New`, that is where its next body starts.
    pub trail: Trail,
    /// The longest source that the file was seen to hold, and the trail at that point.
    matched: Option<(Arc<str>, Trail)>,
    /// No longer source is in question, so there is nothing to search until another file moves it.
    concluded: bool,
    /// Sources only grow, so one that differs from the file always will.
    refuted: HashSet<Arc<str>>,
}

pub enum Finding<'a> {
    At(&'a Source),
    New,
    /// Extend the trail, no further than this offset, and ask again.
    ReadTo(u64),
    Behind(&'a Source),
    Opaque(&'a Source),
}

impl Search {
    pub fn find<'a>(&mut self, sources: &'a Sources, head: &[u8], length: u64) -> Finding<'a> {
        if self.concluded
            && let Some(source) = self.unmoved_match(sources)
        {
            return Finding::At(source);
        }
        self.concluded = false;
        let mut open = sources.candidates(head);
        if let Some(source) = open.iter().find(|source| source.opaque) {
            return Finding::Opaque(source);
        }
        while self.weigh(&mut open) {}

        let here = self.trail.end.offset;
        let ahead = open.iter().filter(|source| source.end.offset > here);
        let matched = self.unmoved_match(sources);
        if let Some(nearest) = ahead.min_by_key(|source| source.end.offset) {
            if here < length {
                return Finding::ReadTo(nearest.end.offset.min(length));
            }
            // A whole match outweighs a ladder that has not been checked beyond it.
            if matched.is_none_or(|source| source.end.offset < self.trail.last_rung.offset) {
                return Finding::Behind(nearest);
            }
        }
        self.rewind();
        matched.map_or(Finding::New, |source| {
            self.conclude(source.id.clone(), self.trail.clone());
            Finding::At(source)
        })
    }

    /// Drops the sources that the trail refutes, and notes one that it matches. Says whether it had
    /// to go back, for a source that moved or appeared within the part already read.
    fn weigh(&mut self, open: &mut Vec<&Source>) -> bool {
        let trail = &self.trail;
        open.retain(|source| {
            let differs = !source.ladder.agrees_with(&trail.ladder)
                || (source.end.offset == trail.end.offset && source.end != trail.end);
            if differs {
                self.refuted.insert(source.id.clone());
            }
            !self.refuted.contains(&source.id)
        });
        if let Some(source) = open.iter().find(|source| source.end == trail.end) {
            self.matched = Some((source.id.clone(), trail.clone()));
        }
        self.matched.take_if(|(id, matched)| {
            !open.iter().any(|source| source.id == *id && source.end.offset >= matched.end.offset)
        });
        let unchecked = self.holds().map_or(0, |(_, offset)| offset) + 1..self.trail.end.offset;
        let passed = open.iter().any(|source| unchecked.contains(&source.end.offset));
        if passed {
            self.rewind();
        }
        passed
    }

    fn rewind(&mut self) {
        self.trail = self.matched.as_ref().map(|(_, trail)| trail.clone()).unwrap_or_default();
    }

    fn unmoved_match<'a>(&self, sources: &'a Sources) -> Option<&'a Source> {
        let (id, trail) = self.matched.as_ref()?;
        sources.get(id).filter(|source| source.end == trail.end)
    }

    /// The source stands where this trail of the file ends.
    pub fn conclude(&mut self, source: Arc<str>, trail: Trail) {
        let matched = Some((source, trail.clone()));
        *self = Self { trail, matched, concluded: true, refuted: HashSet::new() };
    }

    pub fn refute(&mut self, source: Arc<str>) {
        self.refuted.insert(source);
    }

    /// After a node has moved back, an id may stand for other bytes than it did.
    pub fn doubt(&mut self) {
        self.refuted.clear();
    }

    /// A source, and how many of its bytes the file is known to hold.
    pub fn holds(&self) -> Option<(&Arc<str>, u64)> {
        self.matched.as_ref().map(|(id, trail)| (id, trail.end.offset))
    }
}

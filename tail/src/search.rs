//! Which source a file continues. Pure: it says how far to read, and is given the bytes.
//!
//! A file continues the longest source whose checksum it reproduces. A file that ends before a
//! source's position, and agrees with it so far, is a copy and waits. Any other is a new source.

use std::collections::HashSet;
use std::sync::Arc;

use crate::fingerprint::Fingerprint;
use crate::sources::{Scope, Source, Sources};

#[derive(Default)]
pub struct Search {
    /// How far the file has been read. After `At` or `New`, that is where its next body starts.
    pub fingerprint: Fingerprint,
    /// The longest source that the file was seen to hold, and the fingerprint at that point.
    matched: Option<(Arc<str>, Fingerprint)>,
    /// A source that the file was seen to be a shorter copy of.
    pub behind: Option<Arc<str>>,
    /// There is no longer candidate, so the search rests until another file advances the source.
    concluded: bool,
    /// Sources only grow, so one that differs from the file always will.
    refuted: HashSet<Arc<str>>,
}

pub enum Finding<'a> {
    At(&'a Source),
    New,
    /// Extend the fingerprint, no further than this offset, and ask again.
    ReadTo(u64),
    Behind(&'a Source),
    Opaque(&'a Source),
}

impl Search {
    pub fn find<'a>(
        &mut self,
        sources: &'a Sources,
        scope: &Scope,
        head: &[u8],
        length: u64,
    ) -> Finding<'a> {
        if self.concluded
            && let Some(source) = self.unmoved_match(sources)
        {
            return Finding::At(source);
        }
        self.concluded = false;
        let mut open = sources.candidates(head, scope);
        if let Some(source) = open.iter().find(|source| source.opaque) {
            return Finding::Opaque(source);
        }
        while self.weigh(&mut open) {}

        let here = self.fingerprint.end.offset;
        let ahead = open.iter().filter(|source| source.end.offset > here);
        let matched = self.unmoved_match(sources);
        if let Some(nearest) = ahead.min_by_key(|source| source.end.offset) {
            if here < length {
                return Finding::ReadTo(nearest.end.offset.min(length));
            }
            // A source that matches in full wins over a longer one that no later prefix checksum
            // confirms.
            if matched.is_none_or(|source| source.end.offset < self.fingerprint.last_prefix.offset)
            {
                self.behind = Some(nearest.id.clone());
                return Finding::Behind(nearest);
            }
        }
        self.rewind();
        matched.map_or(Finding::New, |source| {
            self.conclude(source.id.clone(), self.fingerprint.clone());
            Finding::At(source)
        })
    }

    /// Drops the sources that the fingerprint rules out, and notes one that it matches. Says whether it
    /// had to rewind, for a source that moved or appeared within the part already read.
    fn weigh(&mut self, open: &mut Vec<&Source>) -> bool {
        let fingerprint = &self.fingerprint;
        open.retain(|source| {
            let differs = !source.prefixes.agrees_with(&fingerprint.prefixes)
                || (source.end.offset == fingerprint.end.offset && source.end != fingerprint.end);
            if differs {
                self.refuted.insert(source.id.clone());
            }
            !self.refuted.contains(&source.id)
        });
        if let Some(source) = open.iter().find(|source| source.end == fingerprint.end) {
            self.matched = Some((source.id.clone(), fingerprint.clone()));
        }
        self.matched.take_if(|(id, matched)| {
            !open.iter().any(|source| source.id == *id && source.end.offset >= matched.end.offset)
        });
        let unchecked =
            self.holds().map_or(0, |(_, offset)| offset) + 1..self.fingerprint.end.offset;
        let passed = open.iter().any(|source| unchecked.contains(&source.end.offset));
        if passed {
            self.rewind();
        }
        passed
    }

    fn rewind(&mut self) {
        self.fingerprint =
            self.matched.as_ref().map(|(_, fingerprint)| fingerprint.clone()).unwrap_or_default();
    }

    fn unmoved_match<'a>(&self, sources: &'a Sources) -> Option<&'a Source> {
        let (id, fingerprint) = self.matched.as_ref()?;
        sources.get(id).filter(|source| source.end == fingerprint.end)
    }

    /// Records that the source's position is the end of this fingerprint.
    pub fn conclude(&mut self, source: Arc<str>, fingerprint: Fingerprint) {
        let matched = Some((source, fingerprint.clone()));
        *self = Self { fingerprint, matched, concluded: true, ..Self::default() };
    }

    pub fn refute(&mut self, source: Arc<str>) {
        self.refuted.insert(source);
    }

    /// Forgets what was concluded. After a node has lost data, an id may stand for other bytes.
    pub fn doubt(&mut self) {
        self.refuted.clear();
    }

    /// A source, and how many of its bytes the file is known to hold.
    pub fn holds(&self) -> Option<(&Arc<str>, u64)> {
        self.matched.as_ref().map(|(id, fingerprint)| (id, fingerprint.end.offset))
    }
}

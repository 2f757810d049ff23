//! A map from encoded values to a few fixed bytes each, for one group.
//!
//! Records lie end to end in one arena: the payload, the value's length as a `u32`, the value. A
//! hit compares and counts in one cache line, and a new value allocates nothing of its own. Most
//! groups hold a handful of values, so the hash index is built only when scanning stops paying.

use std::hash::{BuildHasher, Hasher};
use std::marker::PhantomData;
use std::sync::LazyLock;

use ahash::RandomState;
use hashbrown::HashTable;

const MOST_RECORDS_SCANNED: usize = 8;
/// Enough for two or three typical records, which saves a small group its first reallocations.
const FIRST_ARENA_BYTES: usize = 64;

/// What a record holds beside its value. It lives in memory only.
pub(super) trait Payload: Copy {
    const BYTES: usize;
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

impl Payload for () {
    const BYTES: usize = 0;
    fn read(_: &[u8]) {}
    fn write(self, _: &mut [u8]) {}
}

macro_rules! number_payloads {
    ($($number:ty),*) => {$(
        impl Payload for $number {
            const BYTES: usize = size_of::<Self>();

            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(*bytes.first_chunk().expect("a whole record"))
            }

            #[inline]
            fn write(self, bytes: &mut [u8]) {
                bytes[..Self::BYTES].copy_from_slice(&self.to_ne_bytes());
            }
        }
    )*};
}
number_payloads!(u32, i64, i128, f64);

#[derive(Default)]
pub(super) struct ValueMap<P> {
    arena: Vec<u8>,
    /// Where each record starts. Empty while there are few enough to scan.
    index: HashTable<usize>,
    payload: PhantomData<P>,
}

#[inline]
fn hash(value: &[u8]) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = SEED.build_hasher();
    hasher.write(value);
    hasher.finish()
}

impl<P: Payload> ValueMap<P> {
    const HEADER_BYTES: usize = P::BYTES + u32::BYTES;

    pub(super) fn is_empty(&self) -> bool {
        self.arena.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        if self.index.is_empty() { self.iter().count() } else { self.index.len() }
    }

    /// Whether there are over `limit` values, for a limit that is too high to be scanned.
    #[inline]
    pub(super) fn exceeds(&self, limit: usize) -> bool {
        debug_assert!(limit >= MOST_RECORDS_SCANNED);
        self.index.len() > limit
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.arena.capacity() + self.index.allocation_size()
    }

    /// In the order of first insertion.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], P)> {
        Self::records(&self.arena).map(|(start, value)| (value, P::read(&self.arena[start..])))
    }

    /// Inserts `value` with `payload`, or gives it `combine` of the payload that it has.
    #[inline]
    pub(super) fn upsert(&mut self, value: &[u8], payload: P, combine: impl FnOnce(P) -> P) {
        let found = if self.index.is_empty() { self.scan(value) } else { self.probe(value) };
        match found {
            Some(start) => {
                let record = &mut self.arena[start..];
                combine(P::read(record)).write(record);
            }
            None => self.append(value, payload),
        }
    }

    /// Keeps the values for which `revise` gives a payload, in place.
    pub(super) fn retain(&mut self, mut revise: impl FnMut(P) -> Option<P>) {
        let (mut start, mut kept_bytes) = (0, 0);
        while start < self.arena.len() {
            let end = start + Self::HEADER_BYTES + Self::value_at(&self.arena, start).len();
            if let Some(payload) = revise(P::read(&self.arena[start..])) {
                self.arena.copy_within(start..end, kept_bytes);
                payload.write(&mut self.arena[kept_bytes..]);
                kept_bytes += end - start;
            }
            start = end;
        }
        self.arena.truncate(kept_bytes);
        self.reindex();
    }

    /// The start of `value`'s record, if it has one.
    #[inline]
    fn scan(&mut self, value: &[u8]) -> Option<usize> {
        let mut scanned = 0;
        for (start, known) in Self::records(&self.arena) {
            if known == value {
                return Some(start);
            }
            scanned += 1;
        }
        if scanned < MOST_RECORDS_SCANNED {
            return None;
        }
        self.grow_index();
        self.probe(value)
    }

    /// As `scan`; and a new value is indexed at the arena's end, where it must go next.
    #[inline]
    fn probe(&mut self, value: &[u8]) -> Option<usize> {
        let hash = hash(value);
        let found = self.index.find(hash, |&start| Self::value_at(&self.arena, start) == value);
        if found.is_some() {
            return found.copied();
        }
        if self.index.len() == self.index.capacity() {
            self.grow_index();
        }
        Self::index_record(&mut self.index, &self.arena, hash, self.arena.len());
        None
    }

    #[inline]
    fn append(&mut self, value: &[u8], payload: P) {
        let start = self.arena.len();
        let record_bytes = Self::HEADER_BYTES + value.len();
        self.arena.reserve(record_bytes.max(FIRST_ARENA_BYTES.saturating_sub(start)));
        self.arena.resize(start + Self::HEADER_BYTES, 0);
        payload.write(&mut self.arena[start..]);
        (value.len() as u32).write(&mut self.arena[start + P::BYTES..]);
        self.arena.extend_from_slice(value);
    }

    /// Reads the arena in order, where the table's own growth would jump about in it.
    #[cold]
    fn grow_index(&mut self) {
        self.index = HashTable::with_capacity(2 * self.index.len().max(MOST_RECORDS_SCANNED));
        self.reindex();
    }

    fn reindex(&mut self) {
        self.index.clear();
        for (start, value) in Self::records(&self.arena) {
            Self::index_record(&mut self.index, &self.arena, hash(value), start);
        }
    }

    #[inline]
    fn index_record(index: &mut HashTable<usize>, arena: &[u8], value_hash: u64, start: usize) {
        index.insert_unique(value_hash, start, |&start| hash(Self::value_at(arena, start)));
    }

    #[inline]
    fn value_at(arena: &[u8], start: usize) -> &[u8] {
        let (len, rest) = arena[start + P::BYTES..].split_at(u32::BYTES);
        &rest[..u32::read(len) as usize]
    }

    /// Each record's start and value.
    #[inline]
    fn records(arena: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = next;
            let value = (start < arena.len()).then(|| Self::value_at(arena, start))?;
            next += Self::HEADER_BYTES + value.len();
            Some((start, value))
        })
    }
}

//! One group's encoded values, each with a few fixed bytes, in one arena.
//!
//! A new value is appended without a look-up. Once the list has grown by a multiple, it is
//! *settled*: one pass joins equal values through a short-lived index. With thousands of groups in
//! play, a hash table for each would miss the cache several times a row; this only streams.

use std::hash::{BuildHasher, Hasher};
use std::marker::PhantomData;
use std::sync::LazyLock;

use ahash::RandomState;
use hashbrown::hash_table::{Entry, HashTable};

/// This many records may wait beyond the multiple, so that a group of few values settles seldom.
const SPARE_RECORDS: usize = 32;
/// Enough for a typical record or two, which saves a small group its first reallocations.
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

#[derive(Clone, Default)]
pub(super) struct ValueList<P> {
    /// Records end to end: the payload, the value's length as a `u32`, the value.
    arena: Vec<u8>,
    records: usize,
    /// This many records at the start are known to differ.
    settled: usize,
    payload: PhantomData<P>,
}

struct Record<'a> {
    start: usize,
    end: usize,
    value: &'a [u8],
}

#[inline(always)]
fn hash(value: &[u8]) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let mut hasher = SEED.build_hasher();
    hasher.write(value);
    hasher.finish()
}

impl<P: Payload> ValueList<P> {
    const HEADER_BYTES: usize = P::BYTES + u32::BYTES;

    /// The number of records, repeats included.
    pub(super) fn len(&self) -> usize {
        self.records
    }

    pub(super) fn is_settled(&self) -> bool {
        self.records <= self.settled.max(1)
    }

    /// Whether the list has grown to `multiple` times what was last settled.
    #[inline]
    pub(super) fn has_grown(&self, multiple: usize) -> bool {
        self.records >= multiple * self.settled + SPARE_RECORDS
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.arena.capacity()
    }

    /// Every record, in the order of arrival.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], P)> {
        self.records().map(|record| (record.value, P::read(&self.arena[record.start..])))
    }

    /// Where each record is, for [`at`](Self::at).
    pub(super) fn places(&self) -> impl Iterator<Item = usize> {
        self.records().map(|record| record.start)
    }

    pub(super) fn at(&self, place: usize) -> &[u8] {
        Self::record(&self.arena, place).value
    }

    pub(super) fn shrink(&mut self) {
        self.arena.shrink_to_fit();
    }

    #[inline]
    pub(super) fn push(&mut self, value: &[u8], payload: P) {
        // The widest payload is two `i128`s.
        let mut header = [0; 2 * i128::BYTES + u32::BYTES];
        payload.write(&mut header);
        (value.len() as u32).write(&mut header[P::BYTES..]);
        if self.records == 0 {
            self.arena.reserve(FIRST_ARENA_BYTES.max(Self::HEADER_BYTES + value.len()));
        }
        self.arena.extend_from_slice(&header[..Self::HEADER_BYTES]);
        self.arena.extend_from_slice(value);
        self.records += 1;
    }

    pub(super) fn extend(&mut self, other: &Self) {
        if self.records == 0 {
            self.settled = other.settled;
        }
        self.arena.extend_from_slice(&other.arena);
        self.records += other.records;
    }

    /// Joins the records of equal values, in the place of the first.
    pub(super) fn settle(&mut self, join: impl Fn(P, P) -> P) {
        let mut index = HashTable::with_capacity(self.records);
        let (mut next, mut kept_bytes) = (0, 0);
        for _ in 0..self.records {
            let record = Self::record(&self.arena, next);
            let (start, end) = (record.start, record.end);
            if let Some(first) = Self::first_of(&mut index, &self.arena, &record, kept_bytes) {
                let joined = join(P::read(&self.arena[first..]), P::read(&self.arena[start..]));
                joined.write(&mut self.arena[first..]);
            } else {
                if kept_bytes < start {
                    self.arena.copy_within(start..end, kept_bytes);
                }
                kept_bytes += end - start;
            }
            next = end;
        }
        self.keep_first(index.len(), kept_bytes);
    }

    /// Each value once, without settling or copying the list.
    pub(super) fn distinct(&self) -> impl Iterator<Item = &[u8]> {
        let mut index = (!self.is_settled()).then(|| HashTable::with_capacity(self.records));
        let is_first = move |record: &Record| {
            let first = |index| Self::first_of(index, &self.arena, record, record.start);
            index.as_mut().and_then(first).is_none()
        };
        self.records().filter(is_first).map(|record| record.value)
    }

    /// Keeps the records of a settled list for which `revise` gives a payload.
    pub(super) fn retain(&mut self, mut revise: impl FnMut(&[u8], P) -> Option<P>) {
        let (mut start, mut kept, mut kept_bytes) = (0, 0, 0);
        for _ in 0..self.records {
            let Record { end, value, .. } = Self::record(&self.arena, start);
            if let Some(payload) = revise(value, P::read(&self.arena[start..])) {
                if kept_bytes < start {
                    self.arena.copy_within(start..end, kept_bytes);
                }
                payload.write(&mut self.arena[kept_bytes..]);
                kept_bytes += end - start;
                kept += 1;
            }
            start = end;
        }
        self.keep_first(kept, kept_bytes);
    }

    fn keep_first(&mut self, records: usize, bytes: usize) {
        self.arena.truncate(bytes);
        (self.records, self.settled) = (records, records);
    }

    /// The start of an indexed record with the same value; else `record` is indexed as at `place`.
    #[inline(always)]
    fn first_of(
        index: &mut HashTable<usize>,
        arena: &[u8],
        record: &Record,
        place: usize,
    ) -> Option<usize> {
        let is_same = |&start: &usize| Self::record(arena, start).value == record.value;
        let rehash = |&start: &usize| hash(Self::record(arena, start).value);
        match index.entry(hash(record.value), is_same, rehash) {
            Entry::Occupied(first) => Some(*first.get()),
            Entry::Vacant(slot) => {
                slot.insert(place);
                None
            }
        }
    }

    #[inline(always)]
    fn record(arena: &[u8], start: usize) -> Record<'_> {
        let (header, rest) = arena[start..].split_at(Self::HEADER_BYTES);
        let len = u32::read(&header[P::BYTES..]) as usize;
        Record { start, end: start + Self::HEADER_BYTES + len, value: &rest[..len] }
    }

    fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let mut next = 0;
        (0..self.records).map(move |_| {
            let record = Self::record(&self.arena, next);
            next = record.end;
            record
        })
    }
}

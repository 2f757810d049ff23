//! A hash table of groups: keys become dense ids, and each measure keeps an array of states.

use std::sync::LazyLock;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::catalog::State;
use crate::key::Keys;
use crate::measure::{Aggregate, States};

/// Seeded at random once, so that no input can be made to collide. Nothing stored depends on it.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

/// Hashes groups. The low half of a hash is for the table, the high half for choosing a shard.
#[derive(Clone, Copy)]
pub(crate) struct GroupHasher(&'static ahash::RandomState);

impl GroupHasher {
    pub fn new() -> Self {
        Self(&HASHER)
    }

    #[inline]
    pub fn hash(self, group: &[u8]) -> u64 {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = self.0.build_hasher();
        hasher.write(group);
        hasher.finish()
    }
}

pub(crate) struct Table {
    /// A slot holds its hash, so that the table grows without reading a key.
    slots: HashTable<Slot>,
    /// Each group's key and bucket, by id.
    pub groups: Keys,
    pub state_ids: Vec<u64>,
    pub states: Vec<Box<dyn States>>,
}

struct Slot {
    hash: u32,
    id: u32,
}

/// `hashbrown` takes bits from both ends of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Table {
    pub fn new(states: &[State]) -> Self {
        Self::with(states.iter().map(|state| (state.id, &state.aggregate)))
    }

    pub fn with<'a>(states: impl Iterator<Item = (u64, &'a Aggregate)>) -> Self {
        let (state_ids, states) = states.map(|(id, aggregate)| (id, aggregate.states())).unzip();
        Self { slots: HashTable::new(), groups: Keys::default(), state_ids, states }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// The id of a group, which is added if new. Call [`grow_states`](Self::grow_states) before using it.
    #[inline]
    pub fn id(&mut self, group: &[u8], hash: u64) -> u32 {
        let hash = hash as u32;
        let same = |slot: &Slot| slot.hash == hash && self.groups.get(slot.id) == group;
        match self.slots.entry(widen(hash), same, |slot| widen(slot.hash)) {
            Entry::Occupied(slot) => slot.get().id,
            Entry::Vacant(slot) => slot.insert(Slot { hash, id: self.groups.push(group) }).get().id,
        }
    }

    /// Gives each new group its empty states.
    pub fn grow_states(&mut self) {
        let groups = self.len();
        self.states.iter_mut().for_each(|states| states.resize(groups));
    }

    /// Frees what only [`id`](Self::id) needs.
    pub fn stop_growing(&mut self) {
        self.slots = HashTable::new();
    }

    pub fn heap_bytes(&self) -> usize {
        let states: usize = self.states.iter().map(|states| states.heap_bytes()).sum();
        self.slots.allocation_size() + self.groups.heap_bytes() + states
    }
}

/// A group of one of several tables.
#[derive(Clone, Copy)]
pub(crate) struct Sorted {
    word: u64,
    pub table: u32,
    pub id: u32,
}

/// The groups of `tables` in the order of their keys, then buckets.
///
/// Sorts by eight bytes at a time, held beside the ids, so that comparisons do not chase pointers.
pub(crate) fn sort(tables: &[&Table]) -> Vec<Sorted> {
    let group = |entry: &Sorted| tables[entry.table as usize].groups.get(entry.id);
    let mut entries = Vec::with_capacity(tables.iter().map(|table| table.len()).sum());
    for (table, groups) in (0..).zip(tables) {
        entries.extend((0..groups.len() as u32).map(|id| Sorted { word: 0, table, id }));
    }
    let mut unsorted = vec![(entries.as_mut_slice(), 0)];
    while let Some((run, depth)) = unsorted.pop() {
        for entry in run.iter_mut() {
            entry.word = word_at(group(entry), depth);
        }
        run.sort_unstable_by_key(|entry| entry.word);
        // No group is a prefix of another, so tied groups either all go on or are all equal.
        let ties = run.chunk_by_mut(|a, b| a.word == b.word);
        let unfinished = ties.filter(|tie| tie.len() > 1 && group(&tie[0]).len() > depth + 8);
        unsorted.extend(unfinished.map(|tie| (tie, depth + 8)));
    }
    entries
}

fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    }))
}

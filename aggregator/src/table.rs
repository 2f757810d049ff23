//! A hash table of groups: keys become dense ids, and each measure keeps an array of states.

use std::sync::LazyLock;

use cougar_sql::measure::{Aggregate, MIN_FETCHED_GROUPS, States};

use crate::catalog::State;
use crate::key::{self, Keys};
use crate::slots::{Slots, Vacancy};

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
    slots: Slots,
    /// Each group's key and bucket, by id.
    pub groups: Keys,
    pub state_ids: Vec<u64>,
    pub states: Vec<Box<dyn States>>,
}

/// This many groups are fetched into the cache together. Their misses then overlap, where one look-up
/// after another would wait for each in turn.
pub(crate) const FETCHED_TOGETHER: usize = 64;

impl Table {
    pub fn new(states: &[State]) -> Self {
        Self::with(states.iter().map(|state| (state.id, &state.aggregate)))
    }

    pub fn with<'a>(states: impl Iterator<Item = (u64, &'a Aggregate)>) -> Self {
        let (state_ids, states) = states.map(|(id, aggregate)| (id, aggregate.states())).unzip();
        Self { slots: Slots::default(), groups: Keys::default(), state_ids, states }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// The id of a group, which is added if new. Call [`grow_states`](Self::grow_states) before using it.
    #[inline]
    pub fn id(&mut self, group: &[u8], hash: u64) -> u32 {
        self.probe(group, hash).unwrap_or_else(|vacancy| {
            let id = self.groups.push(group);
            self.slots.fill(vacancy, id);
            id
        })
    }

    pub fn find(&self, group: &[u8], hash: u64) -> Option<u32> {
        self.probe(group, hash).ok()
    }

    #[inline]
    fn probe(&self, group: &[u8], hash: u64) -> Result<u32, Vacancy> {
        self.slots.find(hash as u32, |id| key::is_same(self.groups.get(id), group))
    }

    /// The ids of the `wanted` ones among `groups`, which have these `hashes`.
    pub fn ids(&mut self, wanted: &[u32], groups: &Keys, hashes: &[u64]) -> Vec<u32> {
        let named = |group: &u32| (groups.get(*group), hashes[*group as usize]);
        if self.len() < MIN_FETCHED_GROUPS {
            return wanted.iter().map(named).map(|(group, hash)| self.id(group, hash)).collect();
        }
        let hash = |group: &u32| hashes[*group as usize] as u32;
        let mut ids = Vec::with_capacity(wanted.len());
        for wanted in wanted.chunks(FETCHED_TOGETHER) {
            wanted.iter().for_each(|group| self.slots.prefetch(hash(group)));
            // A guess by the hash alone. Any id will do for a new group, since the key is checked.
            let first = ids.len();
            ids.extend(wanted.iter().map(|it| self.slots.find(hash(it), |_| true).unwrap_or(0)));
            self.groups.prefetch(&ids[first..]);
            for (id, (group, hash)) in ids[first..].iter_mut().zip(wanted.iter().map(named)) {
                if !key::is_same(self.groups.get(*id), group) {
                    *id = self.id(group, hash);
                }
            }
        }
        ids
    }

    /// Gives each new group its empty states.
    pub fn grow_states(&mut self) {
        let groups = self.len();
        self.states.iter_mut().for_each(|states| states.resize(groups));
    }

    /// Frees what only [`id`](Self::id) needs.
    pub fn stop_growing(&mut self) {
        self.slots = Slots::default();
    }

    pub fn heap_bytes(&self) -> usize {
        let states: usize = self.states.iter().map(|states| states.heap_bytes()).sum();
        self.slots.heap_bytes() + self.groups.heap_bytes() + states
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

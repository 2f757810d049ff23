//! A hash table of groups: keys become dense ids, and each measure keeps an array of states.

use std::sync::{Arc, LazyLock};

use cougar_sql::codec::Corrupt;
use cougar_sql::measure::{Aggregate, Growth, Hit, MIN_FETCHED_GROUPS, Sets, States};
use cougar_sql::value::DataType;

use crate::catalog::View;
use crate::key::{self, Keys};
use crate::slots::{Slots, Vacancy};
use crate::verbatim::Verbatim;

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

/// What the groups of a table or a segment are made of.
#[derive(Default)]
pub(crate) struct Schema {
    /// Each key's place among the view's, and its type.
    pub keys: Vec<(usize, DataType)>,
    /// Every bucket starts at a multiple of this.
    pub bucket_seconds: i64,
    /// With their ids.
    pub states: Vec<(u64, Aggregate)>,
}

impl Schema {
    pub fn of(view: &View) -> Self {
        Self {
            keys: view.key_types().into_iter().enumerate().collect(),
            bucket_seconds: view.bucket_seconds,
            states: view.states.iter().map(|state| (state.id, state.aggregate.clone())).collect(),
        }
    }

    pub fn key_types(&self) -> Vec<DataType> {
        self.keys.iter().map(|(_, data_type)| *data_type).collect()
    }
}

pub(crate) struct Table {
    pub schema: Arc<Schema>,
    slots: Slots,
    /// Each group's key and bucket, by id.
    pub groups: Keys,
    pub states: Vec<Box<dyn States>>,
    /// By state, if the table is only [for storing](Self::for_storing).
    verbatim: Vec<Option<Verbatim>>,
}

/// This many groups are fetched into the cache together. Their misses then overlap, where one look-up
/// after another would wait for each in turn.
pub(crate) const FETCHED_TOGETHER: usize = 64;

impl Table {
    pub fn of(view: &View) -> Self {
        Self::new(&Arc::new(Schema::of(view)))
    }

    pub fn new(schema: &Arc<Schema>) -> Self {
        let states = schema.states.iter().map(|(_, aggregate)| aggregate.states()).collect();
        let (slots, groups, verbatim) = Default::default();
        Self { schema: schema.clone(), slots, groups, states, verbatim }
    }

    /// One that is only filled by [`merge_stored`](Self::merge_stored) and read by [`store`](Self::store).
    pub fn for_storing(schema: &Arc<Schema>) -> Self {
        let is_sketch = schema.states.iter().map(|(_, it)| matches!(it.growth(), Growth::UpTo(_)));
        Self {
            verbatim: is_sketch.map(|it| it.then(Verbatim::default)).collect(),
            ..Self::new(schema)
        }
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

    /// As [`States::merge_stored`].
    pub fn merge_stored(
        &mut self,
        state: usize,
        stored: &[u8],
        groups: &[u32],
    ) -> Result<(), Corrupt> {
        let states = self.states[state].as_mut();
        match self.verbatim.get_mut(state) {
            Some(Some(verbatim)) => verbatim.merge_stored(states, stored, groups),
            _ => states.merge_stored(stored, groups),
        }
    }

    /// As [`States::store`].
    #[inline]
    pub fn store(&self, state: usize, group: u32, out: &mut Vec<u8>) {
        match self.verbatim.get(state).and_then(|verbatim| verbatim.as_ref()?.get(group)) {
            Some(bytes) => out.extend_from_slice(bytes),
            None => self.states[state].store(group, out),
        }
    }

    /// Merges in the groups of a table with the same schema.
    pub fn merge(&mut self, other: &Self) {
        let hasher = GroupHasher::new();
        let hit = |(row, group)| Hit { row, group: self.id(group, hasher.hash(group)) };
        let hits = Vec::from_iter((0..).zip(other.groups.iter()).map(hit));
        self.grow_states();
        self.states.iter_mut().zip(&other.states).for_each(|(own, it)| own.merge(&**it, &hits));
    }

    pub fn sets(&mut self) -> impl Iterator<Item = &mut dyn Sets> {
        self.states.iter_mut().filter_map(|states| states.sets_mut())
    }

    /// Frees what only [`id`](Self::id) needs.
    pub fn stop_growing(&mut self) {
        self.slots = Slots::default();
    }

    pub fn heap_bytes(&self) -> usize {
        let states: usize = self.states.iter().map(|states| states.heap_bytes()).sum();
        let verbatim: usize = self.verbatim.iter().flatten().map(Verbatim::heap_bytes).sum();
        self.slots.heap_bytes() + self.groups.heap_bytes() + states + verbatim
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

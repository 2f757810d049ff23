//! Some of a table's rows, with a hash index on their key. A run never changes.
//!
//! It is stored as batches, each with the table's columns and one more that marks removed rows. The index
//! is built again on loading, so no hash is stored.

use std::sync::{Arc, LazyLock};

use ahash::RandomState;
use prefetch_index::prefetch_index;

use super::gather::{Pick, Repeats, gather, gather_rows};
use super::{Columns, Table};
use crate::batch::{Batch, Column, MAX_BATCH_ROWS, Values};
use crate::codec::{Corrupt, Reader};
use crate::value::DataType;

/// A slot of the index has a row's number in these low bits, and some of its hash above them.
pub(super) const ROW_BITS: u32 = 26;
const ROW_MASK: u32 = (1 << ROW_BITS) - 1;
pub(super) const ABSENT: u32 = u32::MAX;
/// How many rows ahead a loop asks for memory.
const AHEAD: usize = 16;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub struct Run {
    id: String,
    pub(super) columns: Columns,
    /// Those of `columns` that make the key.
    pub(super) keys: Columns,
    /// True for a row that only says that its key has left the older runs.
    removed: Vec<bool>,
    has_removed: bool,
    /// Open addressing, at most half full.
    slots: Vec<u32>,
}

/// Rows for a run. Each of `removed` says of its row that it only removes a key.
pub(super) struct Part<'a> {
    pub columns: &'a [Arc<Column>],
    pub removed: &'a dyn Fn(usize) -> bool,
}

impl Run {
    /// The rows of `parts`, where a later one replaces an earlier one with its key. The oldest of a table's
    /// runs has nothing to remove.
    pub(super) fn new(table: &Table, parts: &[Part<'_>], is_oldest: bool, version: u64) -> Self {
        let sources = Vec::from_iter(parts.iter().map(|part| part.columns));
        let rows = |(source, part): (usize, &Part<'_>)| {
            (0..part.columns[0].len()).map(move |row| Pick::new(source, row))
        };
        let mut picks = Vec::from_iter(parts.iter().enumerate().flat_map(rows));
        let is_removed = |pick: &Pick| (parts[pick.source as usize].removed)(pick.row as usize);
        let key = |column: &usize| {
            let all = Vec::from_iter(sources.iter().map(|source| &*source[*column]));
            Arc::new(gather(table.columns[*column].data_type, &all, &picks, Repeats::Keep))
        };
        let (mut slots, mut is_kept) = index(&Vec::from_iter(table.key.iter().map(key)));
        let mut kept = is_kept.iter_mut();
        picks.retain(|pick| {
            let is_kept = kept.next().expect("each row has a flag");
            *is_kept &= !(is_oldest && is_removed(pick));
            *is_kept
        });
        let columns = gather_rows(table, &sources, &picks, Repeats::Merge);
        let keys = table.key_of(&columns);
        if is_kept.contains(&false) {
            slots = index(&keys).0;
        }
        let removed = Vec::from_iter(picks.iter().map(is_removed));
        let id = format!("{version:x}-{:016x}", RandomState::new().hash_one(version));
        Self { id, columns, keys, has_removed: removed.contains(&true), removed, slots }
    }

    /// No other run has it. It is made of hexadecimal digits and `-`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The version of the catalog that the run with this id, or a name that starts with it, was made for.
    pub fn version_of(id: &str) -> Option<u64> {
        u64::from_str_radix(id.split_once('-')?.0, 16).ok()
    }

    pub(super) fn len(&self) -> usize {
        self.removed.len()
    }

    pub(super) fn is_removed(&self, row: usize) -> bool {
        self.has_removed && self.removed[row]
    }

    pub fn heap_bytes(&self) -> usize {
        let columns = self.columns.iter().map(|column| column.heap_bytes());
        columns.sum::<usize>() + self.removed.capacity() + size_of_val(&self.slots[..])
    }

    /// For each of `rows` of `keys`, the row here that has its key, or [`ABSENT`].
    pub(super) fn find(&self, keys: &[Arc<Column>], hashes: &[u64], rows: &[u32]) -> Vec<u32> {
        // First the likely rows, then all their keys at once: no step waits for the one before.
        let mut found = Vec::from_iter(rows.iter().enumerate().map(|(place, row)| {
            if let Some(later) = rows.get(place + AHEAD) {
                prefetch_index(&self.slots, home(&self.slots, hashes[*later as usize]));
            }
            row_in(self.slots[probe(&self.slots, hashes[*row as usize], |_| true)])
        }));
        let likely = Vec::from_iter((0..rows.len()).filter(|place| found[*place] != ABSENT));
        let mut differs = vec![false; likely.len()];
        for (theirs, ours) in keys.iter().zip(&self.keys) {
            let pairs = likely.iter().map(|place| (rows[*place] as usize, found[*place] as usize));
            mark_differences(theirs, ours, pairs, &mut differs);
        }
        for (place, _) in likely.into_iter().zip(differs).filter(|(_, differs)| *differs) {
            let row = rows[place] as usize;
            let is_it = |own| same_row(keys, row, &self.keys, own);
            found[place] = row_in(self.slots[probe(&self.slots, hashes[row], is_it)]);
        }
        found
    }

    pub fn write(&self, table: &Table) -> Vec<u8> {
        let picks = Vec::from_iter((0..self.len()).map(|row| Pick::new(0, row)));
        let mut bytes = Vec::new();
        for (picks, removed) in
            picks.chunks(MAX_BATCH_ROWS).zip(self.removed.chunks(MAX_BATCH_ROWS))
        {
            let mut columns = gather_rows(table, &[&self.columns], picks, Repeats::Keep);
            columns.push(Arc::new(Values::Bool(removed.to_vec()).into()));
            timeless(columns).write(&mut bytes);
        }
        bytes
    }

    pub(super) fn read(table: &Table, id: &str, bytes: &[u8]) -> Result<Self, Corrupt> {
        let (mut reader, mut batches) = (Reader::new(bytes), Vec::new());
        while !reader.is_empty() {
            let mut columns = Batch::read(&mut reader)?.columns;
            let removed = columns.pop().ok_or(MISFIT)?;
            batches.push((table.checked(columns)?, move |row| removed.is_true(row)));
        }
        let parts =
            Vec::from_iter(batches.iter().map(|(columns, removed)| Part { columns, removed }));
        Ok(Self { id: id.into(), ..Self::new(table, &parts, false, 0) })
    }
}

const MISFIT: Corrupt = Corrupt("a table's rows do not fit its definition");

impl Table {
    pub(super) fn key_of(&self, columns: &[Arc<Column>]) -> Columns {
        self.key.iter().map(|column| columns[*column].clone()).collect()
    }

    pub(super) fn checked(&self, columns: Columns) -> Result<Columns, Corrupt> {
        let types = self.columns.iter().map(|column| column.data_type);
        types.eq(columns.iter().map(|it| it.data_type())).then_some(columns).ok_or(MISFIT)
    }
}

/// A table's rows have no time, and a constant one takes no room when it is stored.
pub(super) fn timeless(columns: Columns) -> Batch {
    Batch { times: Arc::new(Values::Time(vec![0; columns[0].len()]).into()), columns }
}

/// The slots for these keys, and whether each row is the last with its key.
fn index(keys: &[Arc<Column>]) -> (Vec<u32>, Vec<bool>) {
    let hashes = hashes(keys);
    let (mut slots, mut is_last) = (vec![ABSENT; 2 * hashes.len() + 1], vec![true; hashes.len()]);
    for (row, hash) in hashes.iter().enumerate() {
        if let Some(later) = hashes.get(row + AHEAD) {
            prefetch_index(&slots, home(&slots, *later));
        }
        let slot = probe(&slots, *hash, |other| same_row(keys, row, keys, other));
        if slots[slot] != ABSENT {
            is_last[row_in(slots[slot]) as usize] = false;
        }
        slots[slot] = *hash as u32 & !ROW_MASK | row as u32;
    }
    (slots, is_last)
}

#[inline]
fn home(slots: &[u32], hash: u64) -> usize {
    (((hash >> 32) * slots.len() as u64) >> 32) as usize
}

#[inline]
fn row_in(slot: u32) -> u32 {
    if slot == ABSENT { ABSENT } else { slot & ROW_MASK }
}

/// The slot of the first row that has this hash's bits and `is_it`, or else the empty one after them.
#[inline]
fn probe(slots: &[u32], hash: u64, is_it: impl Fn(usize) -> bool) -> usize {
    let mut place = home(slots, hash);
    loop {
        let slot = slots[place];
        if slot == ABSENT || (slot ^ hash as u32) <= ROW_MASK && is_it((slot & ROW_MASK) as usize) {
            return place;
        }
        place = if place + 1 == slots.len() { 0 } else { place + 1 };
    }
}

pub(super) fn hashes(keys: &[Arc<Column>]) -> Vec<u64> {
    fn mix(hashes: &mut [u64], more: impl Iterator<Item = u64>) {
        hashes.iter_mut().zip(more).for_each(|(hash, more)| *hash = hash.rotate_left(21) ^ more);
    }
    let (mut hashes, hasher) = (vec![0; keys[0].len()], &*HASHER);
    for key in keys {
        match &key.values {
            Values::Bool(all) => mix(&mut hashes, all.iter().map(|it| hasher.hash_one(it))),
            Values::Int(all) | Values::Time(all) => {
                mix(&mut hashes, all.iter().map(|it| hasher.hash_one(it)));
            }
            Values::Text(all) => {
                let hash = |code: &u32| hasher.hash_one(all.dictionary.bytes(*code));
                mix(&mut hashes, all.codes.iter().map(hash));
            }
            Values::Float(_) => unreachable!("no key is a {}", DataType::Float),
        }
    }
    hashes
}

fn mark_differences(
    one: &Column,
    other: &Column,
    pairs: impl Iterator<Item = (usize, usize)> + Clone,
    differs: &mut [bool],
) {
    match (&one.values, &other.values) {
        (Values::Int(one), Values::Int(other)) => {
            differs.iter_mut().zip(pairs).for_each(|(it, (a, b))| *it |= one[a] != other[b]);
        }
        (Values::Text(one), Values::Text(other)) => {
            let codes = Vec::from_iter(pairs.clone().map(|(_, b)| other.codes[b]));
            let texts = Vec::from_iter(codes.iter().map(|code| other.dictionary.bytes(*code)));
            for (place, (a, _)) in pairs.enumerate() {
                texts.get(place + AHEAD).iter().for_each(|later| prefetch_index(later, 0));
                differs[place] |= one.dictionary.bytes(one.codes[a]) != texts[place];
            }
        }
        _ => differs.iter_mut().zip(pairs).for_each(|(it, (a, b))| *it |= !same(one, a, other, b)),
    }
}

pub(super) fn same_row(one: &[Arc<Column>], a: usize, other: &[Arc<Column>], b: usize) -> bool {
    one.iter().zip(other).all(|(one, other)| same(one, a, other, b))
}

/// NULL is the same as NULL here.
fn same(one: &Column, a: usize, other: &Column, b: usize) -> bool {
    if !(one.is_valid(a) && other.is_valid(b)) {
        return one.is_valid(a) == other.is_valid(b);
    }
    match (&one.values, &other.values) {
        (Values::Bool(one), Values::Bool(other)) => one[a] == other[b],
        (Values::Int(one), Values::Int(other)) | (Values::Time(one), Values::Time(other)) => {
            one[a] == other[b]
        }
        (Values::Float(one), Values::Float(other)) => one[a].to_bits() == other[b].to_bits(),
        (Values::Text(one), Values::Text(other)) => one.get(a) == other.get(b),
        _ => false,
    }
}

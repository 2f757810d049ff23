//! Numbers the distinct rows of some columns. NULLs are equal here.

use std::sync::{Arc, LazyLock};

use cougar_sql::batch::{Column, Values};
use cougar_sql::value::DataType;
use hashbrown::HashTable;

use crate::chunk::{self, NO_ROW};
use crate::order::compare_cells;

/// Seeded at random once, so that no input can be made to collide.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

pub(crate) struct KeyTable {
    /// A row for each key, by its number.
    pub keys: Vec<Column>,
    hashes: Vec<u32>,
    numbers: HashTable<u32>,
}

impl KeyTable {
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        let keys = types.into_iter().map(chunk::empty).collect();
        Self { keys, hashes: Vec::new(), numbers: HashTable::new() }
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Each row's number, which is the next one if its key is new.
    pub fn insert(&mut self, columns: &[Arc<Column>], rows: usize) -> Vec<u32> {
        let number = |(row, hash)| {
            self.find_row(columns, row, hash).unwrap_or_else(|| {
                let Self { keys, hashes, numbers } = self;
                keys.iter_mut().zip(columns).for_each(|(key, column)| key.push(&column.value(row)));
                let number = hashes.len() as u32;
                hashes.push(hash);
                numbers.insert_unique(widened(hash), number, |it| widened(hashes[*it as usize]));
                number
            })
        };
        hash_rows(columns, rows).into_iter().enumerate().map(number).collect()
    }

    /// Each row's number, or `NO_ROW`.
    pub fn find(&self, columns: &[Arc<Column>], rows: usize) -> Vec<u32> {
        let hashes = hash_rows(columns, rows).into_iter().enumerate();
        hashes.map(|(row, hash)| self.find_row(columns, row, hash).unwrap_or(NO_ROW)).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        let keys: usize = self.keys.iter().map(Column::heap_bytes).sum();
        keys + self.hashes.capacity() * size_of::<u32>() + self.numbers.allocation_size()
    }

    fn find_row(&self, columns: &[Arc<Column>], row: usize, hash: u32) -> Option<u32> {
        let is_same = |number: &u32| {
            let mut pairs = self.keys.iter().zip(columns);
            pairs.all(|(key, column)| compare_cells(key, *number as usize, column, row).is_eq())
        };
        self.numbers.find(widened(hash), is_same).copied()
    }
}

/// The table looks at both ends of a hash.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

fn hash_rows(columns: &[Arc<Column>], rows: usize) -> Vec<u32> {
    let (hasher, mut hashes) = (&*HASHER, vec![0; rows]);
    for column in columns {
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = match &column.values {
                _ if !column.is_valid(row) => hasher.hash_one(*hash),
                Values::Bool(all) => hasher.hash_one((*hash, all[row])),
                Values::Int(all) | Values::Time(all) => hasher.hash_one((*hash, all[row])),
                // Adding zero turns -0 into 0.
                Values::Float(all) => hasher.hash_one((*hash, (all[row] + 0.0).to_bits())),
                Values::Text(all) => hasher.hash_one((*hash, all.dictionary.bytes(all.codes[row]))),
            } as u32;
        }
    }
    hashes
}

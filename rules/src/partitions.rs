//! Dense ids for keys, so that an operator keeps each partition's state in an array.

use std::sync::Arc;

use cougar_sql::batch::{Column, Values};
use cougar_sql::codec::{Corrupt, Put, Reader};
use hashbrown::HashTable;

use cougar_sql::stored::Stored;

/// In place of an id, for a key that has none.
pub(crate) const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Partitions {
    /// By id. Ids that were released are used again.
    keys: Vec<Option<Box<[u8]>>>,
    free: Vec<u32>,
    table: HashTable<u32>,
    hasher: ahash::RandomState,
    key_bytes: usize,
}

impl Partitions {
    /// Every id is below this.
    pub fn bound(&self) -> usize {
        self.keys.len()
    }

    pub fn is_used(&self, id: usize) -> bool {
        self.keys[id].is_some()
    }

    /// Each row's id, which is made if its key is new. NULL is a key like any other.
    pub fn intern(&mut self, keys: &[Arc<Column>], rows: usize) -> Vec<u32> {
        each_key(keys, rows, |key| self.find_key(key).unwrap_or_else(|| self.insert(key.into())))
    }

    /// Each row's id, or [`ABSENT`].
    pub fn find(&self, keys: &[Arc<Column>], rows: usize) -> Vec<u32> {
        each_key(keys, rows, |key| self.find_key(key).unwrap_or(ABSENT))
    }

    pub fn release(&mut self, id: u32) {
        let Some(key) = self.keys[id as usize].take() else { return };
        if let Ok(entry) = self.table.find_entry(self.hasher.hash_one(&*key), |other| *other == id)
        {
            entry.remove();
        }
        self.key_bytes -= key.len().next_multiple_of(8);
        self.free.push(id);
    }

    pub fn memory_bytes(&self) -> usize {
        self.keys.capacity() * size_of::<Box<[u8]>>()
            + (self.table.capacity() + self.free.capacity()) * 5
            + self.key_bytes
    }

    fn find_key(&self, key: &[u8]) -> Option<u32> {
        let is_it = |id: &u32| self.keys[*id as usize].as_deref() == Some(key);
        self.table.find(self.hasher.hash_one(key), is_it).copied()
    }

    fn insert(&mut self, key: Box<[u8]>) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.keys.push(None);
            self.keys.len() as u32 - 1
        });
        self.place(id, key);
        id
    }

    fn place(&mut self, id: u32, key: Box<[u8]>) {
        let Self { keys, table, hasher, .. } = self;
        let rehash = |id: &u32| hasher.hash_one(keys[*id as usize].as_deref().unwrap_or_default());
        table.insert_unique(hasher.hash_one(&*key), id, rehash);
        self.key_bytes += key.len().next_multiple_of(8);
        self.keys[id as usize] = Some(key);
    }
}

impl Stored for Partitions {
    fn store(&self, out: &mut Vec<u8>) {
        self.keys.store(out);
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let keys = Vec::<Option<Box<[u8]>>>::load(stored)?;
        let mut partitions = Self { keys: vec![None; keys.len()], ..Self::default() };
        for (id, key) in (0..).zip(keys) {
            match key {
                Some(key) => partitions.place(id, key),
                None => partitions.free.push(id),
            }
        }
        Ok(partitions)
    }
}

/// Calls `id` on each row's key. A lone text key is looked up once for each entry of its dictionary.
fn each_key(columns: &[Arc<Column>], rows: usize, mut id: impl FnMut(&[u8]) -> u32) -> Vec<u32> {
    const UNSEEN: u32 = ABSENT - 1;
    let mut key = Vec::new();
    let mut look_up = |row: usize| {
        key.clear();
        columns.iter().for_each(|column| encode(column, row, &mut key));
        id(&key)
    };
    match columns {
        [] => vec![look_up(0); rows],
        [column] if let Values::Text(texts) = &column.values => {
            let mut ids = vec![UNSEEN; texts.dictionary.len()];
            let ids =
                texts.codes.iter().enumerate().map(|(row, code)| match &mut ids[*code as usize] {
                    _ if !column.is_valid(row) => look_up(row),
                    unseen @ &mut UNSEEN => {
                        *unseen = look_up(row);
                        *unseen
                    }
                    known => *known,
                });
            ids.collect()
        }
        _ => (0..rows).map(look_up).collect(),
    }
}

fn encode(column: &Column, row: usize, key: &mut Vec<u8>) {
    key.push(column.is_valid(row).into());
    match &column.values {
        _ if !column.is_valid(row) => {}
        Values::Bool(all) => key.push(all[row].into()),
        Values::Int(all) | Values::Time(all) => key.extend(all[row].to_le_bytes()),
        // Adding zero turns -0 into 0, which it equals.
        Values::Float(all) => key.put_f64(all[row] + 0.0),
        Values::Text(all) => key.put_bytes(all.dictionary.bytes(all.codes[row])),
    }
}

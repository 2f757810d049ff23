//! Turns tables into a segment.

use std::sync::Arc;

use cougar_sql::codec::{Corrupt, Put};
use cougar_sql::measure::{Growth, HashRange};

use super::block::{Rows, shared_bytes};
use super::index::{BlockEntry, Index};
use super::packing::{self, Codec};
use super::{ReadError, Summary, Version};
use crate::key;
use crate::span::Span;
use crate::table::{self, FETCHED_TOGETHER, Schema, Table};

/// A block ends once one column has this much. One key's look-up unpacks whole columns, and the index
/// holds an entry for each block.
const COLUMN_BYTES: usize = 16 << 10;
/// Or once all its columns together have this much.
const BLOCK_BYTES: usize = 256 << 10;
/// Or at this many rows, which keeps a key's code within two bytes.
const BLOCK_ROWS: usize = 4_096;
/// Or once its rows' keys, written out in full as a table holds them, come to this many times
/// [`COLUMN_BYTES`]. Long keys that start alike take next to nothing in a block.
const MAX_KEY_GROWTH: usize = 32;
/// A set of over twice this is stored in overflow blocks of this size.
const OVERFLOW_BYTES: usize = 32 << 10;

/// Takes a segment's bytes a piece at a time.
pub(crate) type Write<'a, E> = &'a mut dyn FnMut(&[u8]) -> Result<(), E>;

pub(crate) struct Writer {
    schema: Arc<Schema>,
    version: Version,
    sketch_codec: Codec,
    index: Index,
    summary: Summary,
    /// Finished blocks that have yet to be handed on.
    out: Vec<u8>,
    /// A merge copies keys unread, so a damaged one first shows here.
    damage: Option<Corrupt>,
}

/// A block that is being filled.
struct Builder {
    entry: BlockEntry,
    rows: Rows,
    states: Vec<Vec<u8>>,
    unshared_key_bytes: usize,
    full_key_bytes: usize,
}

impl Builder {
    fn new(entry: BlockEntry, states: Vec<Vec<u8>>) -> Self {
        Self { entry, rows: Rows::default(), states, unshared_key_bytes: 0, full_key_bytes: 0 }
    }

    /// The caller appends the row's states.
    #[inline]
    fn push(&mut self, group: &[u8]) {
        let ((key, bucket), Rows { keys, starts, buckets }) =
            (key::split_bucket(group), &mut self.rows);
        let last = keys.len().checked_sub(1).map(|last| keys.get(last as u32));
        if last.is_none_or(|last| !key::is_same(last, key)) {
            self.unshared_key_bytes += 2 + key.len() - shared_bytes(last.unwrap_or_default(), key);
            keys.push(key);
            starts.push(buckets.len() as u32);
        }
        buckets.push(bucket);
        self.full_key_bytes += key.len();
        self.entry.rows += 1;
        self.entry.span = self.entry.span.union(Span { start: bucket, end: bucket + 1 });
    }

    /// Version 1 unpacks all the columns at once, so there they count as one.
    #[inline]
    fn is_full(&self, version: Version) -> bool {
        let keys = self.unshared_key_bytes.max(self.full_key_bytes / MAX_KEY_GROWTH);
        let sizes = self.states.iter().map(Vec::len);
        let (largest, all) = sizes.fold((keys, keys), |(most, all), it| (most.max(it), all + it));
        let limit = if version == Version::One { COLUMN_BYTES } else { BLOCK_BYTES };
        largest >= COLUMN_BYTES || all >= limit || self.rows.buckets.len() >= BLOCK_ROWS
    }
}

impl Writer {
    pub fn new(schema: &Arc<Schema>, version: Version, sketch_codec: Codec) -> Self {
        let (index, summary) = (Index::new(schema, version), Summary::default());
        let (schema, out) = (schema.clone(), Vec::new());
        Self { schema, version, sketch_codec, index, summary, out, damage: None }
    }

    /// Adds the groups of `tables`, whose sets hold only values in `hashes`. If that range is not the
    /// first, the groups must have been added already, and only their sets are written.
    ///
    /// Version 1 takes only all the hashes at once, and no group that sorts before an earlier one.
    pub fn add<E>(
        &mut self,
        tables: &[&Table],
        hashes: HashRange,
        write: Write<'_, E>,
    ) -> Result<(), E> {
        let states = vec![Vec::new(); self.schema.states.len()];
        let mut block = Builder::new(BlockEntry::new(hashes, hashes.start > 0), states);
        let mut ids = Vec::new();
        for entries in table::sort(tables).chunks(FETCHED_TOGETHER) {
            for (number, table) in (0..).zip(tables) {
                ids.clear();
                ids.extend(entries.iter().filter(|it| it.table == number).map(|entry| entry.id));
                table.states.iter().for_each(|states| states.prefetch(&ids));
                table.groups.prefetch(&ids);
            }
            for entry in entries {
                self.add_group(&mut block, tables[entry.table as usize], entry.id);
                if block.is_full(self.version) {
                    self.end_block(&mut block);
                }
                if !self.out.is_empty() {
                    write(&self.out)?;
                    self.out.clear();
                }
            }
        }
        self.end_block(&mut block);
        Ok(())
    }

    pub fn finish<E: From<ReadError>>(mut self, write: Write<'_, E>) -> Result<Summary, E> {
        if let Some(cause) = self.damage {
            return Err(ReadError::corrupt("that was merged", cause).into());
        }
        self.index.write(&mut self.out);
        write(&self.out)?;
        let Self { summary, version, index, .. } = self;
        let rolled_up_rows = (version == Version::One).then_some([summary.rows; 2]);
        Ok(Summary { version, index_at: index.packed_bytes(), rolled_up_rows, ..summary })
    }

    #[inline]
    fn add_group(&mut self, block: &mut Builder, table: &Table, id: u32) {
        block.push(table.groups.get(id));
        for (column, out) in block.states.iter_mut().enumerate() {
            if self.schema.states[column].1.growth() != Growth::Unbounded {
                if !block.entry.is_overflow {
                    table.store(column, id, out);
                }
            } else if self.version == Version::One
                || table.states[column].group_bytes(id) <= 2 * OVERFLOW_BYTES
            {
                table.store(column, id, out);
            } else {
                self.add_overflow(table, column, id, out);
            }
        }
    }

    /// Gives a large set blocks of its own, and leaves an empty one in its row.
    #[cold]
    fn add_overflow(&mut self, table: &Table, column: usize, id: u32, row: &mut Vec<u8>) {
        let mut empty = self.schema.states[column].1.states();
        empty.resize(1);
        empty.store(0, row);
        let sets = table.states[column].sets().expect("an unbounded state is a set");
        sets.store_in_parts(id, OVERFLOW_BYTES, &mut |hashes, part| {
            let states = vec![Vec::new(); table.states.len()];
            let mut block = Builder::new(BlockEntry::new(hashes, true), states);
            block.push(table.groups.get(id));
            block.states[column].extend_from_slice(part);
            self.end_block(&mut block);
        });
    }

    /// Leaves `block` empty.
    fn end_block(&mut self, block: &mut Builder) {
        let Builder { entry, rows, states, .. } = block;
        let (Some(first), Some(last)) = (rows.buckets.first(), rows.buckets.last()) else { return };
        let Self { schema, index, out, .. } = self;
        let mut plain = Vec::new();
        if self.version == Version::One {
            rows.write_version_1(&mut plain);
            states.iter().for_each(|column| plain.put_bytes(column));
            let packed = lz4_flex::compress(&plain);
            index.push_column(packed.len() as u64, plain.len() as u64);
            out.extend_from_slice(&packed);
        } else {
            let (types, origin) = (schema.key_types(), entry.span.start);
            if let Err(cause) = rows.write(&types, origin, schema.bucket_seconds, &mut plain) {
                self.damage = Some(cause);
            }
            let codecs = schema.states.iter().map(|(_, aggregate)| match aggregate.growth() {
                Growth::Fixed => Codec::Lz4,
                _ => self.sketch_codec,
            });
            for (column, codec) in
                [(&plain, Codec::Lz4)].into_iter().chain(states.iter().zip(codecs))
            {
                let before = out.len();
                packing::pack(column, codec, out);
                index.push_column((out.len() - before) as u64, column.len() as u64);
            }
        }
        let last_key = rows.keys.get(rows.keys.len() as u32 - 1);
        index.push_block(entry.clone(), [(rows.keys.get(0), *first), (last_key, *last)]);
        self.summary.rows += if entry.is_overflow { 0 } else { entry.rows };
        self.summary.span = self.summary.span.union(entry.span);
        states.iter_mut().for_each(Vec::clear);
        let entry = BlockEntry::new(entry.hashes, entry.is_overflow);
        *block = Builder::new(entry, std::mem::take(states));
    }
}

#[cfg(test)]
mod tests {
    use cougar_sql::value::DataType;

    use super::*;

    #[test]
    fn a_damaged_key_is_an_error() {
        let keys = vec![(0, DataType::Text)];
        let schema = Arc::new(Schema { keys, bucket_seconds: 60, states: Vec::new() });
        let (mut table, mut group) = (Table::new(&schema), b"\x01no end".to_vec());
        key::encode_bucket(0, &mut group);
        table.id(&group, 0);
        let mut writer = Writer::new(&schema, Version::Two, Codec::Lz4);
        let write = &mut |_: &[u8]| Ok::<_, ReadError>(());
        writer.add(&[&table], HashRange::ALL, write).unwrap();
        assert!(matches!(writer.finish(write), Err(ReadError::Damaged(_))));
    }
}

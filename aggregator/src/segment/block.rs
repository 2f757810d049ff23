//! A block: a few thousand rows of a segment, in columns, compressed with LZ4.
//!
//! Before compression it is a list of length-prefixed sections: the keys, the rows, and then each
//! state of every row. A key is the length that it shares with the one before, then the rest of it.
//! A row is a varint of twice its bucket's zigzag distance from the row before, plus one if it
//! starts the next key.

use cougar_sql::codec::{Corrupt, Put, Reader};

use crate::key::Keys;

/// A block ends once it has this much. One key's look-up decodes a whole block, and the index
/// holds an entry for each.
pub(super) const BLOCK_BYTES: usize = 16 << 10;

/// A block also ends once its rows' keys, written out in full as a table holds them, come to this
/// many times [`BLOCK_BYTES`]. Long keys that start alike take next to nothing here.
const MAX_KEY_GROWTH: usize = 32;

/// LZ4's highest ratio, which bounds the size that a damaged block can claim.
const BEST_COMPRESSION: usize = 255;

pub(super) struct BlockBuilder {
    keys: Vec<u8>,
    rows: Vec<u8>,
    /// The caller appends each row's states here.
    pub states: Vec<Vec<u8>>,
    bucket: i64,
    full_key_bytes: usize,
    plain: Vec<u8>,
}

impl BlockBuilder {
    pub fn new(states: usize) -> Self {
        let states = vec![Vec::new(); states];
        Self {
            keys: Vec::new(),
            rows: Vec::new(),
            states,
            bucket: 0,
            full_key_bytes: 0,
            plain: Vec::new(),
        }
    }

    /// Adds a row whose key shares its first `shared` bytes with the key of the row before.
    #[inline]
    pub fn push(&mut self, key: &[u8], shared: usize, bucket: i64) {
        let first = self.rows.is_empty();
        let new_key = first || shared < key.len();
        if new_key {
            let shared = if first { 0 } else { shared };
            self.keys.put_varint(shared as u64);
            self.keys.put_bytes(&key[shared..]);
        }
        let distance = bucket - self.bucket;
        let zigzag = ((distance << 1) ^ (distance >> 63)) as u64;
        self.rows.put_varint(zigzag << 1 | u64::from(new_key));
        self.bucket = bucket;
        self.full_key_bytes += key.len();
    }

    /// How much of [`BLOCK_BYTES`] is used.
    #[inline]
    pub fn bytes(&self) -> usize {
        let states: usize = self.states.iter().map(Vec::len).sum();
        (self.keys.len() + self.rows.len() + states).max(self.full_key_bytes / MAX_KEY_GROWTH)
    }

    /// Appends the compressed block to `out`, starts the next, and returns the plain size.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> usize {
        self.plain.clear();
        for section in [&mut self.keys, &mut self.rows].into_iter().chain(&mut self.states) {
            self.plain.put_bytes(section);
            section.clear();
        }
        (self.bucket, self.full_key_bytes) = (0, 0);
        out.extend_from_slice(&lz4_flex::compress(&self.plain));
        self.plain.len()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct BlockRow {
    /// An index into the block's keys.
    pub key: u32,
    pub bucket: i64,
}

pub(crate) struct Block<'a> {
    pub keys: Keys,
    pub rows: Vec<BlockRow>,
    /// For each of the segment's states, those of all the rows end to end.
    pub states: Vec<&'a [u8]>,
}

impl<'a> Block<'a> {
    pub fn read(
        compressed: &[u8],
        plain_bytes: u64,
        plain: &'a mut Vec<u8>,
    ) -> Result<Self, Corrupt> {
        const UNPACKING: Corrupt = Corrupt("a block does not unpack to its stated size");
        if plain_bytes > (compressed.len() * BEST_COMPRESSION) as u64 {
            return Err(UNPACKING);
        }
        plain.resize(plain_bytes as usize, 0);
        if lz4_flex::decompress_into(compressed, plain).ok() != Some(plain.len()) {
            return Err(UNPACKING);
        }
        let mut sections = Reader::new(plain);
        let keys = read_keys(sections.bytes()?)?;
        let rows = read_rows(sections.bytes()?, keys.len())?;
        let mut states = Vec::new();
        while !sections.is_empty() {
            states.push(sections.bytes()?);
        }
        Ok(Self { keys, rows, states })
    }
}

fn read_keys(section: &[u8]) -> Result<Keys, Corrupt> {
    /// Far beyond a full block of the longest keys, and short of what a `Keys` can hold.
    const MAX_BYTES: usize = 1 << 30;
    let mut keys = Keys::with_capacity(section.len() / 4, section.len() * 3);
    let (mut reader, mut previous) = (Reader::new(section), 0);
    while !reader.is_empty() {
        let (start, shared) = (keys.bytes.len(), reader.varint()?);
        if shared > (start - previous) as u64 || start > MAX_BYTES {
            return Err(Corrupt("a key shares more than there is"));
        }
        keys.bytes.extend_from_within(previous..previous + shared as usize);
        keys.push(reader.bytes()?);
        previous = start;
    }
    Ok(keys)
}

fn read_rows(section: &[u8], keys: usize) -> Result<Vec<BlockRow>, Corrupt> {
    let mut rows = Vec::with_capacity(section.len());
    let (mut reader, mut row) = (Reader::new(section), BlockRow { key: u32::MAX, bucket: 0 });
    while !reader.is_empty() {
        let packed = reader.varint()?;
        let zigzag = packed >> 1;
        row.key = row.key.wrapping_add((packed & 1) as u32);
        row.bucket = row.bucket.wrapping_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        if row.key as usize >= keys {
            return Err(Corrupt("a row has no key"));
        }
        rows.push(row);
    }
    Ok(rows)
}

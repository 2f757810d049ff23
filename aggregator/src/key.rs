//! Keys as bytes that sort as their values do.
//!
//! A key is its cells end to end. Each cell says where it ends, so the encoding of the first `n`
//! columns is a prefix of the whole, and no key is a prefix of another.
//!
//! | Cell | Bytes |
//! |---|---|
//! | NULL | `FF`, which sorts last |
//! | TEXT | each UTF-8 byte plus one (none passes `F5`), then `00` |
//! | BOOLEAN | `00` or `01` |
//! | others | `00`, then eight big-endian bytes, mapped to sort as unsigned |

use std::sync::Arc;

use cougar_sql::batch::{Column, Strings, Texts, Values};
use cougar_sql::codec::{Corrupt, Reader};
use cougar_sql::value::{DataType, MAX_KEY_BYTES, Value};
use prefetch_index::prefetch_index;

pub(crate) const NULL: u8 = 0xff;
const SIGN: u64 = 1 << 63;

/// Many byte strings in one allocation.
#[derive(Debug, Clone, Default)]
pub(crate) struct Keys {
    /// The finished keys, then the start of the next.
    pub bytes: Vec<u8>,
    /// Empty while all keys have one `width`, as numbers and most ids do. That saves a group four
    /// bytes, and a look-up in a large table one of its cache misses.
    ends: Vec<u32>,
    width: usize,
    count: usize,
}

impl Keys {
    pub fn with_capacity(keys: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(keys), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// Ends the key that has been appended to `bytes`, and returns its index.
    #[inline]
    pub fn finish(&mut self) -> u32 {
        self.count += 1;
        if !self.ends.is_empty() {
            self.ends.push(self.bytes.len() as u32);
        } else if self.bytes.len() != self.count * self.width {
            self.note_new_width();
        }
        self.count as u32 - 1
    }

    #[cold]
    fn note_new_width(&mut self) {
        if self.count == 1 {
            self.width = self.bytes.len();
        } else {
            let earlier = (1..self.count).map(|keys| keys * self.width);
            self.ends.extend(earlier.chain([self.bytes.len()]).map(|end| end as u32));
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8]) -> u32 {
        self.bytes.extend_from_slice(key);
        self.finish()
    }

    #[inline]
    pub fn get(&self, index: u32) -> &[u8] {
        if self.ends.is_empty() {
            return &self.bytes[index as usize * self.width..][..self.width];
        }
        let start = if index == 0 { 0 } else { self.ends[index as usize - 1] };
        &self.bytes[start as usize..self.ends[index as usize] as usize]
    }

    /// Starts to bring these keys into the cache: first where they lie, then their bytes.
    #[inline]
    pub fn prefetch(&self, indexes: &[u32]) {
        if !self.ends.is_empty() {
            indexes.iter().for_each(|index| prefetch_index(&self.ends, *index as usize));
        }
        for index in indexes {
            let key = self.get(*index);
            prefetch_index(key, 0);
            prefetch_index(key, key.len().saturating_sub(1));
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.count as u32).map(|index| self.get(index))
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<u32>()
    }
}

/// Appends the key of one row.
#[inline]
pub(crate) fn encode(columns: &[Arc<Column>], row: usize, out: &mut Vec<u8>) {
    for column in columns {
        match &column.values {
            _ if !column.is_valid(row) => out.push(NULL),
            Values::Bool(all) => out.push(all[row].into()),
            Values::Int(all) | Values::Time(all) => encode_word(all[row] as u64 ^ SIGN, out),
            Values::Float(all) => {
                // Adding zero turns -0 into 0, so that the two are one group.
                let bits = (all[row] + 0.0).to_bits();
                encode_word(if bits & SIGN == 0 { bits | SIGN } else { !bits }, out);
            }
            Values::Text(all) => encode_text(&all.dictionary, all.codes[row], out),
        }
    }
}

#[inline]
fn encode_text(dictionary: &Strings, code: u32, out: &mut Vec<u8>) {
    let shifted = |byte: u8| byte.wrapping_add(1);
    let (rest, length) = dictionary.bytes_from(code);
    match rest.first_chunk::<32>() {
        // A fixed length makes this two vector steps, where a short text would go byte by byte.
        Some(block) if length <= block.len() => {
            let end = out.len() + length;
            let mut block = *block;
            block.iter_mut().for_each(|byte| *byte = shifted(*byte));
            out.extend_from_slice(&block);
            out.truncate(end);
        }
        _ => {
            let text = dictionary.get(code);
            out.extend(text[..text.floor_char_boundary(MAX_KEY_BYTES)].bytes().map(shifted));
        }
    }
    out.push(0);
}

/// Whether two keys are equal. For those of a usual length this spares a call to `memcmp`.
#[inline]
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() || !(16..=32).contains(&a.len()) {
        return a == b;
    }
    (a.first_chunk::<16>() == b.first_chunk()) & (a.last_chunk::<16>() == b.last_chunk())
}

#[inline]
fn encode_word(word: u64, out: &mut Vec<u8>) {
    out.push(0);
    out.extend_from_slice(&word.to_be_bytes());
}

/// Appends a time bucket, in seconds. A key and its bucket name a group.
#[inline]
pub(crate) fn encode_bucket(bucket: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&(bucket as u64 ^ SIGN).to_be_bytes());
}

/// A group's key and bucket.
#[inline]
pub(crate) fn split_bucket(group: &[u8]) -> (&[u8], i64) {
    let (key, bucket) = group.split_last_chunk().expect("a group ends in its bucket");
    (key, (u64::from_be_bytes(*bucket) ^ SIGN) as i64)
}

/// The cells of `key` for its leading columns, of these types.
pub(crate) fn prefix<'a>(key: &'a [u8], types: &[DataType]) -> Result<&'a [u8], Corrupt> {
    let mut reader = Reader::new(key);
    for data_type in types {
        cell(&mut reader, *data_type)?;
    }
    Ok(&key[..key.len() - reader.rest().len()])
}

/// Appends the values of `key` to `values`.
pub(crate) fn decode(
    key: &[u8],
    types: &[DataType],
    values: &mut Vec<Value>,
) -> Result<(), Corrupt> {
    let mut reader = Reader::new(key);
    for data_type in types {
        let cell = cell(&mut reader, *data_type)?;
        let word = || cell.last_chunk().map_or(0, |word| u64::from_be_bytes(*word));
        values.push(match data_type {
            _ if cell == [NULL] => Value::Null,
            DataType::Bool | DataType::Top => Value::Bool(cell == [1]),
            DataType::Int => Value::Int(((word() ^ SIGN) as i64).into()),
            DataType::Time => Value::Time((word() ^ SIGN) as i64),
            DataType::Float => Value::Float(f64::from_bits(if word() & SIGN == 0 {
                !word()
            } else {
                word() ^ SIGN
            })),
            DataType::Text => {
                let bytes = cell[..cell.len() - 1].iter().map(|byte| byte - 1).collect();
                Value::Text(String::from_utf8(bytes).map_err(|_| Corrupt("a key is not UTF-8"))?)
            }
        });
    }
    Ok(())
}

/// The column whose rows have these `codes` into `cells`. Each text is decoded once.
pub(crate) fn to_column(
    cells: &Keys,
    codes: &[u32],
    data_type: DataType,
) -> Result<Column, Corrupt> {
    if data_type != DataType::Text {
        let mut values = Vec::with_capacity(codes.len());
        codes.iter().try_for_each(|code| decode(cells.get(*code), &[data_type], &mut values))?;
        return Ok(Column::from_values(data_type, values));
    }
    const UNUSED: u32 = u32::MAX;
    let (mut entries, mut text, mut ends) = (vec![UNUSED; cells.len()], Vec::new(), Vec::new());
    let (mut has_nulls, mut rows) = (false, Vec::with_capacity(codes.len()));
    for code in codes {
        let entry = &mut entries[*code as usize];
        if *entry == UNUSED {
            *entry = ends.len() as u32;
            match cells.get(*code) {
                [shifted @ .., 0] => text.extend(shifted.iter().map(|byte| byte.wrapping_sub(1))),
                _ => has_nulls = true,
            }
            ends.push(text.len() as u32);
        }
        rows.push(*entry);
    }
    let dictionary = String::from_utf8(text).ok().and_then(|text| Strings::from_parts(text, ends));
    let dictionary = dictionary.ok_or(Corrupt("a key is not UTF-8"))?;
    let valid = has_nulls.then(|| codes.iter().map(|code| cells.get(*code) != [NULL]).collect());
    Ok(Column { values: Values::Text(Texts { dictionary, codes: rows }), valid })
}

#[inline]
pub(crate) fn cell<'a>(reader: &mut Reader<'a>, data_type: DataType) -> Result<&'a [u8], Corrupt> {
    let len = match data_type {
        _ if reader.rest().first() == Some(&NULL) => 1,
        DataType::Bool | DataType::Top => 1,
        DataType::Int | DataType::Float | DataType::Time => 9,
        DataType::Text => memchr::memchr(0, reader.rest()).ok_or(Corrupt("a key has no end"))? + 1,
    };
    reader.take(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_of(data_type: DataType, value: &Value) -> Vec<u8> {
        let mut key = Vec::new();
        encode(&[Arc::new(Column::from_values(data_type, [value.clone()]))], 0, &mut key);
        key
    }

    #[test]
    fn keys_sort_as_their_values_and_read_back() {
        let texts = ["", "\0", "\0a", "a", "a\0", "ab", "é", "\u{10ffff}"];
        let ascending = [
            (DataType::Bool, [false, true].map(Value::Bool).to_vec()),
            (DataType::Int, [i64::MIN, -1, 0, i64::MAX].map(|n| Value::Int(n.into())).to_vec()),
            (DataType::Time, [-5, 5].map(Value::Time).to_vec()),
            (DataType::Float, [f64::MIN, -0.5, 0.0, 1e-300, f64::MAX].map(Value::Float).to_vec()),
            (DataType::Text, texts.map(|text| Value::Text(text.into())).to_vec()),
        ];
        for (data_type, mut values) in ascending {
            values.push(Value::Null);
            let keys: Vec<_> = values.iter().map(|value| key_of(data_type, value)).collect();
            assert!(keys.is_sorted_by(|a, b| a < b), "{data_type}");
            let mut read = Vec::new();
            keys.iter().for_each(|key| decode(key, &[data_type], &mut read).unwrap());
            assert_eq!(read, values);
        }
    }

    #[test]
    fn cells_may_repeat_and_every_null_stays_one() {
        let values = [Value::Null, Value::Text(String::new()), Value::Null];
        let mut cells = Keys::default();
        values.iter().for_each(|value| _ = cells.push(&key_of(DataType::Text, value)));
        let column = to_column(&cells, &[0, 1, 2], DataType::Text).unwrap();
        assert_eq!([0, 1, 2].map(|row| column.value(row)), values);
    }

    #[test]
    fn keys_read_back_and_compare_whether_or_not_their_widths_differ() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (width, alike) = (rng.usize(..40), rng.usize(..8));
            let texts = Vec::from_iter((0..6).map(|place| {
                let width = if place < alike { width } else { rng.usize(..40) };
                String::from_iter((0..width).map(|_| if rng.u8(..40) == 0 { 'b' } else { 'a' }))
            }));
            let column =
                Column::from_values(DataType::Text, texts.iter().cloned().map(Value::Text));
            let (columns, mut keys) = ([Arc::new(column)], Keys::default());
            for row in 0..texts.len() {
                encode(&columns, row, &mut keys.bytes);
                keys.finish();
            }
            for (key, text) in keys.iter().zip(&texts) {
                assert_eq!(key, key_of(DataType::Text, &Value::Text(text.clone())));
                assert_eq!(is_same(key, keys.get(0)), *text == texts[0]);
            }
        }
    }

    #[test]
    fn zeroes_are_one_key_and_long_text_is_cut_between_characters() {
        let float = |value| key_of(DataType::Float, &Value::Float(value));
        assert_eq!(float(-0.0), float(0.0));
        let long = Value::Text("€".repeat(MAX_KEY_BYTES));
        let mut read = Vec::new();
        decode(&key_of(DataType::Text, &long), &[DataType::Text], &mut read).unwrap();
        assert_eq!(read, [Value::Text("€".repeat(MAX_KEY_BYTES / 3))]);
    }
}

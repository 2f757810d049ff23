//! Builds one batch's text column, storing a repeated value once.

use cougar_sql::batch::{MAX_BATCH_ROWS, Strings, Texts};

use crate::format::field::Field;
use crate::format::labels::Label;
use crate::format::names::{mix, prefix};
use crate::format::rows::{Chunk, Slot};

/// A value that is not found in this many probes is stored again, which `Texts` allows. So crafted
/// collisions cost nothing, and the hash can be a cheap one.
const MAX_PROBES: usize = 8;

/// The table grows with the values, so that a column of few stays in the first-level cache.
const PLACES_PER_VALUE: usize = 3;
const MAX_PLACES: usize = 2 * MAX_BATCH_ROWS;

/// Rows to see before judging that a column is nearly unique.
const TRIAL_ROWS: usize = 1_024;

/// A value of up to this many bytes is its own key, with its length in the last byte.
const MAX_SHORT_BYTES: usize = 15;

#[derive(Default)]
pub struct Dictionary {
    texts: Texts,
    /// An open-addressing table that holds each code plus one, and 0 where it is empty.
    places: Vec<u16>,
    /// By code: the value itself if it is short, else its hash.
    keys: Vec<u128>,
}

const _: () = assert!(MAX_BATCH_ROWS < u16::MAX as usize);

impl Dictionary {
    /// Appends one field of each row, and lists the rows that lack it in `nulls`.
    pub fn extend(&mut self, chunk: &Chunk, slot: Slot, nulls: &mut Vec<u32>) {
        let (before, rows) = (self.texts.codes.len(), chunk.lines.len());
        let looks_up = self.prepare(rows);
        let Texts { dictionary, codes } = &mut self.texts;
        let mut present = |row: usize| {
            chunk.field(row, slot).unwrap_or_else(|| {
                nulls.push((before + row) as u32);
                Field { source: chunk.text, start: 0, length: 0 }
            })
        };
        if !looks_up {
            return codes.extend((0..rows).map(|row| dictionary.push(present(row).text())));
        }
        codes.resize(before + rows, 0);
        chunk.convert(
            slot,
            &mut codes[before..],
            &mut (&mut self.places[..], &mut self.keys),
            |(places, keys), field| known_short_code(field, places, keys),
            #[inline(never)]
            |(places, keys), row| code(present(row), places, keys, dictionary),
        );
    }

    /// As [`extend`](Self::extend), for a label that is `of_request` where a record lacks its own.
    /// Gives the length of all the rows' values.
    pub fn extend_labels(
        &mut self,
        chunk: &Chunk,
        index: usize,
        of_request: Label<Field>,
        nulls: &mut Vec<u32>,
    ) -> usize {
        let (before, rows) = (self.texts.codes.len(), chunk.lines.len());
        if rows == 0 {
            return 0;
        }
        let looks_up = self.prepare(rows);
        let Self { texts: Texts { dictionary, codes }, places, keys } = self;
        let mut code_of = |field: Field| match looks_up {
            true => known_short_code(field, places, keys)
                .unwrap_or_else(|| code(field, places, keys, dictionary)),
            false => dictionary.push(field.text()),
        };
        if let (false, Label::Text(field)) = (chunk.has_labels(), of_request) {
            codes.resize(before + rows, code_of(field));
            return rows * field.length;
        }
        // Records that share a label have the very same text, which is then looked up once.
        let (mut last, mut last_code, mut bytes) = (None, 0, 0);
        for row in 0..rows {
            match chunk.label(row, index).or(of_request) {
                Label::Text(field) => {
                    let place = Some((field.source.as_ptr(), field.start, field.length));
                    if std::mem::replace(&mut last, place) != place {
                        last_code = code_of(field);
                    }
                    codes.push(last_code);
                    bytes += field.length;
                }
                Label::Missing => {
                    nulls.push((before + row) as u32);
                    codes.push(code_of(Field::whole("")));
                }
                number => codes.push(code_of(Field::whole(&number.to_string()))),
            }
        }
        bytes
    }

    /// Says whether it still pays to look values up, and if so makes room for `rows` more.
    #[inline(always)]
    fn prepare(&mut self, rows: usize) -> bool {
        let Texts { dictionary, codes } = &self.texts;
        let nearly_unique = codes.len() >= TRIAL_ROWS && dictionary.len() * 8 > codes.len() * 7;
        if nearly_unique || self.keys.len() < dictionary.len() {
            return false;
        }
        if self.places.len() < ((self.keys.len() + rows) * PLACES_PER_VALUE).min(MAX_PLACES) {
            self.places = places_for(&self.keys, rows);
        }
        true
    }

    pub fn text_bytes(&self) -> usize {
        self.texts.dictionary.parts().0.len()
    }

    pub fn take(&mut self) -> Texts {
        self.places.fill(0);
        self.keys.clear();
        std::mem::take(&mut self.texts)
    }
}

/// A table of `keys`, with room for `more`.
#[cold]
fn places_for(keys: &[u128], more: usize) -> Vec<u16> {
    let count = ((keys.len() + more) * PLACES_PER_VALUE).next_power_of_two().min(MAX_PLACES);
    let mut places = vec![0; count];
    for (code, key) in (1..).zip(keys) {
        let mut probes = (0..MAX_PROBES).map(|probe| (home(*key) + probe) & (count - 1));
        if let Some(place) = probes.find(|place| places[*place] == 0) {
            places[place] = code;
        }
    }
    places
}

/// The code of a short value that the first probe finds, as it mostly does in a column of few values.
#[inline(always)]
fn known_short_code(field: Field, places: &[u16], keys: &[u128]) -> Option<u32> {
    let key = (field.length <= MAX_SHORT_BYTES).then(|| short_key(field))?;
    let code = u32::from(*places.get(home(key) & places.len().wrapping_sub(1))?).wrapping_sub(1);
    (*keys.get(code as usize)? == key).then_some(code)
}

#[inline(always)]
fn home(key: u128) -> usize {
    let low = (key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (low.wrapping_add(((key >> 64) as u64).wrapping_mul(0x243f_6a88_85a3_08d3)) >> 48) as usize
}

#[inline(always)]
fn short_key(field: Field) -> u128 {
    prefix(field.load(0), field.length) | (field.length as u128) << 120
}

#[inline(always)]
fn code(field: Field, places: &mut [u16], keys: &mut Vec<u128>, dictionary: &mut Strings) -> u32 {
    let is_short = field.length <= MAX_SHORT_BYTES;
    let key = if is_short { short_key(field) } else { long_key(field) };
    let mut place = home(key);
    for _ in 0..MAX_PROBES {
        place &= places.len() - 1;
        let Some(code) = places[place].checked_sub(1).map(u32::from) else {
            places[place] = keys.len() as u16 + 1;
            break;
        };
        if keys[code as usize] == key
            && (is_short || dictionary.bytes(code) == field.text().as_bytes())
        {
            return code;
        }
        place += 1;
    }
    keys.push(key);
    dictionary.push(field.text())
}

#[inline(always)]
fn long_key(field: Field) -> u128 {
    let bytes = &field.source.as_bytes()[field.start..][..field.length];
    let block = |block: &[u8; 16]| mix(u128::from_le_bytes(*block));
    let (blocks, _) = bytes[..bytes.len() - 1].as_chunks();
    let last = bytes.last_chunk().map_or(0, block);
    let hash = blocks.iter().fold(last, |hash, next| hash.rotate_left(23) ^ block(next));
    u128::from(hash) | (field.length as u128) << 64 | 0xff << 120
}

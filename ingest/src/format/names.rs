//! Matching the names in the data to the declared ones: exactly, else ignoring case and
//! surrounding spaces.

use super::field::Field;
use super::rows::{Cell, Slot, UNUSED_SLOT};

/// The distinct fields that a stream's columns read. Several columns may read one field.
#[derive(Debug, Default, Clone)]
pub struct Projection {
    names: Vec<String>,
}

impl Projection {
    pub fn add(&mut self, name: &str) -> Slot {
        let known = self.names.iter().position(|known| known == name);
        known.map(|index| index + 1).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len()
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Slot)> + Clone {
        self.names.iter().map(String::as_str).zip(UNUSED_SLOT + 1..)
    }

    /// The number of cells in a row.
    pub fn width(&self) -> usize {
        self.names.len() + 1
    }

    /// The slot for each of a format's `fields`.
    pub fn slots(&self, fields: &[&str]) -> Vec<Slot> {
        let mut slots = vec![UNUSED_SLOT; fields.len()];
        self.assign(fields, &mut slots, |a, b| a == b);
        self.assign(fields, &mut slots, alike);
        slots
    }

    /// Matches each name that has no field yet with the first free field for which `same` holds.
    pub fn assign(&self, fields: &[&str], slots: &mut [Slot], same: impl Fn(&str, &str) -> bool) {
        for (name, slot) in self.iter() {
            let is_free =
                |index: &usize| slots[*index] == UNUSED_SLOT && same(fields[*index], name);
            if !slots.contains(&slot)
                && let Some(index) = (0..fields.len()).find(is_free)
            {
                slots[index] = slot;
            }
        }
    }
}

pub fn alike(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.trim().chars().flat_map(char::to_lowercase)
    }
    folded(a).eq(folded(b))
}

/// A table from the keys of a JSON object or a logfmt line to numbers, 0 for an unknown key.
#[derive(Debug, Default)]
pub struct Keys {
    entries: Vec<(String, usize)>,
}

/// The result of looking a key up. An `exact` match wins over one that ignores case or spaces.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Found {
    pub index: usize,
    pub exact: bool,
}

impl Found {
    /// A nested key is exact only if the keys above it are.
    #[inline(always)]
    pub fn within(self, parent: Self) -> Self {
        Self { exact: self.exact & parent.exact, ..self }
    }

    /// The slot to write to: `slot`, unless a better key has filled it.
    #[inline(always)]
    pub fn target(self, slot: Slot, cells: &[Cell]) -> Slot {
        if self.exact | (cells[slot] == Cell::MISSING) { slot } else { UNUSED_SLOT }
    }
}

impl Keys {
    pub fn insert(&mut self, name: &str, index: usize) {
        self.entries.push((name.to_owned(), index));
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn exact(&self, key: &str) -> Option<usize> {
        self.entries.iter().find(|(name, _)| name == key).map(|(_, index)| *index)
    }

    pub fn find(&self, key: &str) -> Found {
        if let Some(index) = self.exact(key) {
            return Found { index, exact: true };
        }
        let key = key.trim();
        let is_alike = |name: &str| match key.is_ascii() && name.is_ascii() {
            true => name.trim().eq_ignore_ascii_case(key),
            false => alike(name, key),
        };
        let entry = self.entries.iter().find(|(name, _)| is_alike(name));
        Found { index: entry.map_or(0, |(_, index)| *index), exact: false }
    }
}

/// Remembers what the keys of one body stood for, so that a key costs one comparison.
#[derive(Default)]
pub struct KeyCache {
    entries: Vec<CachedKey>,
    misses: usize,
}

#[derive(Clone, Copy, Default)]
struct CachedKey {
    key: [u128; 2],
    /// The table's number plus one, and the key's length.
    tag: usize,
    found: Found,
}

impl KeyCache {
    const BITS: u32 = 9;
    /// The cache is set up only after this many misses, since it would not pay for a short body.
    const MISSES_BEFORE_USE: usize = 64;

    /// Looks `key` up in `keys`, which `table` tells apart from the body's other tables.
    #[inline(always)]
    pub fn find(&mut self, keys: &Keys, table: usize, key: Field) -> Found {
        if key.length > 32 {
            return keys.find(key.text());
        }
        let high = if key.length > 16 { prefix(key.load(16), key.length - 16) } else { 0 };
        let words = [prefix(key.load(0), key.length.min(16)), high];
        let tag = (table + 1) << 8 | key.length;
        let hash = mix(words[0] ^ high.rotate_left(29) ^ table as u128);
        // Each key has two possible places, so that two colliding keys do not keep evicting each other.
        let place = (hash >> (64 - Self::BITS)) as usize;
        for place in [place, place ^ 1] {
            match self.entries.get(place) {
                Some(entry) if entry.key == words && entry.tag == tag => return entry.found,
                _ => {}
            }
        }
        self.remember(place, CachedKey { key: words, tag, found: keys.find(key.text()) })
    }

    #[cold]
    fn remember(&mut self, place: usize, entry: CachedKey) -> Found {
        self.misses += 1;
        if self.misses > Self::MISSES_BEFORE_USE {
            self.entries.resize(1 << Self::BITS, CachedKey::default());
            self.entries[place ^ 1] = std::mem::replace(&mut self.entries[place], entry);
        }
        entry.found
    }
}

/// The first `length` bytes of `block`, at most 16, as a number.
#[inline(always)]
pub fn prefix(block: [u8; 16], length: usize) -> u128 {
    static MASKS: [u128; 17] = {
        let (mut masks, mut length) = ([0; 17], 1);
        while length <= 16 {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    u128::from_le_bytes(block) & MASKS[length]
}

/// A quick hash, for tables in which a collision costs bounded time. Use its high bits.
#[inline(always)]
pub fn mix(value: u128) -> u64 {
    let product = u128::from(value as u64 ^ 0x243f_6a88_85a3_08d3)
        * u128::from((value >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15);
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

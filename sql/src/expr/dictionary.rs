//! The dictionary of a computed text column. It holds each text once, so that a function with few
//! results, such as `browser`, leaves few entries for later steps and for grouping.

use hashbrown::HashTable;

use crate::batch::{Strings, Texts, Values};

#[derive(Default)]
pub(super) struct Dictionary {
    entries: Strings,
    codes: HashTable<u32>,
    hasher: ahash::RandomState,
}

impl Dictionary {
    pub(super) fn code(&mut self, text: &str) -> u32 {
        let Self { entries, codes, hasher } = self;
        let hash = hasher.hash_one(text.as_bytes());
        if let Some(code) = codes.find(hash, |code| entries.bytes(*code) == text.as_bytes()) {
            return *code;
        }
        let code = entries.push(text);
        codes.insert_unique(hash, code, |code| hasher.hash_one(entries.bytes(*code)));
        code
    }

    pub(super) fn into_values(self, codes: Vec<u32>) -> Values {
        Values::Text(Texts { dictionary: self.entries, codes })
    }
}

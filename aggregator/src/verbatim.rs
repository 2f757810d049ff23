//! Stored states that pass through a merge as bytes.
//!
//! Most groups of a compaction are in one segment only. Building a sketch for each, just to store it again,
//! would be most of the work.

use cougar_sql::codec::Corrupt;
use cougar_sql::measure::{SKIP, States};

#[derive(Default)]
pub(crate) struct Verbatim {
    bytes: Vec<u8>,
    groups: Vec<Held>,
}

#[derive(Clone, Copy, Default)]
enum Held {
    #[default]
    Nothing,
    Bytes {
        start: usize,
        length: u32,
    },
    /// A second state came, so both went into the table's own.
    Merged,
}

impl Verbatim {
    /// As [`States::merge_stored`], which it calls only for groups that have a state already.
    pub fn merge_stored(
        &mut self,
        states: &mut dyn States,
        mut stored: &[u8],
        groups: &[u32],
    ) -> Result<(), Corrupt> {
        for &group in groups {
            let state;
            (state, stored) = stored.split_at(states.stored_length(stored)?);
            if group == SKIP {
                continue;
            } else if self.groups.len() <= group as usize {
                self.groups.resize(group as usize + 1, Held::Nothing);
            }
            let held = self.groups[group as usize];
            if let (Held::Nothing, Ok(length)) = (held, state.len().try_into()) {
                self.groups[group as usize] = Held::Bytes { start: self.bytes.len(), length };
                self.bytes.extend_from_slice(state);
                continue;
            }
            if let Some(first) = self.get(group) {
                states.merge_stored(first, &[group])?;
            }
            self.groups[group as usize] = Held::Merged;
            states.merge_stored(state, &[group])?;
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, group: u32) -> Option<&[u8]> {
        let Held::Bytes { start, length } = *self.groups.get(group as usize)? else { return None };
        Some(&self.bytes[start..][..length as usize])
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.groups.capacity() * size_of::<Held>()
    }
}

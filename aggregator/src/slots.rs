//! A table's index from hashes to group ids, by linear probing.
//!
//! It is our own because a look-up must be split from its prefetch, which `hashbrown` does not offer.

use prefetch_index::prefetch_index;

const VACANT: u32 = u32::MAX;
const MIN_SLOTS: usize = 16;

/// A slot holds its hash, so that the index grows without reading a key.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    id: u32,
}

pub(crate) struct Slots {
    /// A power of two of them, at most three quarters filled.
    slots: Vec<Slot>,
    filled: usize,
}

/// Where a hash that was not found belongs.
pub(crate) struct Vacancy {
    place: usize,
    hash: u32,
}

impl Default for Slots {
    fn default() -> Self {
        Self::vacant(MIN_SLOTS)
    }
}

impl Slots {
    fn vacant(count: usize) -> Self {
        Self { slots: vec![Slot { hash: 0, id: VACANT }; count], filled: 0 }
    }

    /// The first id with this hash for which `is_it` holds.
    #[inline]
    pub fn find(&self, hash: u32, is_it: impl Fn(u32) -> bool) -> Result<u32, Vacancy> {
        let mut place = self.home(hash);
        loop {
            let slot = self.slots[place];
            if slot.id == VACANT {
                return Err(Vacancy { place, hash });
            } else if slot.hash == hash && is_it(slot.id) {
                return Ok(slot.id);
            }
            place = (place + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    pub fn fill(&mut self, Vacancy { place, hash }: Vacancy, id: u32) {
        self.slots[place] = Slot { hash, id };
        self.filled += 1;
        if self.filled > self.slots.len() / 4 * 3 {
            self.grow();
        }
    }

    #[inline]
    pub fn prefetch(&self, hash: u32) {
        prefetch_index(&self.slots, self.home(hash));
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    /// Slots are in the order of their hashes, so growing reads and writes memory in order.
    #[inline]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    #[cold]
    fn grow(&mut self) {
        let old = std::mem::replace(self, Self::vacant(self.slots.len() * 2));
        for slot in old.slots.into_iter().filter(|slot| slot.id != VACANT) {
            if let Err(vacancy) = self.find(slot.hash, |_| false) {
                self.slots[vacancy.place] = slot;
            }
        }
        self.filled = old.filled;
    }
}

#[cfg(test)]
mod tests {
    use super::Slots;

    #[test]
    fn colliding_hashes_keep_their_ids_through_growth() {
        let hash = |id: u32| u32::MAX - (id % 50) * (1 << 26);
        let mut slots = Slots::default();
        for id in 0..1_000 {
            let vacancy = slots.find(hash(id), |found| found == id).err().unwrap();
            slots.fill(vacancy, id);
        }
        assert!((0..1_000).all(|id| slots.find(hash(id), |found| found == id).ok() == Some(id)));
    }
}

//! A stream's recent idempotency keys, in 16 bytes each.
//!
//! They are kept in chunks by age. Only the newest chunk changes, so a checkpoint stores only that one.

use std::collections::VecDeque;
use std::sync::Arc;

use cougar_sql::codec::Corrupt;
use cougar_sql::value::MICROS_PER_SECOND;
use serde::{Deserialize, Serialize};

const KEYS_KEPT: usize = 1_000_000;
const KEPT_SECONDS: u32 = 24 * 3_600;
const CHUNK_KEYS: usize = 8_192;

/// Serializes without the keys themselves: see [`chunks`](Self::chunks) and [`load`](Self::load).
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RecentKeys {
    chunks: VecDeque<Chunk>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Chunk {
    /// The stream's count of keys when this chunk last changed. It identifies the chunk's content.
    version: u64,
    newest_second: u32,
    /// Sorted. Each is 96 bits of the key's hash, then the second that it arrived in.
    #[serde(skip)]
    entries: Arc<Vec<u128>>,
}

fn entry(key: &str, second: u32) -> u128 {
    xxhash_rust::xxh3::xxh3_128(key.as_bytes()) << 32 | u128::from(second)
}

fn second(micros: i64) -> u32 {
    (micros / MICROS_PER_SECOND).clamp(0, u32::MAX.into()) as u32
}

impl RecentKeys {
    pub(super) fn contains(&self, key: &str, now_micros: i64) -> bool {
        let unexpired = entry(key, second(now_micros).saturating_sub(KEPT_SECONDS));
        self.chunks.iter().any(|Chunk { entries, .. }| {
            let first = entries.get(entries.partition_point(|entry| *entry < unexpired));
            first.is_some_and(|first| first >> 32 == unexpired >> 32)
        })
    }

    pub(super) fn insert(&mut self, key: &str, now_micros: i64) {
        let (now, version) =
            (second(now_micros), self.chunks.back().map_or(0, |last| last.version) + 1);
        let last = self.chunks.pop_back_if(|last| last.entries.len() < CHUNK_KEYS);
        let Chunk { mut entries, newest_second, .. } = last.unwrap_or_default();
        let new = entry(key, now);
        let place = entries.partition_point(|entry| *entry < new);
        Arc::make_mut(&mut entries).insert(place, new);
        self.chunks.push_back(Chunk { version, newest_second: newest_second.max(now), entries });

        let surplus = self.chunks.len() > KEYS_KEPT.div_ceil(CHUNK_KEYS) + 1;
        self.chunks.pop_front_if(|_| surplus);
        while self
            .chunks
            .pop_front_if(|first| first.newest_second < now.saturating_sub(KEPT_SECONDS))
            .is_some()
        {}
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.entries.capacity() * size_of::<u128>()).sum()
    }

    /// Each chunk's version, and a way to get its bytes. The same version always has the same bytes.
    pub fn chunks(&self) -> impl Iterator<Item = (u64, impl FnOnce() -> Vec<u8>)> {
        self.chunks.iter().map(|chunk| {
            (chunk.version, || chunk.entries.iter().flat_map(|entry| entry.to_le_bytes()).collect())
        })
    }

    /// Fills in the keys after deserializing, from the bytes of each version.
    pub fn load<E: From<Corrupt>>(
        &mut self,
        mut read: impl FnMut(u64) -> Result<Vec<u8>, E>,
    ) -> Result<(), E> {
        for chunk in &mut self.chunks {
            let bytes = read(chunk.version)?;
            let (entries, []) = bytes.as_chunks() else {
                return Err(Corrupt("an idempotency key is cut short").into());
            };
            chunk.entries =
                Arc::new(entries.iter().map(|entry| u128::from_le_bytes(*entry)).collect());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MICROS: i64 = KEPT_SECONDS as i64 * MICROS_PER_SECOND;

    #[test]
    fn a_key_is_known_for_a_day_and_can_then_be_used_again() {
        let mut keys = RecentKeys::default();
        (0..=CHUNK_KEYS).for_each(|number| keys.insert(&number.to_string(), DAY_MICROS));
        assert!(keys.contains("0", 2 * DAY_MICROS) && keys.contains("8192", 2 * DAY_MICROS));
        assert!(!keys.contains("other", DAY_MICROS));
        assert!(!keys.contains("0", 2 * DAY_MICROS + MICROS_PER_SECOND));
        keys.insert("0", 3 * DAY_MICROS);
        assert!(keys.contains("0", 3 * DAY_MICROS));
        assert_eq!(keys.chunks().count(), 1, "the expired chunk is dropped");
    }
}

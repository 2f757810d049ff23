//! Keeps segments in memory: the most recent by event time, the pages that were last asked for, and indexes.
//!
//! The three have separate budgets, so that a scan of last year cannot push out today, or any index.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use cougar_aggregator::segment::Index;
use lru::LruCache;

/// What an entry costs beyond its bytes.
const ENTRY_BYTES: usize = 128;
/// Scans and merges come back to a page of each segment, block after block. With too little room for those,
/// they fetch a whole page for every block, so in a small cache this comes before the recent pages.
const WORKING_BYTES: usize = 16 << 20;

/// Orders pages by their segment's event time, so that the oldest is evicted first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PageKey {
    /// The end of the segment's span.
    pub newest: i64,
    pub blob: Arc<str>,
    pub page: u32,
}

pub(crate) struct Cache {
    recent: BTreeMap<PageKey, Bytes>,
    recent_room: Room,
    used: Used<PageKey, Bytes>,
    /// By blob.
    indexes: Used<Arc<str>, Arc<Index>>,
}

#[derive(Default)]
struct Room {
    taken: usize,
    limit: usize,
}

/// The entries that were last asked for, each with its cost.
struct Used<K, V> {
    entries: LruCache<K, (V, usize)>,
    room: Room,
}

impl<K: Hash + Eq + Clone, V: Clone> Used<K, V> {
    fn new() -> Self {
        Self { entries: LruCache::unbounded(), room: Room::default() }
    }

    fn get(&mut self, key: &K) -> Option<V> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    fn keep(&mut self, key: K, value: V, bytes: usize) {
        self.room.taken += ENTRY_BYTES + bytes;
        self.room.taken -= self.entries.put(key, (value, ENTRY_BYTES + bytes)).map_or(0, |it| it.1);
        self.set_limit(self.room.limit);
    }

    fn set_limit(&mut self, bytes: usize) {
        self.room.limit = bytes;
        // The newest entry stays whatever its size, since its reader is about to use it again.
        while self.room.taken > bytes && self.entries.len() > 1 {
            self.room.taken -= self.entries.pop_lru().map_or(0, |(_, (_, cost))| cost);
        }
    }

    fn forget(&mut self, gone: impl Fn(&K) -> bool) {
        let keys = self.entries.iter().map(|(key, _)| key).filter(|key| gone(key));
        for key in Vec::from_iter(keys.cloned()) {
            self.room.taken -= self.entries.pop(&key).map_or(0, |(_, cost)| cost);
        }
    }
}

impl Cache {
    pub fn new(limit_bytes: usize) -> Self {
        let (recent, recent_room) = Default::default();
        let mut cache = Self { recent, recent_room, used: Used::new(), indexes: Used::new() };
        cache.set_limit(limit_bytes);
        cache
    }

    pub fn set_limit(&mut self, bytes: usize) {
        let (indexes, used) = (bytes / 8, (bytes / 2).min(WORKING_BYTES).max(bytes / 8));
        self.indexes.set_limit(indexes);
        self.used.set_limit(used);
        self.recent_room.limit = bytes - indexes - used;
        self.evict();
    }

    pub fn bytes(&self) -> usize {
        self.recent_room.taken + self.used.room.taken + self.indexes.room.taken
    }

    pub fn page(&mut self, key: &PageKey) -> Option<Bytes> {
        self.recent.get(key).cloned().or_else(|| self.used.get(key))
    }

    pub fn index(&mut self, blob: &Arc<str>) -> Option<Arc<Index>> {
        self.indexes.get(blob)
    }

    /// Keeps a page unless the budget is full of more recent ones. Says whether it did.
    pub fn offer(&mut self, key: PageKey, bytes: Bytes) -> bool {
        self.recent_room.taken += ENTRY_BYTES + bytes.len();
        if let Some(same) = self.recent.insert(key.clone(), bytes) {
            self.recent_room.taken -= ENTRY_BYTES + same.len();
        }
        self.evict();
        self.recent.contains_key(&key)
    }

    /// Keeps a page that a reader had to fetch.
    pub fn keep_page(&mut self, key: PageKey, bytes: Bytes) {
        if !self.offer(key.clone(), bytes.clone()) {
            let length = bytes.len();
            self.used.keep(key, bytes, length);
        }
    }

    pub fn keep_index(&mut self, blob: Arc<str>, index: Arc<Index>) {
        let bytes = index.heap_bytes();
        self.indexes.keep(blob, index, bytes);
    }

    fn evict(&mut self) {
        while self.recent_room.taken > self.recent_room.limit
            && let Some((_, oldest)) = self.recent.pop_first()
        {
            self.recent_room.taken -= ENTRY_BYTES + oldest.len();
        }
    }

    pub fn forget(&mut self, gone: impl Fn(&str) -> bool) {
        let pages = self.recent.extract_if(.., |key, _| gone(&key.blob));
        self.recent_room.taken -= pages.map(|(_, bytes)| ENTRY_BYTES + bytes.len()).sum::<usize>();
        self.used.forget(|key| gone(&key.blob));
        self.indexes.forget(|blob| gone(blob));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_of_old_pages_leaves_the_recent_ones() {
        let key = |newest: i64| PageKey { newest, blob: newest.to_string().into(), page: 0 };
        let page = Bytes::from(vec![0; 1_000 - ENTRY_BYTES]);
        let mut cache = Cache::new(8_000);
        assert!((100..110).all(|newest| cache.offer(key(newest), page.clone())));
        (0..50).for_each(|newest| cache.keep_page(key(newest), page.clone()));
        let kept: Vec<i64> =
            (0..110).filter(|newest| cache.page(&key(*newest)).is_some()).collect();
        assert_eq!(kept, [46, 47, 48, 49, 107, 108, 109]);
        cache.forget(|_| true);
        assert_eq!(cache.bytes(), 0);
    }
}
